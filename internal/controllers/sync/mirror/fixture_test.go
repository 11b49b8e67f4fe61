package mirror

import (
	"context"
	"fmt"
	"reflect"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/driver"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
)

// These tests put reads in orders that a real cache only produces by chance. The e2e suite has the real API server.

const setName = "worker"

type fixture struct {
	*WithT
	ctx  context.Context
	live client.WithWatch
	// stale is what the cache returns in place of the live object of that type.
	stale map[reflect.Type]client.Object
	// beforePatch may fail or alter a patch of sync's.
	beforePatch func(obj client.Object, dryRun bool) error
}

// newFixture returns a cluster with one MachineSet under Machine API, mirrored.
func newFixture(t *testing.T) *fixture {
	f := &fixture{WithT: NewWithT(t), ctx: t.Context(), stale: map[reflect.Type]client.Object{}}
	scheme := runtime.NewScheme()
	f.Expect(cluster.AddToScheme(scheme, aws.Platform{})).To(Succeed())
	f.Expect(corev1.AddToScheme(scheme)).To(Succeed())
	f.live = fake.NewClientBuilder().WithScheme(scheme).
		WithStatusSubresource(&mapiv1.MachineSet{}, &clusterv1.MachineSet{}).
		WithInterceptorFuncs(interceptor.Funcs{Create: func(ctx context.Context, c client.WithWatch, obj client.Object, options ...client.CreateOption) error {
			obj.SetUID(uuid.NewUUID())
			return c.Create(ctx, obj, options...)
		}}).
		WithObjects(
			&configv1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Status: configv1.InfrastructureStatus{
				InfrastructureName: "test",
				PlatformStatus:     &configv1.PlatformStatus{Type: configv1.AWSPlatformType, AWS: &configv1.AWSPlatformStatus{Region: "eu-west-1"}},
			}},
			&clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "capi", Name: "test", UID: "cluster"}},
			workerSet(),
		).Build()
	f.Expect(f.sync()).To(Succeed())
	f.Expect(f.capi().Spec.Replicas).To(HaveValue(BeEquivalentTo(1)))
	return f
}

func workerSet() *mapiv1.MachineSet {
	labels := map[string]string{mapiv1.MachineClusterIDLabel: "test", "machine.openshift.io/cluster-api-machineset": setName}
	set := &mapiv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: "mapi", Name: setName, UID: "set", Generation: 1}}
	set.Spec.Replicas, set.Spec.Selector.MatchLabels, set.Spec.Template.Labels = new(int32(1)), labels, labels
	set.Spec.Template.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(`{"ami":{"id":"ami-1"},"instanceType":"m6i.large",
		"subnet":{"id":"subnet-1"},"securityGroups":[{"id":"sg-1"}],"userDataSecret":{"name":"worker-user-data"}}`)}
	return set
}

type stepper struct{}

func (stepper) Next(_ context.Context, p *pair.Pair) (plan.Step, error) {
	return next(p, leaseState{}, patience{})
}
func (stepper) Done(*pair.Pair, plan.Step) {}

// sync runs one pass of a newly started sync.
func (f *fixture) sync() error {
	cached := interceptor.NewClient(f.live, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
			if stale := f.stale[reflect.TypeOf(obj)]; stale != nil {
				reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(stale.DeepCopyObject()).Elem())
				return nil
			}
			return c.Get(ctx, key, obj, options...)
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, options ...client.PatchOption) error {
			if f.beforePatch != nil {
				if err := f.beforePatch(obj, len((&client.PatchOptions{}).ApplyOptions(options).DryRun) > 0); err != nil {
					return err
				}
			}
			return c.Patch(ctx, obj, patch, options...)
		},
	})
	d := &driver.Driver{Client: cached, Live: f.live, Cluster: cluster.Source{Platform: aws.Platform{}, Reader: f.live, MAPINamespace: "mapi", CAPINamespace: "capi"}}
	p, err := d.Observe(f.ctx, pair.MachineSet, setName)
	if err == nil {
		_, err = d.Drive(f.ctx, p, stepper{})
	}
	return err
}

func (f *fixture) mapi() *mapiv1.MachineSet {
	set := &mapiv1.MachineSet{}
	f.Expect(f.live.Get(f.ctx, client.ObjectKey{Namespace: "mapi", Name: setName}, set)).To(Succeed())
	return set
}

func (f *fixture) capi() *clusterv1.MachineSet {
	set := &clusterv1.MachineSet{}
	f.Expect(f.live.Get(f.ctx, client.ObjectKey{Namespace: "capi", Name: setName}, set)).To(Succeed())
	return set
}

func (f *fixture) freezeCache(obj client.Object) { f.stale[reflect.TypeOf(obj)] = obj }

func (f *fixture) request(side pair.Side) {
	set := f.mapi()
	mapi.Request(set, side)
	f.Expect(f.live.Update(f.ctx, set)).To(Succeed())
}

func (f *fixture) scale(side pair.Side, replicas int32) {
	if side == pair.MAPI {
		set := f.mapi()
		set.Spec.Replicas = &replicas
		f.Expect(f.live.Update(f.ctx, set)).To(Succeed())
		return
	}
	set := f.capi()
	set.Spec.Replicas = &replicas
	f.Expect(f.live.Update(f.ctx, set)).To(Succeed())
}

// lostEdits returns the Events about lost edits.
func (f *fixture) lostEdits() []string {
	var events corev1.EventList
	f.Expect(f.live.List(f.ctx, &events)).To(Succeed())
	var lost []string
	for _, e := range events.Items {
		if e.Reason == plan.ReasonEditUndone || e.Reason == plan.ReasonEditConflict {
			lost = append(lost, fmt.Sprintf("%s: %s", e.Reason, e.Message))
		}
	}
	return lost
}
