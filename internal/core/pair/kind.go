package pair

import (
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// Kind is Machine or MachineSet. Its methods are the places where the two differ by type alone.
type Kind string

// The kinds.
const (
	Machine    Kind = "Machine"
	MachineSet Kind = "MachineSet"
)

// Kinds lists both.
var Kinds = []Kind{MachineSet, Machine}

// New returns an empty object of this kind on that side.
func (k Kind) New(side Side) client.Object {
	switch {
	case k == Machine && side == MAPI:
		return &mapiv1.Machine{}
	case k == Machine:
		return &clusterv1.Machine{}
	case side == MAPI:
		return &mapiv1.MachineSet{}
	}
	return &clusterv1.MachineSet{}
}

// NewList returns an empty list of this kind on that side.
func (k Kind) NewList(side Side) client.ObjectList {
	switch {
	case k == Machine && side == MAPI:
		return &mapiv1.MachineList{}
	case k == Machine:
		return &clusterv1.MachineList{}
	case side == MAPI:
		return &mapiv1.MachineSetList{}
	}
	return &clusterv1.MachineSetList{}
}

// Infra returns the kind of this kind's infrastructure object.
func (k Kind) Infra(p platform.Platform) platform.Kind {
	if k == Machine {
		return p.Provider().Machine
	}
	return p.Provider().Template
}

// InfraKind returns the kind of the pair's infrastructure object.
func (p *Pair) InfraKind() platform.Kind { return p.Kind.Infra(p.Facts) }

// InfraRef returns a Cluster API Machine's or MachineSet's reference to its infrastructure object.
func InfraRef(capi client.Object) *clusterv1.ContractVersionedObjectReference {
	if set, isSet := capi.(*clusterv1.MachineSet); isSet {
		return &set.Spec.Template.Spec.InfrastructureRef
	}
	return &capi.(*clusterv1.Machine).Spec.InfrastructureRef
}

// ProviderID returns the providerID of a Machine of either API, and "" for anything else.
func ProviderID(obj client.Object) string {
	switch machine := obj.(type) {
	case *clusterv1.Machine:
		return machine.Spec.ProviderID
	case *mapiv1.Machine:
		return ptr.Deref(machine.Spec.ProviderID, "")
	}
	return ""
}

// Converted is one side of a pair as conversion makes it from the other.
type Converted struct {
	Object client.Object
	// Infra is nil on the Machine API side.
	Infra    client.Object
	Findings convert.Findings
}

func (k Kind) toCAPI(c *convert.Converter, from client.Object) Converted {
	if k == Machine {
		out, findings := c.MachineToCAPI(from.(*mapiv1.Machine))
		return Converted{Object: out.Machine, Infra: out.Infra, Findings: findings}
	}
	out, findings := c.MachineSetToCAPI(from.(*mapiv1.MachineSet))
	return Converted{Object: out.MachineSet, Infra: out.Template, Findings: findings}
}

func (k Kind) toMAPI(c *convert.Converter, from, infra client.Object) Converted {
	if k == Machine {
		out, findings := c.MachineToMAPI(convert.Machine{Machine: from.(*clusterv1.Machine), Infra: infra})
		return Converted{Object: out, Findings: findings}
	}
	out, findings := c.MachineSetToMAPI(convert.MachineSet{MachineSet: from.(*clusterv1.MachineSet), Template: infra})
	return Converted{Object: out, Findings: findings}
}

// WithStatusCopied returns copies of that side's objects, with the other side's status.
func (p *Pair) WithStatusCopied(into Side) (object, infra client.Object) {
	c, object := p.Facts.Converter, Copy(p.On(into))
	switch to := object.(type) {
	case *mapiv1.MachineSet:
		c.MachineSetStatusToMAPI(p.CAPI.(*clusterv1.MachineSet), to)
	case *clusterv1.MachineSet:
		c.MachineSetStatusToCAPI(p.MAPI.(*mapiv1.MachineSet), to)
	case *mapiv1.Machine:
		c.MachineStatusToMAPI(convert.Machine{Machine: p.CAPI.(*clusterv1.Machine), Infra: p.Infra}, to)
	case *clusterv1.Machine:
		infra = Copy(p.Infra)
		c.MachineStatusToCAPI(p.MAPI.(*mapiv1.Machine), convert.Machine{Machine: to, Infra: infra})
	}
	safety.ForgetRenewal(object)
	safety.ForgetRenewal(infra)
	return object, infra
}

// Copy returns a deep copy.
func Copy(obj client.Object) client.Object { return obj.DeepCopyObject().(client.Object) }

// Members is the read of a set's members. A Machine has none.
func (k Kind) Members() safety.Reads {
	if k == MachineSet {
		return SelectedMembers
	}
	return 0
}
