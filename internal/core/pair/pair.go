// Package pair observes a Machine API object together with its Cluster API counterpart, and answers questions about
// what it saw. It writes nothing, and observed objects are never modified.
package pair

import (
	"fmt"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Side is one of the two APIs.
type Side = mapiv1.MachineAuthority

// The sides.
const (
	MAPI = mapi.MachineAPI
	CAPI = mapi.ClusterAPI
)

// Sides lists both.
var Sides = []Side{MAPI, CAPI}

// Pair is what was observed of one name. Each object is nil if it does not exist.
type Pair struct {
	Kind  Kind
	Name  string
	Facts *cluster.Facts

	MAPI, CAPI client.Object
	// Infra is the Machine's AWSMachine, or the set's template.
	Infra client.Object

	// Set is the pair of a Machine's set, without its template; nil if the Machine has none.
	Set *Pair
	// Members are a set's Machines, by name, once they have been read.
	Members []*Pair
	// Node is a Machine's, once ReadNodes has found it.
	Node *corev1.Node
	// TearingDown is set when a read of Surroundings found the Cluster, a namespace or a CRD deleting or gone.
	TearingDown bool
	// Rejection is set once the API server has refused to store a carry, or a trial has gone unanswered.
	Rejection error
	// TooNew is set once a conversion has met a setting that only a later release can hold.
	TooNew bool
	// Failed has, by the name of the step, why other writes have failed since the last that succeeded.
	Failed map[string]error
	// Tried is set once a step's Trial has passed.
	Tried bool
	// Defaulted are the values that the API server has been seen to put back when they are removed.
	Defaulted merge.Fields
	// Squatters are templates that have a name which we would generate, but other content.
	Squatters []client.Object

	// Recorded is the name of a Machine's set, also while that does not exist. It is "" if the Machine has none.
	Recorded string

	// sets are all the sets of each side. They are read only for a Machine that another set could adopt.
	sets map[string]*Pair
}

// On returns the side's Machine or MachineSet.
func (p *Pair) On(side Side) client.Object {
	if side == MAPI {
		return p.MAPI
	}
	return p.CAPI
}

// Parts returns the objects of a side that exist and can carry a marker, the AWSMachine first.
func (p *Pair) Parts(side Side) []client.Object {
	var parts []client.Object
	if side == CAPI && p.Kind == Machine && p.Infra != nil {
		parts = append(parts, p.Infra)
	}
	if obj := p.On(side); obj != nil {
		parts = append(parts, obj)
	}
	return parts
}

// Replace puts after in the place of before, which is one of the pair's objects.
func (p *Pair) Replace(before, after client.Object) {
	for _, place := range []*client.Object{&p.MAPI, &p.CAPI, &p.Infra} {
		if *place == before {
			*place = after
		}
	}
}

// State needs the Machine API object to exist.
func (p *Pair) State() mapi.State { return mapi.StateOf(p.MAPI) }

// Leader returns the side that status names as the authority; while Migrating, the source. It is empty if status does
// not say.
func (p *Pair) Leader() Side {
	if p.MAPI == nil {
		return ""
	}
	state := p.State()
	if state.Authority == mapi.Migrating {
		return state.Source
	}
	return state.Authority
}

// IsMirror reports whether the side has an object that is a copy rather than the thing itself.
func (p *Pair) IsMirror(side Side) bool {
	switch obj := p.On(side); {
	case obj == nil:
		return false
	case side == MAPI:
		return p.Leader() == CAPI
	case p.MAPI == nil:
		// An attempt's pause without a marker is a source whose target was deleted between Commit and Seal.
		return role.Of(obj) == role.Mirror || role.Of(obj) == role.PausedSource
	default:
		return safety.Marked(obj) || p.Leader() == MAPI && p.Clash() == nil
	}
}

// HasBase reports whether a part of that side is marked as a copy of the very object that is now on the other side.
func (p *Pair) HasBase(side Side, part client.Object) bool { return p.Base(side, part) != nil }

// Base returns the merge base of a part of that side, or nil.
func (p *Pair) Base(side Side, part client.Object) merge.Base {
	return safety.BaseFor(part, p.On(mapi.Other(side)))
}

// Clash reports a Cluster API object that has the name of a Machine API authority but is not its mirror.
func (p *Pair) Clash() error {
	if p.Leader() != MAPI {
		return nil
	}
	other, kind := p.CAPI, string(p.Kind)
	if other == nil && p.Kind == Machine {
		other, kind = p.Infra, p.InfraKind().Name
	}
	if other == nil || role.Of(other).Mirrored() {
		return nil
	}
	_, paused := safety.Pause(other)
	sameInstance := ProviderID(other) == "" || ProviderID(other) == ProviderID(p.MAPI)
	switch {
	case role.Held(other): // An authority from another time, which gives way to the one that is there.
		if sameInstance || ProviderID(p.MAPI) == "" {
			return nil
		}
	case paused && role.Of(other) != role.Original, safety.PausedByUs(other):
		return nil
	case p.WasSynchronized() && sameInstance: // Our mirror, stripped by oc replace.
		return nil
	}
	return fmt.Errorf("the Cluster API %s %s/%s has this name but is not its mirror, and is left alone: "+
		"give one of them another name, or create this object with authoritativeAPI: ClusterAPI to follow it",
		kind, other.GetNamespace(), other.GetName())
}

// WasSynchronized reports whether the Machine API object has ever been in step with a counterpart.
func (p *Pair) WasSynchronized() bool { return p.State().SynchronizedGeneration > 0 }

// Unfinished reports whether a commit or rollback has happened and its Activate has not.
func (p *Pair) Unfinished() bool {
	leader := p.Leader()
	return leader != "" && leader == p.State().Authority && !p.Held(leader) && slices.ContainsFunc(p.Parts(leader), func(part client.Object) bool {
		return p.HasBase(leader, part) || leader == CAPI && safety.PausedByUs(part)
	})
}

// Unclaimed reports whether Machine API has been given authority, and mapi-machine has yet to say that it acts.
func (p *Pair) Unclaimed() bool {
	return Present(p.MAPI) && p.State().Authority == MAPI && mapi.HandoverIs(p.MAPI, mapi.ReasonCompleted) && safety.PauseAcknowledged(p.MAPI)
}

// ManagerOf returns the controller that acts on a part.
func (p *Pair) ManagerOf(part client.Object) mapi.Actor {
	switch part.(type) {
	case *mapiv1.Machine, *mapiv1.MachineSet:
		return mapi.MAPIMachine
	case *clusterv1.Machine, *clusterv1.MachineSet:
		return mapi.CAPIManager
	}
	return p.Facts.ProviderManager()
}

// Held reports whether a part of that side has come back from a backup, and has yet to be given its place.
func (p *Pair) Held(side Side) bool {
	return slices.ContainsFunc(p.Parts(side), func(part client.Object) bool { return role.Held(part) })
}

// Authority returns the side whose object is the thing itself, or "" if there are only copies.
func (p *Pair) Authority() Side {
	if p.MAPI == nil && p.CAPI != nil && role.Of(p.CAPI) == role.Original {
		return CAPI
	}
	if leader := p.Leader(); leader != "" && p.On(leader) != nil {
		return leader
	}
	return ""
}

// UnderWay reports whether the pair is between a handover's Announce and its Activate.
func (p *Pair) UnderWay() bool {
	return p.MAPI != nil && p.State().Authority == mapi.Migrating || p.Unfinished()
}

// IsControlPlane reports whether the pair is a control-plane Machine.
func (p *Pair) IsControlPlane() bool {
	if machine, isMachine := p.MAPI.(*mapiv1.Machine); isMachine {
		return convert.IsControlPlane(machine)
	}
	machine, isMachine := p.CAPI.(*clusterv1.Machine)
	return isMachine && metav1.HasLabel(machine.ObjectMeta, clusterv1.MachineControlPlaneLabel)
}

// Unmirrored reports whether the pair is to have no Cluster API side, as OpenShift's control plane has none. A set's
// member has one whatever its role, or the set would launch another.
func (p *Pair) Unmirrored() bool { return p.Leader() == MAPI && p.IsControlPlane() && p.Set == nil }

// Deleting reports whether the object exists and is being deleted.
func Deleting(obj client.Object) bool { return obj != nil && obj.GetDeletionTimestamp() != nil }

// Present reports whether the object exists and is not being deleted.
func Present(obj client.Object) bool { return obj != nil && obj.GetDeletionTimestamp() == nil }

// HasSyncFinalizer reports whether the object carries sync's finalizer.
func HasSyncFinalizer(obj client.Object) bool {
	return controllerutil.ContainsFinalizer(obj, keys.SyncFinalizer)
}

// Abbreviation is how OpenShift's condition reasons and messages name a side.
func Abbreviation(side Side) string {
	if side == MAPI {
		return "MAPI"
	}
	return "CAPI"
}
