// Package gitops knows the keys by which Argo CD and Flux track an object, and those that keep them from pruning it.
package gitops

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// The tools.
const ArgoCD, Flux = "Argo CD", "Flux"

// SyncOptions holds Argo CD's options for one object, separated by commas.
const SyncOptions = "argocd.argoproj.io/sync-options"

// ToolOf names the tool that a label or annotation belongs to, or returns "".
func ToolOf(key string) string {
	switch domain, _, _ := strings.Cut(key, "/"); domain {
	case "argocd.argoproj.io":
		return ArgoCD
	case "kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io":
		return Flux
	}
	return ""
}

// guards are by annotation. Without the last, Argo CD would show what it may not prune as out of sync for ever.
var guards = map[string]string{
	"kustomize.toolkit.fluxcd.io/prune": "disabled", SyncOptions: "Prune=false,Delete=false", "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
}

// Tracker names the tool that applies the object, or returns "". Our own guards say nothing of that.
func Tracker(obj metav1.Object) string {
	ours := guardsOn(obj, "")
	for _, key := range slices.Sorted(maps.Keys(lo.Assign(obj.GetLabels(), obj.GetAnnotations()))) {
		if tool := ToolOf(key); tool != "" && !slices.Contains(ours, key) {
			return tool
		}
	}
	return ""
}

// Who puts guards on an object.
const (
	// ForMirror is sync. It adds only keys that are absent, since the tool would put its own value back.
	ForMirror = "mirror"
	// ForFile is convert.
	ForFile = "file"
)

// Guard keeps both tools from pruning an object.
func Guard(obj metav1.Object, who string) {
	added := guardsOn(obj, "")
	if len(added) > 0 && len(guardsOn(obj, who)) == 0 {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(guards)) {
		switch own, found := obj.GetAnnotations()[key]; {
		case !found || who == ForFile && ToolOf(key) == Flux && own != guards[key]:
			keys.SetAnnotation(obj, key, guards[key])
		case who == ForFile && !strings.Contains(own, strings.Split(guards[key], ",")[0]):
			keys.SetAnnotation(obj, key, own+","+guards[key])
		default:
			continue
		}
		added = append(added, key)
	}
	if len(added) > 0 {
		keys.SetAnnotation(obj, keys.GuardedAnnotation, "v1/"+who+"/"+strings.Join(lo.Uniq(added), ","))
	}
}

// Unguard takes off what Guard has put there for who, or with "" for anyone.
func Unguard(obj metav1.Object, who string) {
	annotations := obj.GetAnnotations()
	for _, key := range guardsOn(obj, who) {
		if rest, found := strings.CutSuffix(annotations[key], guards[key]); found && rest == "" {
			delete(annotations, key)
		} else if found {
			annotations[key] = strings.TrimSuffix(rest, ",")
		}
		delete(annotations, keys.GuardedAnnotation)
	}
}

func guardsOn(obj metav1.Object, who string) []string {
	parts := strings.SplitN(obj.GetAnnotations()[keys.GuardedAnnotation], "/", 3)
	if len(parts) < 3 || parts[0] != "v1" || who != "" && parts[1] != who {
		return nil
	}
	return strings.Split(parts[2], ",")
}
