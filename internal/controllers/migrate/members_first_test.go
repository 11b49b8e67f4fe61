package migrate

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

func TestASetLetsGoFirstOnlyTheMembersThatCanGo(t *testing.T) {
	for name, c := range map[string]struct {
		change func(set, member client.Object)
		waits  bool
	}{
		"both are requested":      {func(_, _ client.Object) {}, true},
		"the member is under way": {func(_, m client.Object) { mapi.SetAuthority(m, mapi.Migrating, pair.MAPI) }, true},
		"it has arrived":          {func(_, m client.Object) { mapi.SetAuthority(m, pair.CAPI, pair.CAPI) }, false},
		"it stays":                {func(_, m client.Object) { mapi.Request(m, pair.MAPI) }, false},
		"it is refused":           {func(_, m client.Object) { mapi.SetHandover(m, mapi.ReasonRefused, "") }, false},
		"the set is under way":    {func(s, _ client.Object) { mapi.SetAuthority(s, mapi.Migrating, pair.MAPI) }, false},
		"its request is gone":     {func(s, _ client.Object) { mapi.Request(s, pair.MAPI) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			requested := func(kind pair.Kind) *pair.Pair {
				p := &pair.Pair{Kind: kind, MAPI: kind.New(pair.MAPI)}
				mapi.InitAuthority(p.MAPI)
				mapi.Request(p.MAPI, pair.CAPI)
				return p
			}
			g, r, now := NewWithT(t), &request{}, time.Now()
			set, member := requested(pair.MachineSet), requested(pair.Machine)
			set.Members = []*pair.Pair{member, {Kind: pair.Machine}}
			c.change(set.MAPI, member.MAPI)
			g.Expect(r.awaitMembers(set, now)).To(Equal(lo.Ternary(c.waits, membersGrace, 0)))
			g.Expect(r.awaitMembers(set, now.Add(membersGrace))).To(BeZero())
		})
	}
}
