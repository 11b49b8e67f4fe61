package takeover

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/machine-handover/machine-handover/deploy"
	"github.com/machine-handover/machine-handover/internal/api/policies"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Manifests returns what oc apply -k would make of deploy/, in the order to apply. An empty image leaves the placeholder.
// proxy is for mapi-machine.
func Manifests(image string, proxy ...corev1.EnvVar) ([]client.Object, error) {
	files := filesys.MakeFsInMemory()
	if err := fs.WalkDir(deploy.Files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := deploy.Files.ReadFile(path)
		return cmp.Or(err, files.WriteFile(filepath.Join("/deploy", path), content))
	}); err != nil {
		return nil, err
	}
	overlay, err := json.Marshal(overlayFor(image, proxy))
	if err := cmp.Or(err, files.WriteFile("/overlay/kustomization.yaml", overlay)); err != nil {
		return nil, err
	}
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy
	built, err := krusty.MakeKustomizer(options).Run(files, "/overlay")
	if err != nil {
		return nil, err
	}
	var objects []client.Object
	for _, resource := range built.Resources() {
		obj := &unstructured.Unstructured{}
		text, err := resource.MarshalJSON()
		if err := cmp.Or(err, obj.UnmarshalJSON(text)); err != nil {
			return nil, err
		}
		objects = append(objects, obj)
	}
	return objects, nil
}

// InVersion has the mutating admission policies among the manifests name that version of their API. All have the same fields.
func InVersion(manifests []client.Object, version string) []client.Object {
	for _, obj := range manifests {
		if kind := obj.GetObjectKind().GroupVersionKind(); strings.HasPrefix(kind.Kind, mutatingPolicy) {
			obj.GetObjectKind().SetGroupVersionKind(kind.GroupKind().WithVersion(version))
		}
	}
	return manifests
}

const mutatingPolicy = "MutatingAdmissionPolicy"

// servedManifests is Manifests in the versions that the cluster has.
func servedManifests(c client.Client, image string, proxy ...corev1.EnvVar) ([]client.Object, error) {
	manifests, err := Manifests(image, proxy...)
	served, servedErr := policies.Served(c.RESTMapper())
	if kind, found := lo.Find(served, func(kind schema.GroupVersionKind) bool { return kind.Kind == mutatingPolicy }); found {
		manifests = InVersion(manifests, kind.Version)
	}
	return manifests, cmp.Or(err, servedErr)
}

func overlayFor(image string, proxy []corev1.EnvVar) types.Kustomization {
	overlay := types.Kustomization{Resources: []string{"../deploy"}}
	add := func(name, path string, value any) {
		patch, _ := json.Marshal(value) // Strings and API types always encode.
		overlay.Patches = append(overlay.Patches, types.Patch{
			Patch:  fmt.Sprintf(`[{"op":"add","path":"/spec/template/spec/containers/0/%s","value":%s}]`, path, patch),
			Target: &types.Selector{ResId: resid.NewResIdKindOnly("Deployment", name)},
		})
	}
	if image != "" {
		add(".*", "image", image)
	}
	for _, variable := range proxy {
		add("machine-handover-"+fleet.MAPIMachine, "env/-", variable)
	}
	return overlay
}

// planManifests returns a step for each object that applying would change, and notes on those that the cluster has no place for.
func planManifests(ctx context.Context, c client.Client, manifests []client.Object) (steps []Step, notes []string, err error) {
	for _, obj := range manifests {
		want := obj.(*unstructured.Unstructured)
		stored, applied := want.DeepCopy(), want.DeepCopy()
		step := Step{Object: nameOf(want), Change: "update", write: func(ctx context.Context, c client.Client) error { return apply(ctx, c, want.DeepCopy()) }}
		switch err := c.Get(ctx, client.ObjectKeyFromObject(want), stored); {
		case meta.IsNoMatchError(err):
			notes = append(notes, fmt.Sprintf("Left out %s: the cluster has no such kind.", step.Object))
			continue
		case apierrors.IsNotFound(err):
			step.Change = "create"
		case err != nil:
			return nil, nil, fmt.Errorf("reading %s: %w", step.Object, err)
		default:
			steps = append(steps, renameManager(stored)...)
			if err := apply(ctx, c, applied, client.DryRunAll); err != nil {
				return nil, nil, fmt.Errorf("trying %s: %w", step.Object, err)
			}
			if equality.Semantic.DeepEqual(content(stored), content(applied)) {
				continue
			}
		}
		steps = append(steps, step)
	}
	return steps, notes, nil
}

func apply(ctx context.Context, c client.Client, obj *unstructured.Unstructured, options ...client.ApplyOption) error {
	return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), append(options, client.ForceOwnership, client.FieldOwner(fleet.FieldManager))...)
}

// content leaves out what changes by itself between two reads.
func content(obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj.SetManagedFields(nil)
	obj.SetResourceVersion("")
	unstructured.RemoveNestedField(obj.Object, "status")
	unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", "deployment.kubernetes.io/revision")
	if len(obj.GetAnnotations()) == 0 {
		obj.SetAnnotations(nil)
	}
	return obj
}

// renameManager plans the write that gives the plugin the fields that it owns under its former name, if there are any.
func renameManager(stored client.Object) []Step {
	const rename = `{"op":"test","path":"/metadata/managedFields/%d/manager","value":%q},{"op":"replace","path":"/metadata/managedFields/%[1]d/manager","value":%[3]q}`
	operations := lo.FilterMap(stored.GetManagedFields(), func(entry metav1.ManagedFieldsEntry, i int) (string, bool) {
		return fmt.Sprintf(rename, i, fleet.FormerFieldManager, fleet.FieldManager), entry.Manager == fleet.FormerFieldManager
	})
	target, patch := pair.Copy(stored), client.RawPatch("application/json-patch+json", []byte("["+strings.Join(operations, ",")+"]"))
	return lo.Ternary(len(operations) == 0, nil, []Step{{
		Object: nameOf(stored), Change: "rename our field manager",
		write: func(ctx context.Context, c client.Client) error { return c.Patch(ctx, target, patch) },
	}})
}
