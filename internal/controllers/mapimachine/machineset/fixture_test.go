package machineset

import (
	"context"
	"flag"
	"log"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/apitest"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
	"github.com/machine-handover/machine-handover/pkg/release"
)

var api client.WithWatch

func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() {
		return // They need an API server.
	}
	env, c, err := apitest.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = env.Stop() }()
	api = c
	m.Run()
}

// fixture runs single passes over one set. They write to a real API server, and read from a cache that catches up only
// when the test says so.
type fixture struct {
	*WithT
	ctx        context.Context
	clock      *clocktesting.FakeClock
	events     *events.FakeRecorder
	reconciler *Reconciler
	cache      client.Reader
	nodes      []client.Object
	set        *mapiv1.MachineSet
	// onCreate runs before each Machine is created.
	onCreate func()
}

var poolLabel = map[string]string{"pool": "a"}

func newFixture(t *testing.T, change func(*mapiv1.MachineSetSpec)) *fixture {
	f := &fixture{WithT: NewWithT(t), ctx: t.Context(), clock: clocktesting.NewFakeClock(time.Now()), events: events.NewFakeRecorder(100), onCreate: func() {}}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	f.Expect(api.Create(f.ctx, namespace)).To(Succeed())
	f.set = &mapiv1.MachineSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "workers"},
		Spec: mapiv1.MachineSetSpec{
			Selector: metav1.LabelSelector{MatchLabels: poolLabel},
			Template: mapiv1.MachineTemplateSpec{ObjectMeta: mapiv1.ObjectMeta{Labels: map[string]string{"pool": "a", "team": "red"}}},
		},
	}
	change(&f.set.Spec)
	f.Expect(api.Create(f.ctx, f.set)).To(Succeed())
	f.restart()
	return f
}

func replicas(n int32) func(*mapiv1.MachineSetSpec) {
	return func(spec *mapiv1.MachineSetSpec) { spec.Replicas = &n }
}

// restart drops all that the controller remembers.
func (f *fixture) restart() {
	cached := interceptor.NewClient(api, interceptor.Funcs{
		Get: func(ctx context.Context, _ client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			return f.cache.Get(ctx, key, obj)
		},
		List: func(ctx context.Context, _ client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			return f.cache.List(ctx, list, options...)
		},
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, options ...client.CreateOption) error {
			f.onCreate()
			return c.Create(ctx, obj, options...)
		},
	})
	newest := func(context.Context) (release.Limits, error) { return release.Limits{}, nil }
	f.reconciler = New(store.New(cached, api, newest, f.events), nil, nil, f.clock, time.Minute)
}

func (f *fixture) catchUp() {
	lists := []client.ObjectList{&mapiv1.MachineSetList{}, &mapiv1.MachineList{}, &coordinationv1.LeaseList{}}
	for _, list := range lists {
		f.Expect(api.List(f.ctx, list, client.InNamespace(f.set.Namespace))).To(Succeed())
	}
	f.cache = fake.NewClientBuilder().WithLists(lists...).WithObjects(f.nodes...).WithIndex(&mapiv1.Machine{}, membership.ControllerIndex, controllerOf).Build()
}

// stalePass returns how soon the next pass is asked for, and leaves the stored set in f.set.
func (f *fixture) stalePass() time.Duration {
	f.THelper()
	result, err := f.reconciler.Reconcile(f.ctx, store.Request(f.set))
	f.Expect(err).NotTo(HaveOccurred())
	f.Expect(client.IgnoreNotFound(api.Get(f.ctx, client.ObjectKeyFromObject(f.set), f.set))).To(Succeed())
	return result.RequeueAfter
}

func (f *fixture) pass() time.Duration {
	f.THelper()
	f.catchUp()
	return f.stalePass()
}

func (f *fixture) patch(obj client.Object, json string) {
	f.THelper()
	patch := client.RawPatch(types.MergePatchType, []byte(json))
	if strings.HasPrefix(json, `{"status"`) {
		f.Expect(api.Status().Patch(f.ctx, obj, patch)).To(Succeed())
	} else {
		f.Expect(api.Patch(f.ctx, obj, patch)).To(Succeed())
	}
}

func (f *fixture) changeStatus(obj client.Object, change func()) {
	f.THelper()
	before := obj.DeepCopyObject().(client.Object)
	change()
	f.Expect(mapi.PatchStatus(f.ctx, api, release.Limits{}, before, obj)).To(Succeed())
}

// machines returns those that are not being deleted.
func (f *fixture) machines() (alive []mapiv1.Machine) {
	list := &mapiv1.MachineList{}
	f.Expect(api.List(f.ctx, list, client.InNamespace(f.set.Namespace))).To(Succeed())
	for _, machine := range list.Items {
		if machine.DeletionTimestamp == nil {
			alive = append(alive, machine)
		}
	}
	return alive
}

// orphan creates a Machine that matches the set, with the status that the Machine controller would give it.
func (f *fixture) orphan(name string, authority mapiv1.MachineAuthority) *mapiv1.Machine {
	machine := &mapiv1.Machine{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.set.Namespace, Name: name, Labels: map[string]string{"pool": "a"}},
		Spec:       mapiv1.MachineSpec{AuthoritativeAPI: authority},
	}
	f.Expect(api.Create(f.ctx, machine)).To(Succeed())
	f.changeStatus(machine, func() {
		f.Expect(f.reconciler.gate.Decide(f.ctx, machine)).To(BeZero())
	})
	return machine
}

func (f *fixture) paused() corev1.ConditionStatus {
	stored := &mapiv1.MachineSet{}
	f.Expect(api.Get(f.ctx, client.ObjectKeyFromObject(f.set), stored)).To(Succeed())
	if c := mapi.Condition(stored, mapi.PausedCondition); c != nil {
		return c.Status
	}
	return ""
}
