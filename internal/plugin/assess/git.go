package assess

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/samber/lo"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/machine-handover/machine-handover/internal/api/gitops"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// gitOpsAccounts are those that OpenShift GitOps and Flux are installed with.
var gitOpsAccounts = map[string]string{
	gitops.ArgoCD: "openshift-gitops:openshift-gitops-argocd-application-controller", gitops.Flux: "flux-system:kustomize-controller",
}

var gitOpsResources = []schema.GroupResource{
	{Group: clusterv1.GroupVersion.Group, Resource: "machinesets"}, {Group: clusterv1.GroupVersion.Group, Resource: "machines"},
	{Group: "infrastructure.cluster.x-k8s.io", Resource: "awsmachinetemplates"}, {Group: "infrastructure.cluster.x-k8s.io", Resource: "awsmachines"},
}

var gitOpsVerbs = []string{"get", "list", "watch", "create", "update", "patch", "delete"}

// FindGitOpsRights fills in GitOpsMayWrite, if the user may ask.
func FindGitOpsRights(ctx context.Context, f *fleet.Fleet, subjects []Subject) {
	known := map[string]bool{}
	for i, s := range subjects {
		tool := s.GitOpsTool()
		if tool != "" && !lo.HasKey(known, tool) {
			known[tool] = mayWrite(ctx, f, gitOpsAccounts[tool])
		}
		subjects[i].GitOpsMayWrite = known[tool]
	}
}

func mayWrite(ctx context.Context, f *fleet.Fleet, account string) bool {
	namespace, _, _ := strings.Cut(account, ":")
	return lo.EveryBy(lo.CrossJoin2(gitOpsResources, gitOpsVerbs), func(right lo.Tuple2[schema.GroupResource, string]) bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + account, Groups: []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + namespace},
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: f.CAPINamespace, Group: right.A.Group, Resource: right.A.Resource, Verb: right.B},
		}}
		return f.Client.Create(ctx, review) == nil && review.Status.Allowed
	})
}

// gitDependents says what Git would fight over, and what its tool lacks.
func gitDependents(s Subject) (found []Dependent) {
	tool, toCAPI := s.GitOpsTool(), s.Target == pair.CAPI
	if tool != "" {
		found = append(found, Dependent{"GitOps", tool, lo.Ternary(toCAPI,
			"Changes in Git will reach only a mirror, and be denied or undone. Commit the output of convert --output-dir in place of the manifest.",
			"Changes to the Machine API manifest take effect again. Stop applying the Cluster API one.")})
	}
	if account := gitOpsAccounts[tool]; tool != "" && toCAPI && !s.GitOpsMayWrite {
		found = append(found, Dependent{"GitOpsRights", account, fmt.Sprintf("This account is not known to have the rights for Cluster API's manifests. Grant them with: "+
			"oc create role gitops-machines -n %s --verb %s --resource %s && oc create rolebinding gitops-machines -n %[1]s --role gitops-machines --serviceaccount %[4]s",
			s.Root.Facts.CAPINamespace, strings.Join(gitOpsVerbs, ","),
			strings.Join(lo.Map(gitOpsResources, func(r schema.GroupResource, _ int) string { return r.String() }), ","), account)})
	}
	if s.Root.MAPI == nil {
		return found
	}
	applied := s.applied()
	if applied.AuthoritativeAPI != "" && applied.AuthoritativeAPI != s.Target {
		found = append(found, Dependent{"PinnedAuthority", string(applied.AuthoritativeAPI),
			"The manifest sets spec.authoritativeAPI, so applying it again undoes the handover. Remove that line first."})
	}
	if applied.Replicas != nil && s.IsAutoscaled() && toCAPI && (tool != "" || s.Source != nil) {
		found = append(found, Dependent{"PinnedReplicas", "",
			"The manifest sets spec.replicas of an autoscaled set, so applying it to the mirror is denied once the count has changed. Remove that line first."})
	}
	if options := s.Root.MAPI.GetAnnotations()[gitops.SyncOptions]; toCAPI && (strings.Contains(options, "Replace=true") || strings.Contains(options, "Force=true")) {
		found = append(found, Dependent{"Replaced", gitops.ArgoCD,
			"Argo CD replaces the whole object, which is denied on a mirror, so each sync fails until the manifest has left Git."})
	}
	return found
}

// Pins are the fields of a Machine API manifest that others change too.
type Pins struct {
	AuthoritativeAPI pair.Side
	Replicas         *int32
}

// PinsOf returns those of an object, and those of the manifest that a client-side apply has left in it.
func PinsOf(obj client.Object) (own, lastApplied Pins) {
	var whole, manifest struct{ Spec Pins }
	text, _ := json.Marshal(obj) // It was decoded from JSON. Without the annotation nothing is pinned.
	_, _ = json.Unmarshal(text, &whole), json.Unmarshal([]byte(obj.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &manifest)
	return whole.Spec, manifest.Spec
}

// applied returns those that the file has, or else the manifest that was last applied.
func (s Subject) applied() Pins {
	own, manifest := PinsOf(s.Root.MAPI)
	if s.Source != nil && s.Root.MAPI.GetUID() == "" {
		return own
	}
	for _, entry := range s.Root.MAPI.GetManagedFields() {
		var owned fieldpath.Set
		if entry.Operation != metav1.ManagedFieldsOperationApply || owned.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
			continue
		}
		if owned.Has(fieldpath.MakePathOrDie("spec", "authoritativeAPI")) {
			manifest.AuthoritativeAPI = own.AuthoritativeAPI
		}
		if owned.Has(fieldpath.MakePathOrDie("spec", "replicas")) {
			manifest.Replicas = own.Replicas
		}
	}
	return manifest
}
