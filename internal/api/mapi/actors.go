package mapi

import (
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Actor is a controller that a handover can wait for. The provider's manager goes by the provider's name.
type Actor string

// Our three controllers, and Cluster API's manager.
const (
	Sync        Actor = "sync"
	Migrate     Actor = "migrate"
	MAPIMachine Actor = "mapi-machine"
	CAPIManager Actor = "CAPI"
)

// ObjectName returns the name of the Deployment and of the leader Lease of one of our controllers.
func (a Actor) ObjectName() string { return "machine-handover-" + string(a) }

// Await says who owes the request an answer. The empty Actor is nobody.
func Await(obj client.Object, who Actor) {
	if who == "" {
		RemoveConditions(obj, AwaitsCondition)
		return
	}
	SetCondition(obj, mapiv1.Condition{Type: AwaitsCondition, Status: corev1.ConditionTrue, Reason: string(who)})
}

// Awaited returns what Await has stored.
func Awaited(obj client.Object) Actor {
	return Actor(lo.FromPtr(Condition(obj, AwaitsCondition)).Reason)
}
