package handover

import (
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
)

// unlessAccepted refuses for a loss that cannot be prevented, until the pair or its set accepts it by name.
func unlessAccepted(p *pair.Pair, loss, cause string) *Obstacle {
	if accepts(p, loss) || p.Set != nil && accepts(p.Set, loss) {
		return nil
	}
	return refused("%s. To accept that, list %s in the annotation %s of the Machine API set, or of a Machine without one", cause, loss, keys.AcceptLossAnnotation)
}

func accepts(p *pair.Pair, loss string) bool {
	return slices.ContainsFunc(pair.Sides, func(side pair.Side) bool { return p.On(side) != nil && keys.Accepts(p.On(side).GetAnnotations(), loss) })
}

func checkEndpoint(p *pair.Pair, converted pair.Converted) *Obstacle {
	if finding, found := lo.Find(converted.Findings, func(f convert.Finding) bool { return f.Code == convert.CodeEndpointIgnored }); found {
		return unlessAccepted(p, keys.LossOfEndpoints, finding.Message)
	}
	return nil
}

// LongestSuspension is how long a request may keep the autoscaler from its set.
const LongestSuspension = time.Minute

// suspendsAutoscaling reports whether the standing request does that. The autoscaler that goes by spec.authoritativeAPI
// came with the release whose Cluster API has taints.
func suspendsAutoscaling(p *pair.Pair) bool {
	return p.State().Requested == pair.CAPI && keys.Autoscaled(p.MAPI.GetAnnotations()) && !p.Facts.Limits.Lacks(release.Taints) &&
		!accepts(p, keys.LossOfAutoscaling)
}

// resumeAutoscaling withdraws a request that is getting nowhere.
func resumeAutoscaling(p *pair.Pair) plan.Step {
	return plan.Step{
		Name: "Withdraw", Side: pair.MAPI, Writes: plan.Edit(plan.Patch, p.MAPI, func(obj client.Object) { mapi.Request(obj, pair.MAPI) }),
		Events: []plan.Event{plan.Warning("RequestWithdrawn", fmt.Sprintf(
			"The request for ClusterAPI is withdrawn, since the autoscaler leaves a set alone while one stands. Ask again once this is mended: %s",
			mapi.HandoverMessage(mapi.Condition(p.MAPI, mapi.HandoverCondition))))},
	}
}
