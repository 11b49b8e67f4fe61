package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/gitops"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// flux applies and prunes as kustomize-controller does.
func flux(t *f.T) tool {
	const controller, group = "kustomize-controller", "kustomize.toolkit.fluxcd.io"
	manager := ssa.NewResourceManager(t.Client, polling.NewStatusPoller(t.Client, t.Client.RESTMapper(), polling.Options{}), ssa.Owner{Field: controller, Group: group})
	options := ssa.DefaultApplyOptions()
	options.ExclusionSelector = map[string]string{group + "/reconcile": "disabled", group + "/ssa": "Ignore"}
	options.Cleanup = ssa.ApplyCleanupOptions{
		Annotations: []string{corev1.LastAppliedConfigAnnotation}, Exclusions: map[string]string{group + "/ssa": "Merge"},
		FieldManagers: []ssa.FieldManager{
			{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationApply}, {Name: "kubectl", OperationType: metav1.ManagedFieldsOperationUpdate},
			{Name: "before-first-apply", OperationType: metav1.ManagedFieldsOperationUpdate}, {Name: controller, OperationType: metav1.ManagedFieldsOperationUpdate},
		},
	}
	return func(ctx context.Context, _ int, manifests, removed []*unstructured.Unstructured) error {
		manager.SetOwnerLabels(manifests, t.Name, "flux-system")
		if err := normalize.UnstructuredList(manifests); err != nil {
			return err
		}
		if _, err := manager.ApplyAll(ctx, manifests, options); err != nil {
			return err
		}
		_, err := manager.DeleteAll(ctx, removed, ssa.DeleteOptions{
			PropagationPolicy: metav1.DeletePropagationBackground, Inclusions: manager.GetOwnerLabels(t.Name, "flux-system"),
			Exclusions: map[string]string{group + "/prune": "disabled", group + "/reconcile": "disabled"},
		})
		return err
	}
}

// argo replays Argo CD, whose kubectl command for a sync is given. It syncs all on a new revision, and in between heals
// what lacks something of its manifest. It prunes first, in the foreground, and one failure stops nothing else.
func argo(command ...string) func(*f.T) tool {
	return func(t *f.T) tool {
		synced := 0
		return func(ctx context.Context, revision int, manifests, removed []*unstructured.Unstructured) (err error) {
			for _, obj := range removed {
				if live := obj.DeepCopy(); t.Client.Get(ctx, client.ObjectKeyFromObject(obj), live) == nil && !strings.Contains(live.GetAnnotations()[gitops.SyncOptions], "Prune=false") {
					err = errors.Join(err, t.Client.Delete(ctx, live, client.PropagationPolicy(metav1.DeletePropagationForeground)))
				}
			}
			for _, obj := range manifests {
				keys.SetAnnotation(obj, "argocd.argoproj.io/tracking-id", t.Name+":"+ssautils.FmtUnstructured(obj))
				live, args := &unstructured.Unstructured{}, command
				if live.SetGroupVersionKind(obj.GroupVersionKind()); t.Client.Get(ctx, client.ObjectKeyFromObject(obj), live) != nil {
					args = lo.Ternary(command[0] == "replace", []string{"create"}, command)
				} else if revision == synced && equality.Semantic.DeepDerivative(obj.Object, live.Object) {
					continue
				}
				kubectl := exec.CommandContext(ctx, sb.Tool("oc"), slices.Concat(args, []string{"--field-manager=argocd-controller", "-f", "-"})...)
				kubectl.Env, kubectl.Stdin = sb.Environ(), bytes.NewReader(lo.Must(obj.MarshalJSON()))
				if out, failure := kubectl.CombinedOutput(); failure != nil {
					err = errors.Join(err, fmt.Errorf("%w: %s", failure, out))
				}
			}
			synced = revision
			return err
		}
	}
}

var tools = map[string]func(*f.T) tool{
	"Flux":                  flux,
	"Argo CD":               argo("apply"),
	"Argo CD on the server": argo("apply", "--server-side", "--force-conflicts"),
	"Argo CD with Replace":  argo("replace"),
}
