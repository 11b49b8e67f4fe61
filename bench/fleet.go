package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/sandbox"
)

const (
	mapiSide, capiSide = pair.MAPI, pair.CAPI
	prefix             = "bench-"
	patience           = 2 * time.Hour
)

// fleet is the admin: it makes requests, and watches for their results.
type fleet struct {
	sandbox  *sandbox.Sandbox
	cache    cache.Cache
	names    []string
	replicas int
	// afterRequest is set where no controller carries requests out.
	afterRequest func(ctx context.Context, kind pair.Kind, name string, to pair.Side) error
}

func newFleet(ctx context.Context, s *sandbox.Sandbox, replicas int) (*fleet, error) {
	watched, err := cache.New(s.Config, cache.Options{
		Scheme: sandbox.Scheme, DefaultTransform: cache.TransformStripManagedFields(), DefaultUnsafeDisableDeepCopy: new(true),
	})
	if err != nil {
		return nil, err
	}
	go func() { _ = watched.Start(ctx) }() // A failure shows in the reads.
	watched.WaitForCacheSync(ctx)
	return &fleet{sandbox: s, cache: watched, replicas: replicas}, nil
}

// addControlPlane gives the cluster what every real one has.
func (f *fleet) addControlPlane(ctx context.Context) error {
	template := f.sandbox.WorkerSet("master", 1).Spec.Template
	template.Labels[sandbox.RoleLabel], template.Labels[sandbox.TypeLabel] = "master", "master"
	delete(template.Labels, sandbox.SetLabel)
	return f.sandbox.Client.Create(ctx, &mapiv1.Machine{
		ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.MAPINamespace, Name: "master-0", Labels: template.Labels}, Spec: template.Spec,
	})
}

// launch adds so many sets.
func (f *fleet) launch(ctx context.Context, sets int) error {
	for range sets {
		name := fmt.Sprintf("%s%03d", prefix, len(f.names))
		f.names = append(f.names, name)
		if err := f.sandbox.Client.Create(ctx, f.sandbox.WorkerSet(name, int32(f.replicas))); err != nil {
			return err
		}
	}
	return f.await(ctx, pair.Machine, mapiSide, func(obj client.Object) bool {
		return ptr.Deref(obj.(*mapiv1.Machine).Status.Phase, "") == mapiv1.PhaseRunning
	})
}

func (f *fleet) handOver(ctx context.Context) error {
	for _, kind := range pair.Kinds {
		if err := f.each(ctx, kind, func(name string) error { return f.request(ctx, kind, name, capiSide) }); err != nil {
			return err
		}
	}
	return f.awaitInStep(ctx, capiSide)
}

// each works on ten at a time.
func (f *fleet) each(ctx context.Context, kind pair.Kind, work func(name string) error) error {
	objects, err := f.list(ctx, kind, mapiSide)
	var workers errgroup.Group
	workers.SetLimit(10)
	for _, obj := range objects {
		workers.Go(func() error { return work(obj.GetName()) })
	}
	return cmp.Or(workers.Wait(), err)
}

func (f *fleet) handOverSet(ctx context.Context, name string, to pair.Side) error {
	if err := f.request(ctx, pair.MachineSet, name, to); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		mapiSet, capiSet := pair.MachineSet.New(mapiSide), pair.MachineSet.New(capiSide)
		err := errors.Join(
			f.cache.Get(ctx, client.ObjectKey{Namespace: sandbox.MAPINamespace, Name: name}, mapiSet),
			f.cache.Get(ctx, client.ObjectKey{Namespace: sandbox.CAPINamespace, Name: name}, capiSet))
		return inStep(mapiSet, to) && safety.PauseAcknowledged(capiSet) == (to == mapiSide), err
	})
}

func (f *fleet) request(ctx context.Context, kind pair.Kind, name string, to pair.Side) error {
	obj := kind.New(mapiSide)
	obj.SetNamespace(sandbox.MAPINamespace)
	obj.SetName(name)
	if err := f.sandbox.Client.Patch(ctx, obj, mergePatch(`{"spec":{"authoritativeAPI":%q}}`, to)); err != nil || f.afterRequest == nil {
		return err
	}
	return f.afterRequest(ctx, kind, name, to)
}

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

func inStep(obj client.Object, authority pair.Side) bool {
	return mapi.StateOf(obj).Authority == authority && mapi.ConditionIs(obj, mapi.SynchronizedCondition, corev1.ConditionTrue)
}

// awaitInStep also waits for Cluster API to say that it is paused, or is not.
func (f *fleet) awaitInStep(ctx context.Context, authority pair.Side) error {
	for _, kind := range pair.Kinds {
		if err := f.await(ctx, kind, mapiSide, func(obj client.Object) bool { return inStep(obj, authority) }); err != nil {
			return err
		}
		if err := f.await(ctx, kind, capiSide, func(obj client.Object) bool { return safety.PauseAcknowledged(obj) == (authority == mapiSide) }); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) await(ctx context.Context, kind pair.Kind, side pair.Side, done func(client.Object) bool) error {
	want, have := len(f.names), 0
	if kind == pair.Machine {
		want *= f.replicas
	}
	interval := time.Duration(len(f.names)) * 5 * time.Millisecond
	err := wait.PollUntilContextTimeout(ctx, interval, patience, true, func(ctx context.Context) (bool, error) {
		objects, err := f.list(ctx, kind, side)
		have = lo.CountBy(objects, done)
		return have == want, err
	})
	if err != nil {
		return fmt.Errorf("%d of %d %s %ss are done: %w", have, want, side, kind, err)
	}
	return nil
}

// list leaves out the control plane and the anchor.
func (f *fleet) list(ctx context.Context, kind pair.Kind, side pair.Side) ([]client.Object, error) {
	namespace := map[pair.Side]string{mapiSide: sandbox.MAPINamespace, capiSide: sandbox.CAPINamespace}[side]
	workers, err := labels.Parse(sandbox.RoleLabel + "!=master,!" + clusterv1.MachineControlPlaneLabel)
	if err != nil {
		return nil, err
	}
	return pair.List(ctx, f.cache, kind.NewList(side), namespace, workers)
}

func (f *fleet) checkInstances() error {
	want := len(f.names) * f.replicas
	if launched, running := len(f.sandbox.EC2.Instances(prefix)), len(f.sandbox.EC2.Running(prefix)); launched != want || running != want {
		return fmt.Errorf("%d Machines launched %d instances, of which %d run", want, launched, running)
	}
	return nil
}
