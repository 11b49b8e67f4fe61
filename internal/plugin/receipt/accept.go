package receipt

import (
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Acceptance is an admin's word that what happened to a Machine was planned.
type Acceptance struct {
	Machine string      `json:"machine"`
	Was     []string    `json:"was"`
	User    string      `json:"user,omitempty"`
	Reason  string      `json:"reason,omitempty"`
	At      metav1.Time `json:"at"`
}

// Accept takes the named Machines as they are now for the starting point, and keeps what was said against them.
func (r *Receipt) Accept(ctx context.Context, f *fleet.Fleet, names []string, reason string) error {
	verification, err := r.Verify(ctx, f)
	if err != nil {
		return err
	}
	for _, name := range lo.Uniq(names) {
		against := func(result Result) []string {
			return lo.FilterMap(result.Harm, func(h Harm, _ int) (string, bool) { return h.Message, h.Machine == name })
		}
		i := slices.IndexFunc(verification.Results, func(result Result) bool { return len(against(result)) > 0 })
		if i < 0 {
			return fmt.Errorf("nothing was accepted, because verify finds nothing wrong with a Machine %q: name one that it lists", name)
		}
		alone, err := f.Group(ctx, pair.Machine, name)
		if err != nil {
			return err
		}
		now, err := describe(ctx, f, alone.Root)
		if err != nil {
			return err
		}
		group := &r.Groups[i]
		group.Accepted = append(group.Accepted, Acceptance{name, against(verification.Results[i]), f.User(ctx), reason, metav1.NewTime(f.Now()).Rfc3339Copy()})
		if group.Machines = slices.DeleteFunc(group.Machines, func(m Machine) bool { return m.Name == name }); now.Instance != "" {
			group.Machines = append(group.Machines, now)
		}
	}
	return nil
}
