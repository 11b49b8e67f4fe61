package framework

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/anchor"
	"github.com/machine-handover/machine-handover/sandbox"
)

// Side is one of the two APIs.
type Side = mapiv1.MachineAuthority

// The two sides.
const (
	MAPI = mapi.MachineAPI
	CAPI = mapi.ClusterAPI
)

// BothSides lists them.
var BothSides = []Side{MAPI, CAPI}

// Pair is a Set or a Machine. Its getters return the latest state seen; an object that does not exist has only its name.
type Pair interface {
	On(Side) client.Object
	// CAPIParts are the objects that Cluster API's controllers act on.
	CAPIParts() []client.Object
}

// Set is the pair of MachineSets of one name.
type Set struct {
	t    *T
	Name string
}

// Machine is the pair of Machines of one name.
type Machine struct {
	t    *T
	Name string
}

// Set returns the pair of that name, whether or not it exists.
func (t *T) Set(name string) Set { return Set{t, name} }

// Machine returns the pair of that name, whether or not it exists.
func (t *T) Machine(name string) Machine { return Machine{t, name} }

func (s Set) MAPI() *mapiv1.MachineSet {
	return Get(s.t, sandbox.MAPINamespace, s.Name, &mapiv1.MachineSet{})
}

func (s Set) CAPI() *clusterv1.MachineSet {
	return Get(s.t, sandbox.CAPINamespace, s.Name, &clusterv1.MachineSet{})
}

func (s Set) Template() *awsv1.AWSMachineTemplate {
	return Get(s.t, sandbox.CAPINamespace, s.CAPI().Spec.Template.Spec.InfrastructureRef.Name, &awsv1.AWSMachineTemplate{})
}

func (s Set) Lease() *coordinationv1.Lease {
	return Get(s.t, sandbox.MAPINamespace, "machineset-"+s.Name, &coordinationv1.Lease{})
}

// Holder returns who holds the set's Lease, or "".
func (s Set) Holder() string { return ptr.Deref(s.Lease().Spec.HolderIdentity, "") }

func (s Set) On(side Side) client.Object { return pick(side, s.MAPI(), s.CAPI()) }
func (s Set) CAPIParts() []client.Object { return []client.Object{s.CAPI()} }

// Replicas returns spec.replicas of the Machine API set and of the Cluster API set.
func (s Set) Replicas() []int32 {
	return []int32{ptr.Deref(s.MAPI().Spec.Replicas, -1), ptr.Deref(s.CAPI().Spec.Replicas, -1)}
}

// Members returns the Machines that either side has named after the set.
func (s Set) Members() []Machine {
	names := Names(s.t.list((s.Name + "-")[:min(len(s.Name)+1, generatedPrefix)], &mapiv1.MachineList{}, &clusterv1.MachineList{}))
	return lo.Map(names, func(name string, _ int) Machine { return s.t.Machine(name) })
}

func (m Machine) MAPI() *mapiv1.Machine {
	return Get(m.t, sandbox.MAPINamespace, m.Name, &mapiv1.Machine{})
}

func (m Machine) CAPI() *clusterv1.Machine {
	return Get(m.t, sandbox.CAPINamespace, m.Name, &clusterv1.Machine{})
}

func (m Machine) AWS() *awsv1.AWSMachine {
	return Get(m.t, sandbox.CAPINamespace, m.Name, &awsv1.AWSMachine{})
}

func (m Machine) Node() *corev1.Node {
	name := m.CAPI().Status.NodeRef.Name
	if ref := m.MAPI().Status.NodeRef; ref != nil {
		name = ref.Name
	}
	return Get(m.t, "", name, &corev1.Node{})
}

func (m Machine) On(side Side) client.Object { return pick(side, m.MAPI(), m.CAPI()) }
func (m Machine) CAPIParts() []client.Object { return []client.Object{m.CAPI(), m.AWS()} }

func pick(side Side, ofMAPI, ofCAPI client.Object) client.Object {
	if side == CAPI {
		return ofCAPI
	}
	return ofMAPI
}

// Get fills obj with the latest state seen. If there is no such object, it gets only its name.
func Get[O client.Object](t *T, namespace, name string, obj O) O {
	_ = t.cache.Get(t.Ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj)
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return obj
}

// Exists tells whether a getter found the object.
func Exists(obj client.Object) bool { return obj.GetUID() != "" }

// Own returns the test's objects of the lists' kinds.
func (t *T) Own(lists ...client.ObjectList) []client.Object { return t.list(t.Name, lists...) }

func (t *T) list(prefix string, lists ...client.ObjectList) []client.Object {
	var found []client.Object
	for _, list := range lists {
		_ = t.cache.List(t.Ctx, list, client.UnsafeDisableDeepCopy) // A kind that is not installed has no objects.
		_ = meta.EachListItem(list, func(item runtime.Object) error {
			if strings.HasPrefix(item.(client.Object).GetName(), prefix) {
				found = append(found, item.DeepCopyObject().(client.Object))
			}
			return nil
		})
	}
	return found
}

// Names returns the objects' names, sorted and without repeats.
func Names(objects []client.Object) []string {
	var names []string
	for _, obj := range objects {
		names = append(names, obj.GetName())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Warnings returns the Warning Events about the test's objects, each as "Reason: message".
func (t *T) Warnings() []string {
	var warnings []string
	events := &corev1.EventList{}
	_ = t.cache.List(t.Ctx, events, client.UnsafeDisableDeepCopy)
	for _, event := range events.Items {
		if event.Type == corev1.EventTypeWarning && strings.HasPrefix(event.InvolvedObject.Name, t.Name) {
			warnings = append(warnings, event.Reason+": "+event.Message)
		}
	}
	return warnings
}

// Condition returns a condition of the pair's Machine API object as "Status Reason: message", or "".
func Condition(p Pair, kind mapiv1.ConditionType) string {
	c := mapi.Condition(p.On(MAPI), kind)
	if c == nil {
		return ""
	}
	return string(c.Status) + " " + c.Reason + ": " + c.Message
}

// Authority returns the pair's status.authoritativeAPI.
func Authority(p Pair) Side { return mapi.StateOf(p.On(MAPI)).Authority }

// Authorities returns that of each Machine.
func Authorities(machines []Machine) []Side {
	return lo.Map(machines, func(m Machine, _ int) Side { return Authority(m) })
}

// Anchor returns the Machine that keeps Cluster API's drains switched on.
func (t *T) Anchor() *clusterv1.Machine { return t.Machine(anchor.Name).CAPI() }

// pauseAcknowledged returns the status of a Cluster API object's Paused condition, or "".
func pauseAcknowledged(obj client.Object) metav1.ConditionStatus {
	switch o := obj.(type) {
	case *awsv1.AWSMachine:
		for _, c := range o.Status.Conditions {
			if c.Type == clusterv1.PausedCondition {
				return metav1.ConditionStatus(c.Status)
			}
		}
	case interface{ GetConditions() []metav1.Condition }:
		if c := meta.FindStatusCondition(o.GetConditions(), clusterv1.PausedCondition); c != nil {
			return c.Status
		}
	}
	return ""
}

// ProviderConfig decodes a Machine API provider spec. It is empty if there is none.
func ProviderConfig(spec mapiv1.MachineSpec) *mapiv1.AWSMachineProviderConfig {
	config := &mapiv1.AWSMachineProviderConfig{}
	if spec.ProviderSpec.Value != nil {
		_ = json.Unmarshal(spec.ProviderSpec.Value.Raw, config)
	}
	return config
}

// Configure changes a Machine API provider spec.
func (t *T) Configure(spec *mapiv1.MachineSpec, change func(*mapiv1.AWSMachineProviderConfig)) {
	config := ProviderConfig(*spec)
	change(config)
	raw, err := json.Marshal(config)
	t.Expect(err).NotTo(gomega.HaveOccurred())
	spec.ProviderSpec.Value = &runtime.RawExtension{Raw: raw}
}

// generatedPrefix is how much of its set's name a Machine's has at most.
const generatedPrefix = 58
