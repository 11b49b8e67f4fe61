// Package mapi is the vocabulary that all our programs share about Machine API objects: who has authority, which
// conditions say so, and how their status is written. It knows nothing of Cluster API's types.
//
// Functions that take a client.Object accept a *Machine or a *MachineSet of Machine API, and panic on anything else.
package mapi

import (
	"cmp"
	"fmt"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

// SetLabel is the label by which OpenShift's MachineSets select their Machines. Its value is usually the set's name.
const SetLabel = "machine.openshift.io/cluster-api-machineset"

// The values of authoritativeAPI.
const (
	MachineAPI = mapiv1.MachineAuthorityMachineAPI
	ClusterAPI = mapiv1.MachineAuthorityClusterAPI
	Migrating  = mapiv1.MachineAuthorityMigrating
)

// State is where an object stands between the two APIs.
type State struct {
	// Requested is spec.authoritativeAPI, MachineAPI if unset.
	Requested mapiv1.MachineAuthority
	// Authority is status.authoritativeAPI. It is empty on a new object.
	Authority mapiv1.MachineAuthority
	// Source is, while Migrating, the side that authority is moving from: status.synchronizedAPI, or SourceCondition.
	Source                 mapiv1.MachineAuthority
	SynchronizedGeneration int64
}

// StateOf reads the object's State.
func StateOf(obj client.Object) State {
	f := fieldsOf(obj)
	state := State{
		Requested:              cmp.Or(*f.requested, MachineAPI),
		Authority:              *f.authority,
		Source:                 mapiv1.MachineAuthority(*f.source),
		SynchronizedGeneration: *f.generation,
	}
	if c := Condition(obj, SourceCondition); c != nil {
		state.Source = mapiv1.MachineAuthority(c.Reason)
	}
	return state
}

// HasRequest reports whether a request stands or a handover has yet to commit.
func (s State) HasRequest() bool { return s.Authority != "" && s.Requested != s.Authority }

// Other returns the opposite API.
func Other(api mapiv1.MachineAuthority) mapiv1.MachineAuthority {
	if api == ClusterAPI {
		return MachineAPI
	}
	return ClusterAPI
}

// Request sets spec.authoritativeAPI.
func Request(obj client.Object, api mapiv1.MachineAuthority) { *fieldsOf(obj).requested = api }

// SetAuthority sets status.authoritativeAPI and the source. PatchStatus stores the source where the cluster can hold it.
func SetAuthority(obj client.Object, authority, source mapiv1.MachineAuthority) {
	f := fieldsOf(obj)
	*f.authority, *f.source = authority, mapiv1.SynchronizedAPI(source)
	RemoveConditions(obj, SourceCondition)
}

// InitAuthority fills an empty status.
func InitAuthority(obj client.Object) {
	if StateOf(obj).Authority == "" {
		SetAuthority(obj, LeaderOf(obj), LeaderOf(obj))
	}
}

// LeaderOf returns the side that is in charge, or was until Migrating. A new object is born under the side that its
// spec names. A restored mirror is not: if its spec differs, that is a request which was standing.
func LeaderOf(obj client.Object) mapiv1.MachineAuthority {
	switch state := StateOf(obj); {
	case state.Authority == Migrating:
		return state.Source
	case state.Authority != "":
		return state.Authority
	case role.Of(obj).Mirrored():
		return ClusterAPI
	default:
		return state.Requested
	}
}

// SetSynchronizedGeneration stores a generation above zero. Only a write that leaves Migrating may lower it.
func SetSynchronizedGeneration(obj client.Object, generation int64) {
	if generation > 0 {
		*fieldsOf(obj).generation = generation
	}
}

// LeaseOwner returns the object whose Lease covers obj: its set, or else itself.
func LeaseOwner(obj client.Object) metav1.OwnerReference {
	owner := metav1.OwnerReference{APIVersion: mapiv1.GroupVersion.String(), Kind: "MachineSet", Name: obj.GetName(), UID: obj.GetUID()}
	if _, isMachine := obj.(*mapiv1.Machine); isMachine {
		if set := keys.OwningSet(obj); set != nil {
			owner.Name, owner.UID = set.Name, set.UID
		} else {
			owner.Kind = "Machine"
		}
	}
	return owner
}

// LeaseKey returns the key of the Lease that covers obj.
func LeaseKey(obj client.Object) client.ObjectKey {
	owner := LeaseOwner(obj)
	if owner.Kind == "Machine" {
		return client.ObjectKey{Namespace: obj.GetNamespace(), Name: lease.ForMachine(owner.Name)}
	}
	return client.ObjectKey{Namespace: obj.GetNamespace(), Name: lease.ForMachineSet(owner.Name)}
}

// fields points at what the two kinds have in common.
type fields struct {
	requested, authority *mapiv1.MachineAuthority
	source               *mapiv1.SynchronizedAPI
	generation           *int64
	conditions           *[]mapiv1.Condition
}

func fieldsOf(obj client.Object) fields {
	switch o := obj.(type) {
	case *mapiv1.Machine:
		s := &o.Status
		return fields{&o.Spec.AuthoritativeAPI, &s.AuthoritativeAPI, &s.SynchronizedAPI, &s.SynchronizedGeneration, &s.Conditions}
	case *mapiv1.MachineSet:
		s := &o.Status
		return fields{&o.Spec.AuthoritativeAPI, &s.AuthoritativeAPI, &s.SynchronizedAPI, &s.SynchronizedGeneration, &s.Conditions}
	}
	panic(fmt.Sprintf("%T is not a Machine API Machine or MachineSet", obj))
}
