// Package policies knows the admission policies of deploy/policies, without which an accident can cost instances.
package policies

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Prefix begins the name of each policy. Its binding has the same name.
const Prefix = "machine-handover-"

// Required lists them by kind. Those that only warn are left out.
var Required = map[string][]string{
	"MutatingAdmissionPolicy": {"boot-image", "earlier-scale", "launch-hints", "name-to-check", "restored", "restored-owners", "unasked-return"},
	"ValidatingAdmissionPolicy": {
		"active-deletion", "anchor", "capi-machine-name-in-use", "capi-set-name-in-use", "cluster-in-use", "crd-in-use", "evicting-taint", "hook-in-transit",
		"machine-name-in-use", "mirror-capi-pause", "mirror-foreground-deletion", "mirror-manifest", "mirror-mapi-edit", "mirror-prune",
		"not-adopted", "not-adopted-while-held", "old-copy", "set-name-in-use",
	},
}

// Served returns the kinds of policies and bindings that the cluster has, each in the version that it prefers.
func Served(mapper meta.RESTMapper) (kinds []schema.GroupVersionKind, err error) {
	for policy := range Required {
		for _, kind := range []string{policy, policy + "Binding"} {
			if mapping, err := mapper.RESTMapping(schema.GroupKind{Group: admissionv1.GroupName, Kind: kind}); err == nil {
				kinds = append(kinds, mapping.GroupVersionKind)
			} else if !meta.IsNoMatchError(err) {
				return nil, err
			}
		}
	}
	return kinds, nil
}

// Missing names those that the cluster lacks, or has not bound.
func Missing(ctx context.Context, reader client.Reader, served []schema.GroupVersionKind) (missing []string, err error) {
	present := sets.New[string]()
	for _, kind := range served {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := reader.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			present.Insert(kind.Kind + "/" + item.Name)
		}
	}
	for kind, names := range Required {
		for _, name := range names {
			if !present.HasAll(kind+"/"+Prefix+name, kind+"Binding/"+Prefix+name) {
				missing = append(missing, Prefix+name)
			}
		}
	}
	slices.Sort(missing)
	return missing, nil
}
