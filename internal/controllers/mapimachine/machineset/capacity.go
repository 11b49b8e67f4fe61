package machineset

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/flowcontrol"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/authority"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

const (
	cpuAnnotation    = "machine.openshift.io/vCPU"
	memoryAnnotation = "machine.openshift.io/memoryMb"
	gpuAnnotation    = "machine.openshift.io/GPU"
	labelsAnnotation = keys.CapacityPrefix + "labels"
)

// Annotator tells the autoscaler what a set's Nodes would offer, so that it can scale the set from zero. It is a
// controller of its own so that scaling never waits for AWS. Its one write cannot land after a pause, which changes
// the resourceVersion that the write depends on.
type Annotator struct {
	store    *store.Store
	provider *cloud.Provider
	// failures spaces the look-ups for each generation of a set. Any event would cut the queue's own backoff short.
	failures *flowcontrol.Backoff
}

// NewAnnotator returns an Annotator.
func NewAnnotator(s *store.Store, provider *cloud.Provider) *Annotator {
	return &Annotator{store: s, provider: provider, failures: flowcontrol.NewBackOff(time.Second, 10*time.Minute)}
}

// Register adds the controller to the manager.
func (a *Annotator) Register(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).Named("machineset-capacity").For(&mapiv1.MachineSet{}).Complete(a)
}

// Reconcile annotates one MachineSet. If the look-up fails, the annotations stay as they are.
func (a *Annotator) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	set := &mapiv1.MachineSet{}
	if err := a.store.Get(ctx, request.NamespacedName, set); err != nil || !needsCapacity(set) || set.DeletionTimestamp != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var again store.Timer
	if a.store.Lags(set) {
		return again.Result(store.ErrOutdated)
	}
	key := fmt.Sprint(set.UID, "/", set.Generation)
	if a.failures.IsInBackOffSinceUpdate(key, time.Now()) {
		return reconcile.Result{RequeueAfter: a.failures.Get(key)}, nil
	}
	capacity, err := a.capacityOf(ctx, set)
	if err != nil {
		if a.failures.GC(); a.failures.Get(key) == 0 {
			a.store.Event(set, corev1.EventTypeWarning, "FailedUpdate", "Cannot set the annotations for scaling from zero: "+err.Error())
		}
		a.failures.Next(key, time.Now())
		return reconcile.Result{RequeueAfter: a.failures.Get(key)}, nil
	}
	annotated := set.DeepCopy()
	annotate(&annotated.ObjectMeta, capacity)
	return again.Result(a.store.Save(ctx, set, annotated))
}

// needsCapacity includes an autoscaled mirror. sync forwards the annotations, so they follow the type under Cluster API too.
func needsCapacity(set *mapiv1.MachineSet) bool {
	return authority.Active(set) || mapi.StateOf(set).Authority == mapi.ClusterAPI && role.Of(set).Mirrored() && keys.Autoscaled(set.Annotations)
}

func (a *Annotator) capacityOf(ctx context.Context, set *mapiv1.MachineSet) (cloud.Capacity, error) {
	aws, err := a.provider.Connect(ctx, set, set.Spec.Template.Spec.ProviderSpec)
	if err != nil {
		return cloud.Capacity{}, err
	}
	return aws.Capacity(ctx)
}

func annotate(set *metav1.ObjectMeta, capacity cloud.Capacity) {
	metav1.SetMetaDataAnnotation(set, cpuAnnotation, strconv.FormatInt(capacity.VCPUs, 10))
	metav1.SetMetaDataAnnotation(set, memoryAnnotation, strconv.FormatInt(capacity.MemoryMiB, 10))
	metav1.SetMetaDataAnnotation(set, gpuAnnotation, strconv.FormatInt(capacity.GPUs, 10))

	const arch = corev1.LabelArchStable + "="
	pairs := strings.FieldsFunc(set.Annotations[labelsAnnotation], func(r rune) bool { return r == ',' })
	if !slices.ContainsFunc(pairs, func(pair string) bool { return strings.HasPrefix(strings.TrimSpace(pair), arch) }) {
		metav1.SetMetaDataAnnotation(set, labelsAnnotation, strings.Join(append(pairs, arch+capacity.Architecture), ","))
	}
}
