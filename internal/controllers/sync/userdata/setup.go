// Package userdata gives each API a copy of the user-data Secrets that Machines and MachineSets name.
//
// A Secret that someone else made is an original, and is never written. Where only one namespace has an original, the
// other gets a copy, which follows it for as long as anything names it.
package userdata

import (
	"context"
	"encoding/json"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/machine-handover/machine-handover/internal/process/pairwatch"
	"github.com/machine-handover/machine-handover/internal/process/secrets"
)

const secretIndex = "userDataSecret"

// user is a kind of object that names a user-data Secret.
type user struct {
	namespace string
	object    client.Object
	list      client.ObjectList
}

// Setup adds the controller. The manager's cache must cover Secrets in both namespaces; only their metadata is watched.
func Setup(mgr ctrl.Manager, mapiNamespace, capiNamespace string, cache *secrets.Cache) error {
	r := &reconciler{
		client:  mgr.GetClient(),
		secrets: cache,
		events:  mgr.GetEventRecorder("machine-handover-sync"),
		mapi:    side{namespace: mapiNamespace, key: "userData"},
		capi:    side{namespace: capiNamespace, key: "value", format: "ignition"},
		users: []user{
			{mapiNamespace, &mapiv1.Machine{}, &mapiv1.MachineList{}},
			{mapiNamespace, &mapiv1.MachineSet{}, &mapiv1.MachineSetList{}},
			{capiNamespace, &clusterv1.Machine{}, &clusterv1.MachineList{}},
			{capiNamespace, &clusterv1.MachineSet{}, &clusterv1.MachineSetList{}},
		},
	}

	// A request has a name and no namespace: it stands for the Secrets of that name on both sides.
	enqueue := func(nameOf func(client.Object) string) handler.EventHandler {
		return pairwatch.Enqueue(func(_ context.Context, obj client.Object) []string { return []string{nameOf(obj)} })
	}
	controller := ctrl.NewControllerManagedBy(mgr).Named("userdata").WatchesMetadata(secrets.Metadata(), enqueue(client.Object.GetName))
	for _, u := range r.users {
		index := func(obj client.Object) []string { return []string{secretNamedBy(obj)} }
		if err := mgr.GetFieldIndexer().IndexField(context.Background(), u.object, secretIndex, index); err != nil {
			return err
		}
		controller.Watches(u.object, enqueue(secretNamedBy), builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
			return e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() && secretNamedBy(e.ObjectOld) != secretNamedBy(e.ObjectNew)
		}}))
	}
	return controller.Complete(r)
}

func secretNamedBy(obj client.Object) string {
	switch o := obj.(type) {
	case *mapiv1.Machine:
		return secretInProviderSpec(o.Spec.ProviderSpec)
	case *mapiv1.MachineSet:
		return secretInProviderSpec(o.Spec.Template.Spec.ProviderSpec)
	case *clusterv1.Machine:
		return ptr.Deref(o.Spec.Bootstrap.DataSecretName, "")
	case *clusterv1.MachineSet:
		return ptr.Deref(o.Spec.Template.Spec.Bootstrap.DataSecretName, "")
	}
	return ""
}

func secretInProviderSpec(spec mapiv1.ProviderSpec) string {
	var config struct{ UserDataSecret struct{ Name string } }
	if spec.Value == nil || json.Unmarshal(spec.Value.Raw, &config) != nil {
		return "" // Conversion reports it.
	}
	return config.UserDataSecret.Name
}
