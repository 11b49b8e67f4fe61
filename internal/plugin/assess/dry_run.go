package assess

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// progressEvery is how many objects get one line of progress, where it cannot be redrawn.
const progressEvery = 100

// DryRun says how far the API server was asked.
type DryRun struct {
	// Tried counts the sets and Machines.
	Tried int `json:"tried"`
	// Skipped is why the rest were not.
	Skipped string `json:"skipped,omitempty"`
}

func (d *DryRun) String() string {
	if d.Skipped != "" {
		return "No dry run was made, for lack of the right. migrate makes one before it pauses anything."
	}
	return fmt.Sprintf("The API server was asked about %s, in dry runs.", console.Count(d.Tried, "object"))
}

// Try asks the API server what migrate's dry run would, and adds its answers to the findings.
//
// migrate tries the writes that would bring the target in step. The policies let no user make those, so an object that
// is out of step is tried as a new one. For a group in step, the set and one member are asked whether the webhooks
// answer, and whether the source may be given a marker.
func (r *Report) Try(ctx context.Context, f *fleet.Fleet, progress *console.Printer) error {
	type trial struct {
		*pair.Pair
		result *Result
	}
	var trials []trial
	for i, s := range r.subjects {
		for _, p := range s.Moving() {
			if r.Results[i].willMove() && s.needsMove(p) && (p == s.Root || !inStep(p) || len(s.Members) > 0 && p == s.Members[0]) {
				trials = append(trials, trial{p, &r.Results[i]})
			}
		}
	}
	r.DryRun = &DryRun{}
	defer progress.Live()
	for _, t := range trials {
		finding, err := try(ctx, f.Client, t.Pair, t.result.To)
		if apierrors.IsForbidden(err) {
			r.DryRun.Skipped = err.Error()
			return nil
		} else if err != nil {
			return fmt.Errorf("trying %s in a dry run: %w", t.Name, err)
		}
		t.result.add(finding, lo.Ternary(t.Kind == t.result.Kind, "", t.Name))
		t.result.conclude()
		r.DryRun.Tried++
		line := console.NewTable()
		line.Row(fmt.Sprintf("Dry runs: %d of %d", r.DryRun.Tried, len(trials)))
		if progress.Live(line); !progress.CanRedraw() && r.DryRun.Tried%progressEvery == 0 {
			progress.Table(line)
		}
	}
	return nil
}

func inStep(p *pair.Pair) bool {
	return p.MAPI != nil && p.CAPI != nil && p.Infra != nil && mapi.ConditionIs(p.MAPI, mapi.SynchronizedCondition, corev1.ConditionTrue)
}

// byRBAC tells a refusal of the user from a refusal of the object.
var byRBAC = regexp.MustCompile(`is forbidden: User ".*" cannot `)

func try(ctx context.Context, c client.Client, p *pair.Pair, target pair.Side) (convert.Findings, error) {
	objects := []client.Object{p.Infra, p.CAPI}
	if inStep(p) {
		if findings := trySeal(ctx, c, p, mapi.Other(target)); findings != nil {
			return findings, nil
		}
	} else {
		converted, _ := Convert(p, target) // It is not blocked.
		objects = lo.Compact([]client.Object{converted.Infra, converted.Object})
	}
	for _, obj := range objects {
		var err error
		if obj = pair.Copy(obj); inStep(p) {
			err = c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte("{}")), client.DryRunAll)
		} else {
			obj.SetName(strings.TrimRight(lo.Substring(obj.GetName(), 0, 50), "-.") + "-dry-run")
			err = client.IgnoreAlreadyExists(c.Create(ctx, obj, client.DryRunAll))
		}
		switch rejected := mapi.Rejected(err); {
		case err == nil:
		case plan.Unanswered(err):
			return convert.Findings{{Severity: convert.Warning, Code: CodeWaiting, Message: err.Error(), WayOut: "see oc handover doctor"}}, nil
		case !rejected || byRBAC.MatchString(err.Error()):
			return nil, client.IgnoreNotFound(err)
		case !inStep(p):
			// Without the name, what members have in common is said once.
			why := strings.ReplaceAll(err.Error(), " "+strconv.Quote(obj.GetName()), "")
			return convert.Findings{{Severity: convert.Blocker, Code: CodeRefused, Message: "the API server would not store it: " + why}}, nil
		}
	}
	return nil, nil
}

// trySeal uses a marker that names no object, which our own policies let anyone write.
func trySeal(ctx context.Context, c client.Client, p *pair.Pair, source pair.Side) convert.Findings {
	for _, part := range p.Parts(source) {
		sealed := pair.Copy(part)
		keys.SetAnnotation(sealed, keys.MarkerAnnotation, "{}")
		if err := c.Patch(ctx, sealed, client.MergeFrom(part), client.DryRunAll); mapi.Rejected(err) && !byRBAC.MatchString(err.Error()) {
			return convert.Findings{{Severity: convert.Blocker, Code: CodeRefused, Message: "the API server would reject the step Seal: " + err.Error()}}
		}
	}
	return nil
}
