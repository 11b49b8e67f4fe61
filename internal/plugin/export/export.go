// Package export makes manifests that are fit to commit: what the admin decides, and nothing that a cluster adds.
package export

import (
	"maps"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Convert returns a set or Machine in the target API, in the order to apply, or nothing if it is blocked. A set's
// members are the set's to make, and are left out.
func Convert(s assess.Subject) ([]client.Object, assess.Result) {
	var converted pair.Converted
	findings := s.Findings
	switch inCluster := s.Source == nil; {
	case !s.Exists():
	case inCluster && fleet.InCharge(s.Root) == s.Target && s.Root.On(s.Target) != nil:
		// The authority needs no conversion, and applying anything else would change it.
		if converted.Object = s.Root.On(s.Target); s.Target == pair.CAPI {
			converted.Infra = s.Root.Infra
		}
	default:
		var more convert.Findings
		converted, more = assess.Convert(s.Root, s.Target)
		findings = slices.Concat(findings, more)
	}

	result := assess.Summarize(s, findings)
	if result.Verdict == assess.Blocked {
		return nil, result
	}
	main := Clean(s.Root.Facts, converted.Object)
	// Applying the manifest is not to ask for a handover, now or later.
	switch obj := main.(type) {
	case *mapiv1.Machine:
		obj.Spec.AuthoritativeAPI = ""
	case *mapiv1.MachineSet:
		obj.Spec.AuthoritativeAPI, obj.Spec.Template.Spec.AuthoritativeAPI = "", ""
	}
	objects := []client.Object{main}
	if converted.Infra != nil {
		objects = []client.Object{Clean(s.Root.Facts, converted.Infra), main}
	}
	for _, obj := range objects {
		KeepGitOpsOptions(obj, s.Root.On(mapi.Other(s.Target)), s.Root.On(s.Target))
	}
	return objects, result
}

// Clean returns a copy without what a cluster adds. It also takes the instance off a Machine: a second object that claimed it would be a second owner.
func Clean(p platform.Platform, original client.Object) client.Object {
	obj := pair.Copy(original)
	delete(obj.GetLabels(), keys.HeldLabel)
	annotations := obj.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return key != convert.DataAnnotation && key != convert.AcceptLossAnnotation && key != convert.DerivedAnnotation &&
			(convert.IsLocalAnnotation(key) || strings.HasPrefix(key, "machine-handover.io/") || key == "machine.openshift.io/instance-state")
	})
	*obj.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta) = metav1.ObjectMeta{
		Name: obj.GetName(), Namespace: obj.GetNamespace(), Labels: obj.GetLabels(), Annotations: annotations,
	}
	switch o := obj.(type) {
	case *mapiv1.Machine:
		o.Spec.ProviderID = nil
	case *clusterv1.Machine:
		o.Spec.ProviderID = ""
	}
	p.ForgetInstance(obj)
	return obj
}

// Print writes the objects as YAML documents, or as one JSON List.
func Print(out *console.Printer, p platform.Platform, format console.Format, objects []client.Object) error {
	scheme, err := fleet.Scheme(p)
	if err != nil {
		return err
	}
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "List"}}
	for i, obj := range objects {
		document, err := toDocument(scheme, obj)
		if err != nil {
			return err
		}
		if format == console.JSON {
			list.Items = append(list.Items, *document)
			continue
		}
		if i > 0 {
			out.Printf("---")
		}
		if err := out.Data(console.YAML, document); err != nil {
			return err
		}
	}
	if format == console.JSON {
		return out.Data(format, list)
	}
	return nil
}

func toDocument(scheme *runtime.Scheme, obj client.Object) (*unstructured.Unstructured, error) {
	kind, err := apiutil.GVKForObject(obj, scheme)
	if err != nil {
		return nil, err
	}
	obj.GetObjectKind().SetGroupVersionKind(kind)
	document, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	delete(document, "status")
	dropEmpty(document)
	return &unstructured.Unstructured{Object: document}, err
}

// dropEmpty removes what Go's encoder writes for structs that are not set. Other empty objects stay: an empty
// spotMarketOptions asks for a spot instance.
func dropEmpty(fields map[string]any) {
	for key, value := range fields {
		if nested, isObject := value.(map[string]any); isObject {
			if dropEmpty(nested); len(nested) == 0 && slices.Contains([]string{"metadata", "lifecycleHooks", "cloudInit"}, key) {
				delete(fields, key)
			}
		}
	}
}
