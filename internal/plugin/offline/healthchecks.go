package offline

import (
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/export"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

const healthCheckKind pair.Kind = "MachineHealthCheck"

// HealthCheck is one in the other API. Object is nil if the verdict is Blocked.
type HealthCheck struct {
	Object client.Object
	assess.Result
}

// HealthChecks converts those in the input, and adds to skipped the ones that are in the target API already.
func HealthChecks(contents *manifest.Contents, options Options, skipped map[string]int) (checks []HealthCheck) {
	in := newInput(contents, options)
	for i := range contents.Objects {
		switch object := &contents.Objects[i]; {
		case kindOf(object).Kind != string(healthCheckKind), !options.Selector.Matches(labels.Set(object.GetLabels())):
		case object.Unlisted && options.OnlyListed:
			skipped["unlisted "+string(healthCheckKind)]++
		case sideOf(object) == options.Target:
			skipped[string(healthCheckKind)]++
		default:
			checks = append(checks, in.healthCheck(object))
		}
	}
	return checks
}

func (in *input) healthCheck(object *manifest.Object) (check HealthCheck) {
	facts, missing := in.facts(object)
	var findings convert.Findings
	switch from := object.Object.(type) {
	case *mapiv1.MachineHealthCheck:
		check.Object, findings = facts.Converter.HealthCheckToCAPI(from)
		findings = append(findings, convert.Finding{
			Severity: convert.Warning, Code: convert.CodeRepairDiffers,
			Message: "beside the Machine API check it would be a second remediator with a limit of its own, and OpenShift 5.0 denies this kind",
			WayOut:  "apply it only for sets that have no Machine API copies, and where the cluster allows it",
		})
	case *clusterv1.MachineHealthCheck:
		check.Object, findings = facts.Converter.HealthCheckToMAPI(from)
	}
	check.Result = assess.Result{Kind: healthCheckKind, Name: object.GetName(), Source: &object.Location, To: mapi.Other(sideOf(object))}.
		With(slices.Concat(in.badName(object), missing, unknownKeys(object, ""), findings))
	if check.Verdict == assess.Blocked {
		check.Object = nil
	} else {
		export.KeepGitOpsOptions(check.Object, object.Object)
	}
	return check
}
