package edits

import (
	"fmt"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// runs is how often a race is run. The runs share a spec, and overlap.
const runs = 20

var _ = f.SideBySide(&env, "A race with a handover", func(c *f.Cases) {
	c.SlowIt("keeps a scale of the target that follows the request by 0 to 40 ms", func(t *f.T) {
		sets := startEmptySets(t, f.MAPI, runs)
		for i, set := range sets {
			scaled := set.CAPI()
			t.Expect(t.Client.Patch(t.Ctx, set.MAPI(), f.MergePatch(`{"spec":{"authoritativeAPI":"ClusterAPI"}}`))).To(Succeed())
			time.Sleep(time.Duration(i) * 40 * time.Millisecond / (runs - 1))
			t.Patch(scaled, `{"spec":{"replicas":1}}`)
		}
		for _, set := range sets {
			t.AwaitSettled(f.CAPI, set)
			t.Expect(f.Authorities(set.AwaitMembers(1))).To(ConsistOf(f.CAPI))
		}
		t.ExpectEC2(runs, 0)
		t.Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))
	})

	c.SlowIt("takes a set born under ClusterAPI back while both sides are edited, and keeps the edits", func(t *f.T) {
		sets := startEmptySets(t, f.CAPI, runs)
		mustStand, late := map[f.Set][]string{}, map[f.Set]string{}
		for _, set := range sets {
			t.Request(f.MAPI, set)
			for n := 0; n < 6 && late[set] == ""; n++ {
				side := f.BothSides[(n+1)%2]
				key := fmt.Sprintf("%s-%d", set.Name, n)
				t.Expect(t.Client.Patch(t.Ctx, set.On(side), f.MergePatch(`{"metadata":{"labels":{%q:""}}}`, key))).To(Succeed())
				live := set.MAPI()
				t.Expect(t.Client.Get(t.Ctx, client.ObjectKeyFromObject(live), live)).To(Succeed())
				if side == f.CAPI && live.Status.AuthoritativeAPI == f.MAPI {
					late[set] = key // It may have come after the commit, as an edit to the mirror.
				} else {
					mustStand[set] = append(mustStand[set], key)
				}
			}
		}
		for _, set := range sets {
			t.Until(func(g Gomega) {
				f.Settled(g, set, f.MAPI)
				for _, key := range mustStand[set] {
					g.Expect([]map[string]string{set.MAPI().Labels, set.CAPI().Labels}).To(HaveEach(HaveKey(key)))
				}
				if _, kept := set.MAPI().Labels[late[set]]; late[set] != "" && !kept {
					g.Expect(t.Warnings()).To(ContainElement(MatchRegexp("^EditUndone.*" + late[set])))
				}
			})
		}
	})

	for _, source := range f.BothSides {
		c.SlowIt(fmt.Sprintf("never commits a request to leave %s that is withdrawn first, 0 to 100 ms later", source), func(t *f.T) {
			sets, inTime := startEmptySets(t, source, runs/2), map[f.Set]bool{}
			for i, set := range sets {
				obj := set.MAPI()
				request := func(side f.Side) {
					t.Expect(t.Client.Patch(t.Ctx, obj, f.MergePatch(`{"spec":{"authoritativeAPI":%q}}`, side))).To(Succeed())
				}
				request(mapi.Other(source))
				time.Sleep(time.Duration(i) * 100 * time.Millisecond / (runs/2 - 1))
				request(source)
				inTime[set] = obj.Status.AuthoritativeAPI != mapi.Other(source) // After the commit, it is a request for the way back.
			}
			t.Expect(inTime).To(ContainElement(true))
			for _, set := range sets {
				t.Until(func(g Gomega) {
					f.Settled(g, set, source)
					g.Expect(set.Holder()).To(BeEmpty())
				})
				if inTime[set] {
					t.Expect(f.Condition(set, mapi.HandoverCondition)).NotTo(ContainSubstring(mapi.ReasonCompleted))
				}
			}
		})
	}
})

func startEmptySets(t *f.T, side f.Side, count int) (sets []f.Set) {
	for i := range count {
		set := t.WorkerSet(fmt.Sprintf("-%02d", i), side, 0)
		t.Create(set)
		sets = append(sets, t.Set(set.Name))
	}
	for _, set := range sets {
		t.AwaitSettled(side, set)
	}
	return sets
}
