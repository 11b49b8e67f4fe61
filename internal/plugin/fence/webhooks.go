package fence

import (
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

const exemptionName = "machine-handover.io/forced-return"

// exemption covers only our controllers' updates that leave an object paused. So nothing can be activated in Cluster API
// while its manager is down, and an exemption that is left behind does no harm.
func exemption(namespace string) admissionv1.MatchCondition {
	account := func(who mapi.Actor) string {
		return "system:serviceaccount:" + namespace + ":machine-handover-" + string(who)
	}
	return admissionv1.MatchCondition{Name: exemptionName, Expression: fmt.Sprintf(
		"!(request.operation == 'UPDATE' && request.userInfo.username in [%q, %q] && object.metadata.?annotations[?%q].orValue('').startsWith(%q))",
		account(mapi.Sync), account(mapi.Migrate), clusterv1.PausedAnnotation, role.PausePrefix)}
}

func isExemption(c admissionv1.MatchCondition) bool { return c.Name == exemptionName }

// Exempted reports whether a forced return has left its exemption, as far as the user may see.
func Exempted(ctx context.Context, f *fleet.Fleet) (bool, error) {
	all, err := configurations(ctx, f)
	return slices.ContainsFunc(all, func(obj client.Object) bool {
		return slices.ContainsFunc(conditionsIn(f, obj), func(list *[]admissionv1.MatchCondition) bool { return slices.ContainsFunc(*list, isExemption) })
	}), lo.Ternary(apierrors.IsForbidden(err), nil, err)
}

// setExemption adds it or takes it out, and returns the names of the configurations that it belongs in.
func setExemption(ctx context.Context, f *fleet.Fleet, writer client.Writer, wanted bool) (names []string, err error) {
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		all, err := configurations(ctx, f)
		names = nil
		for _, stored := range all {
			changed := pair.Copy(stored)
			for _, list := range conditionsIn(f, changed) {
				if *list = slices.DeleteFunc(*list, isExemption); wanted {
					*list = append(*list, exemption(f.MAPINamespace))
				}
				names = append(names, stored.GetName())
			}
			if err == nil && !equality.Semantic.DeepEqual(stored, changed) {
				err = writer.Patch(ctx, changed, client.StrategicMergeFrom(stored, client.MergeFromWithOptimisticLock{}))
			}
		}
		return err
	})
	return slices.Compact(names), err
}

func configurations(ctx context.Context, f *fleet.Fleet) ([]client.Object, error) {
	mutating, err := pair.List(ctx, f.Client, &admissionv1.MutatingWebhookConfigurationList{}, "", labels.Everything())
	if err != nil {
		return nil, err
	}
	validating, err := pair.List(ctx, f.Client, &admissionv1.ValidatingWebhookConfigurationList{}, "", labels.Everything())
	return append(mutating, validating...), err
}

// conditionsIn points at the match conditions of the two managers' webhooks for the kinds that are paused.
func conditionsIn(f *fleet.Fleet, configuration client.Object) (lists []*[]admissionv1.MatchCondition) {
	infra, _ := meta.UnsafeGuessKindToResource(f.Facts.Provider().GroupVersion.WithKind(f.Facts.Provider().Machine.Name))
	add := func(name string, rules []admissionv1.RuleWithOperations, list *[]admissionv1.MatchCondition) {
		if handover.ServerOf(f.Facts, name) != "" && slices.ContainsFunc(rules, func(r admissionv1.RuleWithOperations) bool {
			return lo.Some(r.Resources, []string{"machines", "machinesets", infra.Resource})
		}) {
			lists = append(lists, list)
		}
	}
	switch c := configuration.(type) {
	case *admissionv1.MutatingWebhookConfiguration:
		for i, hook := range c.Webhooks {
			add(hook.Name, hook.Rules, &c.Webhooks[i].MatchConditions)
		}
	case *admissionv1.ValidatingWebhookConfiguration:
		for i, hook := range c.Webhooks {
			add(hook.Name, hook.Rules, &c.Webhooks[i].MatchConditions)
		}
	}
	return lists
}
