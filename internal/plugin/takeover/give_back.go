package takeover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
)

// traces are what we have left in a cluster, beyond what a Survey has.
type traces struct {
	// machineAPI are the Machines and sets of Machine API, and clusterAPI the metadata of their counterparts.
	machineAPI, clusterAPI []client.Object
	// installed are the objects of the manifests, and of an overlay that adds to them.
	installed []client.Object
}

func readTraces(ctx context.Context, c client.Reader, manifests []client.Object, withMachines bool) (traces, error) {
	r := &reader{ctx: ctx, client: c}
	var t traces
	if withMachines {
		t.machineAPI, t.clusterAPI = readMachineAPI(r), readClusterAPI(r)
	}
	listed := map[string]bool{}
	for _, obj := range slices.Backward(manifests) {
		kind := obj.GetObjectKind().GroupVersionKind()
		if place := kind.Kind + "/" + obj.GetNamespace(); !listed[place] {
			listed[place], t.installed = true, append(t.installed, listMetadata(r, kind, ours, obj.GetNamespace())...)
		}
	}
	return t, r.err
}

func readMachineAPI(r *reader) (objects []client.Object) {
	for _, kind := range pair.Kinds {
		objects = append(objects, list[client.Object](r, kind.NewList(pair.MAPI), labels.Everything(), mapiNamespace)...)
	}
	return objects
}

func readClusterAPI(r *reader) (objects []client.Object) {
	capi := schemas.CAPIMachines.GroupVersion()
	for _, kind := range []schema.GroupVersionKind{capi.WithKind("MachineSet"), capi.WithKind("Machine"), schemas.AWSMachines.GroupVersion().WithKind("AWSMachine")} {
		objects = append(objects, listMetadata(r, kind, labels.Everything(), capiNamespace)...)
	}
	return objects
}

func listMetadata(r *reader, kind schema.GroupVersionKind, selector labels.Selector, namespace string) []client.Object {
	empty := &metav1.PartialObjectMetadataList{}
	empty.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	objects := list[client.Object](r, empty, selector, namespace)
	for _, obj := range objects {
		obj.GetObjectKind().SetGroupVersionKind(kind)
	}
	return objects
}

// giveBack lists the steps that undo an install, or any part of one. drains are those of keepDrains.
func (s *Survey) giveBack(t traces, drains []Step, dryRun bool) (steps []Step, err error) {
	add := func(step Step, failure error) { steps, err = append(steps, step), errors.Join(err, failure) }
	removeInstalled := func(wanted func(kind string) bool) {
		for _, obj := range t.installed {
			if wanted(obj.GetObjectKind().GroupVersionKind().Kind) && (len(drains) == 0 || !isLasting(obj)) {
				add(remove(obj), nil)
			}
		}
	}
	const deployment = "Deployment"
	isBinding := func(kind string) bool { return strings.HasSuffix(kind, "PolicyBinding") }
	removeInstalled(func(kind string) bool { return kind == deployment })
	add(awaitEnd(mapiNamespace, s.ourPods()), nil)
	removeInstalled(isBinding)
	steps = append(steps, clearStatus(t.machineAPI), unmark(slices.Concat(t.machineAPI, t.clusterAPI), dryRun))
	for _, probe := range where(t.clusterAPI, func(obj client.Object) bool { return obj.GetName() == keys.ProbeName }) {
		add(remove(probe), nil)
	}
	// The wait is for a new look: unmark has changed what the steps of drains would delete.
	steps = append(append(steps, Step{isWait: len(writes(drains)) > 0}), drains...)
	steps = append(steps, s.releaseLeases(func(holder string) bool { return holder == stockcontrollers.Holder })...)

	resumed, failure := s.resumePolicies()
	steps, err = append(steps, resumed...), errors.Join(err, failure)
	for _, d := range s.deployments {
		add(containers.restore(d))
	}
	for _, d := range slices.Backward(s.operators()) {
		add(replicas.restore(d))
	}
	if s.Version != nil {
		add(s.removeOverrides())
	}

	removeInstalled(func(kind string) bool { return kind != deployment && !isBinding(kind) })
	if err != nil {
		return nil, err
	}
	return append(steps, removeLeases(where(s.leases, isOurLease))), nil
}

// each plans one write for each of many objects, as one step.
func each[O client.Object](objects []O, noun, what string, write func(context.Context, client.Client, O) error) Step {
	if len(objects) == 0 {
		return Step{}
	}
	return Step{Object: console.Count(len(objects), noun), Change: what, write: func(ctx context.Context, c client.Client) error {
		for _, obj := range objects {
			if err := client.IgnoreNotFound(write(ctx, c, obj)); err != nil {
				return fmt.Errorf("%s: %w", nameOf(obj), err)
			}
		}
		return nil
	}}
}

// clearStatus removes what stock does not keep up to date, and would mislead us after another takeover.
func clearStatus(objects []client.Object) Step {
	cleared := func(obj client.Object) client.Object {
		obj = pair.Copy(obj)
		mapi.SetAuthority(obj, mapi.StateOf(obj).Authority, "")
		mapi.RemoveConditions(obj, mapi.HandoverCondition, mapi.AwaitsCondition, mapi.ReadyToLeadCondition, mapi.AdoptableCondition, mapi.FormerGroupsCondition, mapi.NodeLinkedCondition)
		return obj
	}
	return each(where(objects, func(obj client.Object) bool { return !equality.Semantic.DeepEqual(obj, cleared(obj)) }), "Machine API object", "remove our fields from the status",
		func(ctx context.Context, c client.Client, obj client.Object) error {
			return mapi.PatchStatus(ctx, c, release.Limits{}, obj, cleared(obj)) // It adds nothing that a release could lack.
		})
}

// unmark is clearStatus for the markers and records, which stock would copy to Cluster API and so to the Nodes. Our
// policies deny it throughout a dry run, and for a moment after they are unbound.
func unmark(objects []client.Object, dryRun bool) Step {
	ours := []string{keys.MarkerAnnotation, keys.RecordAnnotation, keys.EarlierScaleAnnotation}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null,%q:null,%q:null}}}`, lo.ToAnySlice(ours)...))
	marked := where(objects, func(obj client.Object) bool { return slices.ContainsFunc(ours, labels.Set(obj.GetAnnotations()).Has) })
	return each(marked, "object", "remove our markers and records", func(ctx context.Context, c client.Client, obj client.Object) error {
		if dryRun {
			return nil
		}
		unset := func() error { return c.Patch(ctx, pair.Copy(obj), patch) }
		if labels.Set(obj.GetAnnotations()).Has(keys.MarkerAnnotation) {
			return retry.OnError(wait.Backoff{Duration: time.Second / 4, Steps: 40}, apierrors.IsForbidden, unset)
		}
		err := unset()
		return lo.Ternary(apierrors.IsForbidden(err), nil, err) // Machine API's webhook denies any change to some old Machines.
	})
}

func removeLeases(leases []*coordinationv1.Lease) Step {
	return each(leases, "Lease", "delete", func(ctx context.Context, c client.Client, lease *coordinationv1.Lease) error {
		return c.Delete(ctx, lease)
	})
}

// isOurLease recognises those of our leaders and of handovers.
func isOurLease(lease *coordinationv1.Lease) bool {
	controller, leads := strings.CutPrefix(lease.Name, "machine-handover-")
	forHandovers := strings.HasPrefix(lease.Name, "machine") &&
		slices.ContainsFunc(lease.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.APIVersion == mapiv1.GroupVersion.String() })
	return lease.Namespace == mapiNamespace && lease.DeletionTimestamp == nil && (forHandovers || leads && slices.Contains(fleet.ControllerNames, controller))
}
