package framework

import (
	"fmt"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/sandbox"
)

// WorkerSet returns a set named after the test and the suffix. It and its new Machines ask for that side.
func (t *T) WorkerSet(suffix string, side Side, replicas int32) *mapiv1.MachineSet {
	set := t.Env.WorkerSet(t.Name+suffix, replicas)
	set.Spec.AuthoritativeAPI, set.Spec.Template.Spec.AuthoritativeAPI = side, side
	return set
}

// Worker returns a Machine without a set, named after the test and the suffix.
func (t *T) Worker(suffix string, side Side) *mapiv1.Machine {
	set := t.WorkerSet(suffix, side, 0)
	delete(set.Spec.Template.Labels, sandbox.SetLabel)
	return &mapiv1.Machine{
		ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name, Labels: set.Spec.Template.Labels},
		Spec:       set.Spec.Template.Spec,
	}
}

// StartSet creates the test's set under that side, and waits until it and its members are at rest.
func (t *T) StartSet(side Side, replicas int32, changes ...func(*mapiv1.MachineSet)) (Set, []Machine) {
	obj, set := t.WorkerSet("", side, replicas), t.Set(t.Name)
	for _, change := range changes {
		change(obj)
	}
	t.Create(obj)
	t.AwaitSettled(side, set)
	return set, set.AwaitMembers(int(replicas))
}

// StartMachine creates the test's Machine under that side, and waits until it is Running.
func (t *T) StartMachine(side Side) Machine {
	machine := t.Machine(t.Name)
	t.Create(t.Worker("", side))
	t.await(func(g Gomega) { Running(g, machine) })
	return machine
}

// NativeSet returns a worker set and its template as an admin would write them for Cluster API alone.
func (t *T) NativeSet(replicas int32) (*clusterv1.MachineSet, *awsv1.AWSMachineTemplate) {
	model := t.WorkerSet("", CAPI, replicas)
	converted, findings := t.converterFor(model).MachineSetToCAPI(model)
	t.Expect(findings.Blockers()).To(BeEmpty())
	set, template := converted.MachineSet, converted.Template.(*awsv1.AWSMachineTemplate)
	template.ObjectMeta = metav1.ObjectMeta{Namespace: set.Namespace, Name: t.Name + "-own"}
	set.Annotations, set.Spec.Template.Spec.InfrastructureRef.Name = nil, template.Name
	t.giveOwnUserData(&set.Spec.Template.Spec)
	return set, template
}

// NativeMachine is NativeSet for a Machine.
func (t *T) NativeMachine() (*clusterv1.Machine, *awsv1.AWSMachine) {
	model := t.Worker("", CAPI)
	converted, findings := t.converterFor(model).MachineToCAPI(model)
	t.Expect(findings.Blockers()).To(BeEmpty())
	converted.Machine.Annotations = nil
	t.giveOwnUserData(&converted.Machine.Spec)
	return converted.Machine, converted.Infra.(*awsv1.AWSMachine)
}

// giveOwnUserData creates a Secret for the spec, so that it does not depend on what sync has copied for others.
func (t *T) giveOwnUserData(spec *clusterv1.MachineSpec) {
	workers := &corev1.Secret{}
	t.Expect(t.Client.Get(t.Ctx, client.ObjectKey{Namespace: sandbox.MAPINamespace, Name: *spec.Bootstrap.DataSecretName}, workers)).To(Succeed())
	t.Create(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.CAPINamespace, Name: t.Name},
		Data:       map[string][]byte{"value": workers.Data["userData"], "format": []byte("ignition")},
	})
	spec.Bootstrap.DataSecretName = new(t.Name)
}

func (t *T) converterFor(model client.Object) *convert.Converter {
	name := model.GetLabels()[mapiv1.MachineClusterIDLabel]
	return convert.New(convert.Cluster{Name: name, MAPINamespace: sandbox.MAPINamespace, CAPINamespace: sandbox.CAPINamespace}, &convert.AWS{}).
		Within(t.Env.Limits())
}

// Request asks for the pairs to be handed to that side.
func (t *T) Request(side Side, pairs ...Pair) {
	for _, p := range pairs {
		t.Patch(p.On(MAPI), `{"spec":{"authoritativeAPI":%q}}`, side)
	}
}

// HandOver makes a Request and waits until it has completed.
func (t *T) HandOver(side Side, pairs ...Pair) {
	t.Request(side, pairs...)
	t.await(func(g Gomega) {
		for _, p := range pairs {
			Settled(g, p, side)
			g.Expect(Condition(p, mapi.HandoverCondition)).To(HavePrefix("True Completed"))
		}
	})
}

// Whole returns the set and its members.
func (s Set) Whole() []Pair {
	pairs := []Pair{s}
	for _, m := range s.Members() {
		pairs = append(pairs, m)
	}
	return pairs
}

// Scale sets the replicas on that side.
func (s Set) Scale(side Side, replicas int) {
	s.t.Patch(s.On(side), `{"spec":{"replicas":%d}}`, replicas)
}

// RunPod puts a pod on the Machine's Node, under a disruption budget that keeps it there until release is called.
func (m Machine) RunPod() (pod func() *corev1.Pod, release func()) {
	meta := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: m.Name, Labels: map[string]string{"e2e": m.Name}}
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt(1)), Selector: &metav1.LabelSelector{MatchLabels: meta.Labels},
	}}
	m.t.Create(budget, &corev1.Pod{ObjectMeta: *meta.DeepCopy(), Spec: corev1.PodSpec{
		NodeName: m.Node().Name, Containers: []corev1.Container{{Name: "pause", Image: "registry.k8s.io/pause:3.10"}},
	}})
	pod = func() *corev1.Pod { return Get(m.t, meta.Namespace, meta.Name, &corev1.Pod{}) }
	m.t.await(func(g Gomega) { g.Expect(pod().Status.Phase).To(Equal(corev1.PodRunning)) })
	return pod, func() { m.t.Delete(budget) }
}

// Label gives the object a label.
func (t *T) Label(obj client.Object, key string) {
	t.Patch(obj, `{"metadata":{"labels":{%q:"yes"}}}`, key)
}

// StartMixedFleet starts a set under each side, each with a member under either.
func (t *T) StartMixedFleet() {
	sets := map[Side]Set{MAPI: t.Set(t.Name + "-m"), CAPI: t.Set(t.Name + "-c")}
	t.Create(t.WorkerSet("-m", MAPI, 2), t.WorkerSet("-c", CAPI, 2))
	for side, set := range sets {
		t.HandOver(mapi.Other(side), set.AwaitMembers(2)[0])
	}
}

// HoldLease has someone else hold the pair's Lease.
func (t *T) HoldLease(p Pair) *coordinationv1.Lease {
	key := mapi.LeaseKey(p.On(MAPI))
	held := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, OwnerReferences: []metav1.OwnerReference{mapi.LeaseOwner(p.On(MAPI))}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("someone else"), LeaseDurationSeconds: new(int32(7200)), RenewTime: new(metav1.NowMicro())},
	}
	t.Create(held)
	// By the end of this, sync has seen it too.
	t.Stays(func(g Gomega) {
		g.Expect(Get(t, key.Namespace, key.Name, &coordinationv1.Lease{}).Spec).To(Equal(held.Spec))
	})
	return held
}

// PastPolicies returns a T that our admission policies let through, as on a cluster without them.
func (t *T) PastPolicies() *T {
	config, err := clientcmd.BuildConfigFromFlags("", t.Env.Kubeconfig())
	t.Expect(err).NotTo(HaveOccurred())
	exempt := *t
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	exempt.Client, err = client.NewWithWatch(sandbox.Exempt(config), client.Options{Scheme: sandbox.Scheme, Mapper: t.Client.RESTMapper()})
	t.Expect(err).NotTo(HaveOccurred())
	return &exempt
}

// StartControlPlane creates that many Machines as a ControlPlaneMachineSet does, and waits until they run.
func (t *T) StartControlPlane(count int) (machines []Machine) {
	for i := range count {
		obj := t.Worker(fmt.Sprint("-master-", i), MAPI)
		obj.Labels[sandbox.RoleLabel], obj.Labels[sandbox.TypeLabel] = "master", "master"
		obj.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: "machine.openshift.io/v1", Kind: "ControlPlaneMachineSet", Name: "cluster", UID: "cluster", Controller: new(true),
		}}
		t.Create(obj)
		machines = append(machines, t.Machine(obj.Name))
	}
	t.await(func(g Gomega) {
		for _, m := range machines {
			g.Expect(m.MAPI().Status.Phase).To(HaveValue(Equal(mapiv1.PhaseRunning)))
		}
	})
	return machines
}
