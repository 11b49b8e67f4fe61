package retire

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// successorSuffix ends the name of the Cluster API check that does a Machine API check's work for the retired sets.
const successorSuffix = "-retired"

var errNameTaken = errors.New("a check of that name exists, and does not list its sets by name")

// planRepair finds a successor for each health check that covers the set, or says that there is none.
func (s *Set) planRepair(ctx context.Context, f *fleet.Fleet, group *fleet.Group) error {
	checks, err := f.HealthChecks(ctx, group)
	for _, check := range checks {
		lose := func(why any) {
			s.lose(LossOfRepair, fmt.Sprintf(
				"the %s will lose its repair: the Machine API health check %s will no longer cover it, and Cluster API cannot have one in its place: %v",
				noun(s.root), check.Name, why))
		}
		if s.root.Kind == pair.Machine {
			lose("it repairs only the members of a set")
			continue
		}
		successor, findings := f.Facts.Converter.HealthCheckToCAPI(check)
		if blockers := findings.Blockers(); len(blockers) > 0 {
			lose(blockers)
			continue
		}
		successor.Name += successorSuffix
		if value, paused := check.Annotations[clusterv1.PausedAnnotation]; paused {
			metav1.SetMetaDataAnnotation(&successor.ObjectMeta, clusterv1.PausedAnnotation, value)
		}
		switch err := cover(ctx, client.NewDryRunClient(f.Client), successor, s.Name); {
		case apierrors.IsForbidden(err), apierrors.IsInvalid(err), meta.IsNoMatchError(err), errors.Is(err, errNameTaken):
			lose(err)
			continue
		case err != nil:
			return fmt.Errorf("trying the health check %s: %w", successor.Name, err)
		}
		s.successors, s.HealthChecks = append(s.successors, successor), append(s.HealthChecks, successor.Name)
		if limit := successor.Spec.Remediation.TriggerIf.UnhealthyLessThanOrEqualTo.String(); limit != "100%" {
			s.Warnings = append(s.Warnings, fmt.Sprintf("the health checks %s and %s each apply the limit of %s to their own Machines, not to both together",
				check.Name, successor.Name, limit))
		}
	}
	return err
}

// cover adds a set to those that the successor selects, and creates that if need be. Repeating it changes nothing.
func cover(ctx context.Context, c client.Client, successor *clusterv1.MachineHealthCheck, set string) error {
	value := format.MustFormatValue(set)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		check := &clusterv1.MachineHealthCheck{}
		err := c.Get(ctx, client.ObjectKeyFromObject(successor), check)
		if apierrors.IsNotFound(err) {
			check = successor.DeepCopy()
			check.Spec.Selector.MatchExpressions = append(check.Spec.Selector.MatchExpressions,
				metav1.LabelSelectorRequirement{Key: clusterv1.MachineSetNameLabel, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
			return c.Create(ctx, check)
		} else if err != nil {
			return err
		}
		for i, sets := range check.Spec.Selector.MatchExpressions {
			if listsSets(sets) {
				before := check.DeepCopy()
				check.Spec.Selector.MatchExpressions[i].Values = lo.Uniq(append(sets.Values, value))
				return c.Patch(ctx, check, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
			}
		}
		return errNameTaken
	})
}

func listsSets(r metav1.LabelSelectorRequirement) bool {
	return r.Key == clusterv1.MachineSetNameLabel && r.Operator == metav1.LabelSelectorOpIn
}

// Successors returns the health checks that retirement has made for any of the subjects.
func Successors(ctx context.Context, f *fleet.Fleet, subjects []assess.Subject) ([]client.Object, error) {
	checks, err := pair.List(ctx, f.Reader(), &clusterv1.MachineHealthCheckList{}, f.CAPINamespace, labels.Everything())
	names := lo.Map(subjects, func(s assess.Subject, _ int) string { return format.MustFormatValue(s.Name()) })
	return lo.Filter(checks, func(check client.Object, _ int) bool {
		return strings.HasSuffix(check.GetName(), successorSuffix) && slices.ContainsFunc(check.(*clusterv1.MachineHealthCheck).Spec.Selector.MatchExpressions,
			func(sets metav1.LabelSelectorRequirement) bool { return listsSets(sets) && lo.Some(sets.Values, names) })
	}), err
}
