package retire

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/plugin/export"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Undo gives a retired group its Machine API side again, as a mirror. sync then mirrors the members, and Machine API's
// health checks cover them again. Repeating it changes nothing.
func Undo(ctx context.Context, f *fleet.Fleet, group *fleet.Group) error {
	if group.Root.MAPI == nil {
		converted, err := group.Root.ConvertForMirror(pair.MAPI)
		if err != nil {
			return err
		}
		mirror := export.Clean(f.Facts, converted.Object)
		mapi.Request(mirror, pair.CAPI)
		if err := f.Client.Create(ctx, mirror); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	if group.Root.Kind != pair.MachineSet {
		return nil
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error { return uncover(ctx, f, format.MustFormatValue(group.Root.Name)) })
}

// Mirror is Undo, and then waits until sync has the group in step.
func Mirror(ctx context.Context, f *fleet.Fleet, group *fleet.Group) error {
	if set := group.Root.SetName(); set != "" {
		return fmt.Errorf("it is a member of %s: name that set", set)
	}
	for err := Undo(ctx, f, group); ; f.Await(ctx) {
		if err == nil {
			group, err = f.Group(ctx, group.Root.Kind, group.Root.Name)
		}
		if err != nil {
			return err
		}
		behind, found := lo.Find(group.Pairs(), func(p *pair.Pair) bool {
			return !fleet.Leaving(p) && lo.FromPtr(fleet.Synchronized(p)).Status != corev1.ConditionTrue
		})
		if !found {
			return nil
		} else if ctx.Err() != nil {
			return fmt.Errorf("sync has yet to mirror %s: %s", behind.Name, cmp.Or(lo.FromPtr(fleet.Synchronized(behind)).Message, "see its Events, and oc handover doctor"))
		}
	}
}

// uncover takes a set out of the successors that list it, and deletes one that lists no other.
func uncover(ctx context.Context, f *fleet.Fleet, set string) error {
	checks, err := pair.List(ctx, f.Client, &clusterv1.MachineHealthCheckList{}, f.CAPINamespace, labels.Everything())
	for _, before := range checks {
		check := pair.Copy(before).(*clusterv1.MachineHealthCheck)
		for i, sets := range check.Spec.Selector.MatchExpressions {
			if !strings.HasSuffix(check.Name, successorSuffix) || !listsSets(sets) || !slices.Contains(sets.Values, set) {
				continue
			}
			if check.Spec.Selector.MatchExpressions[i].Values = lo.Without(sets.Values, set); len(sets.Values) > 1 {
				err = cmp.Or(err, safety.Patch(ctx, f.Client, before, check))
			} else {
				err = cmp.Or(err, f.Client.Delete(ctx, check, client.Preconditions{ResourceVersion: &check.ResourceVersion}))
			}
		}
	}
	return err
}
