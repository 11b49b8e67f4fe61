package pairwatch

import (
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/anchor"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// Every pair is reconciled at the start anyway.
var afterStart = predicate.Funcs{
	CreateFunc: func(e event.CreateEvent) bool { return !e.IsInInitialList },
	UpdateFunc: predicate.ResourceVersionChangedPredicate{}.Update,
}

var released = predicate.Funcs{
	CreateFunc: func(event.CreateEvent) bool { return false },
	UpdateFunc: func(e event.UpdateEvent) bool { return holderOf(e.ObjectOld) != "" && holderOf(e.ObjectNew) == "" },
}

var connectionChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	return cluster.ReachesNodes(e.ObjectOld.(*clusterv1.Cluster)) != cluster.ReachesNodes(e.ObjectNew.(*clusterv1.Cluster))
}}

// anchored passes the event with which the anchor begins to hold.
var anchored = predicate.Funcs{
	CreateFunc: func(e event.CreateEvent) bool { return anchor.Is(e.Object) },
	UpdateFunc: func(e event.UpdateEvent) bool {
		return anchor.Is(e.ObjectNew) && !anchor.Holds(e.ObjectOld.(*clusterv1.Machine))
	},
	DeleteFunc: func(event.DeleteEvent) bool { return false },
}

var mattersToMembers = predicate.Funcs{
	CreateFunc: afterStart.CreateFunc,
	UpdateFunc: func(e event.UpdateEvent) bool { return asMembersSeeIt(e.ObjectOld) != asMembersSeeIt(e.ObjectNew) },
}

// setView is what a member's own steps depend on.
type setView struct {
	uid              types.UID
	deleting, marked bool

	// Of a Machine API set.
	leader              pair.Side
	synchronized, fails bool

	// Of a Cluster API set, which applies its template to its members.
	generation int64
}

func asMembersSeeIt(set client.Object) setView {
	view := setView{uid: set.GetUID(), deleting: pair.Deleting(set), marked: safety.Marked(set)}
	if _, isMAPI := set.(*mapiv1.MachineSet); !isMAPI {
		view.generation = set.GetGeneration()
		return view
	}
	half := pair.Pair{MAPI: set}
	view.leader, view.synchronized = half.Leader(), half.WasSynchronized()
	view.fails = mapi.ConditionIs(set, mapi.SynchronizedCondition, corev1.ConditionFalse)
	return view
}
