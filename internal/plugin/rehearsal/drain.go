package rehearsal

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// drainTimeout is ample for a Node that has taken no work.
const drainTimeout = time.Minute

// shortCuts have Cluster API skip the drain, and the wait for volumes.
var shortCuts = []string{keys.SkipDrain, clusterv1.ExcludeNodeDrainingAnnotation, clusterv1.ExcludeWaitForNodeVolumeDetachAnnotation}

// drain deletes the Machine, and returns once Cluster API has drained its Node and seen its volumes off.
func (r *Rehearsal) drain(ctx context.Context, result *Result) error {
	ctx, cancel := context.WithTimeout(ctx, min(drainTimeout, r.options.Lifetime))
	defer cancel()
	c, said := r.fleet.Client, "nothing"
	start := func(toolscache.Store) (bool, error) { return false, c.Delete(ctx, result.machine) }
	_, err := watchtools.UntilWithSync(ctx, listWatchOf(c, result.machine), &clusterv1.Machine{}, start, func(e watch.Event) (bool, error) {
		machine := e.Object.(*clusterv1.Machine)
		stage := meta.FindStatusCondition(machine.Status.Conditions, clusterv1.MachineDeletingCondition)
		if stage != nil && stage.Message != "" {
			said = strconv.Quote(stage.Message)
		}
		past := e.Type == watch.Deleted || stage != nil && stage.Reason == clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason
		if past && (machine.Status.Deletion == nil || machine.Status.Deletion.NodeDrainStartTime.IsZero()) {
			return true, errors.New("its Node was not drained before the instance went: see oc handover doctor")
		}
		return past, nil
	})
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return errors.New("it was interrupted while it waited for the drain")
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("the drain of its Node did not end, and Cluster API says %s: see oc handover doctor", said)
	}
	return err
}

func listWatchOf(c client.WithWatch, machine *clusterv1.Machine) *toolscache.ListWatch {
	only := func(options metav1.ListOptions) client.ListOption {
		return &client.ListOptions{Namespace: machine.Namespace, FieldSelector: fields.OneTermEqualSelector("metadata.name", machine.Name), Raw: &options}
	}
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list := &clusterv1.MachineList{}
			return list, c.List(ctx, list, only(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.Watch(ctx, &clusterv1.MachineList{}, only(options))
		},
	}
}

// cutShort spares a rehearsal that has failed the wait for a drain.
func (r *Rehearsal) cutShort(ctx context.Context, machine *clusterv1.Machine) {
	hasty := machine.DeepCopy()
	for _, key := range shortCuts {
		keys.SetAnnotation(hasty, key, "true")
	}
	_ = r.fleet.Client.Patch(ctx, hasty, client.MergeFrom(machine)) // Without it, the Machine's own timeouts end the wait.
}
