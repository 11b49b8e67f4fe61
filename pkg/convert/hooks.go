package convert

import (
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

const (
	preDrainPrefix     = clusterv1.PreDrainDeleteHookAnnotationPrefix
	preTerminatePrefix = clusterv1.PreTerminateDeleteHookAnnotationPrefix
	// slashInKey stands for the slash in a hook's name, since an annotation's key has room for only one.
	slashInKey = "_._"

	// Machine API's limits for a hook's name and owner.
	shortestHookText, longestHookOwner = 3, 512
	// unnamedOwner stands in for an annotation's value that is too short to be an owner.
	unnamedOwner = "cluster-api"
)

func isHook(key string) bool {
	return strings.HasPrefix(key, preDrainPrefix) || strings.HasPrefix(key, preTerminatePrefix)
}

func (s *scope) hooksToCAPI(hooks mapiv1.LifecycleHooks, annotations map[string]string) {
	annotate := func(name, prefix string, hooks []mapiv1.LifecycleHook) {
		for i, hook := range hooks {
			key := prefix + "/" + strings.Replace(hook.Name, "/", slashInKey, 1)
			if strings.Contains(hook.Name, slashInKey) || len(validation.IsQualifiedName(key)) > 0 {
				s.block(CodeInvalidValue, item(s.path("spec.lifecycleHooks."+name), i)+".name",
					"Cluster API keeps a hook's name in an annotation's key, and this one does not fit",
					"use at most 63 characters (a slash counts as three), without "+slashInKey)
				continue
			}
			annotations[key] = hook.Owner
		}
	}
	annotate("preDrain", preDrainPrefix, hooks.PreDrain)
	annotate("preTerminate", preTerminatePrefix, hooks.PreTerminate)
}

func (s *scope) hooksToMAPI(annotations map[string]string) mapiv1.LifecycleHooks {
	keys := sortedKeys(annotations)
	collect := func(prefix string) (hooks []mapiv1.LifecycleHook) {
		for _, key := range keys {
			if !strings.HasPrefix(key, prefix) {
				continue
			}
			_, name, _ := strings.Cut(key, "/")
			hook := mapiv1.LifecycleHook{Name: strings.Replace(name, slashInKey, "/", 1), Owner: annotations[key]}
			if len(hook.Owner) < shortestHookText {
				hook.Owner = unnamedOwner
			}
			if len(hook.Name) < shortestHookText || len(hook.Owner) > longestHookOwner || len(validation.IsQualifiedName(hook.Name)) > 0 {
				s.block(CodeInvalidValue, entry(s.path("metadata.annotations"), key), "Machine API does not accept this hook's name or owner",
					"use a name of at least 3 characters, and a value of at most 512")
				continue
			}
			hooks = append(hooks, hook)
		}
		return hooks
	}
	return mapiv1.LifecycleHooks{PreDrain: collect(preDrainPrefix), PreTerminate: collect(preTerminatePrefix)}
}
