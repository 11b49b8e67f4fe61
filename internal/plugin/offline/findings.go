package offline

import (
	"fmt"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// Codes of what can be wrong with a manifest but not with a stored object.
const (
	CodeRetiredAPI     convert.Code = "RetiredAPI"
	CodeOtherVersion   convert.Code = "UnsupportedAPIVersion"
	CodeInvalidName    convert.Code = "InvalidName"
	CodeUnknownCluster convert.Code = "UnknownCluster"
	CodeUnlisted       convert.Code = "NotInKustomization"
)

func unreadVersion(object *manifest.Object) convert.Findings {
	kind := kindOf(object)
	finding := convert.Finding{
		Severity: convert.Blocker, Code: CodeOtherVersion, Path: "apiVersion",
		Message: fmt.Sprintf("%s is not a version that can be converted", kind.GroupVersion()),
		WayOut:  fmt.Sprintf("write the manifest for %s", mapiv1.GroupVersion),
	}
	switch {
	case kind.Group == manifest.RetiredGroup:
		finding.Code, finding.Message = CodeRetiredAPI, fmt.Sprintf("%s is a retired API, which no supported OpenShift serves", kind.GroupVersion())
	case sideOf(object) == pair.CAPI:
		finding.WayOut = fmt.Sprintf("write the manifest for %s, or have a cluster do it: oc get %ss.%s.%s NAME -o yaml",
			clusterv1.GroupVersion, strings.ToLower(kind.Kind), clusterv1.GroupVersion.Version, kind.Group)
	}
	return convert.Findings{finding}
}

func unreadInfraVersion(infra *manifest.Object, known schema.GroupVersion) convert.Findings {
	return convert.Findings{{
		Severity: convert.Blocker, Code: CodeOtherVersion, Path: kindOf(infra).Kind + ": apiVersion", WayOut: "write it for " + known.String(),
		Message: fmt.Sprintf("%s is in %s, which is not a version that can be converted", infra.GetName(), kindOf(infra).Version),
	}}
}

func unlistedFile(object *manifest.Object) convert.Findings {
	return lo.Ternary(!object.Unlisted, nil, convert.Findings{{
		Severity: convert.Warning, Code: CodeUnlisted, Message: "no kustomization takes its file in, so convert and diff leave it out",
		WayOut: "list the file in one, remove it, or name it with -f",
	}})
}

func (in *input) badName(object *manifest.Object) convert.Findings {
	finding := convert.Finding{Severity: convert.Blocker, Code: CodeInvalidName, Path: "metadata.name"}
	switch name := object.GetName(); {
	case name == "" && (in.ForOutput || object.GetGenerateName() == ""):
		finding.Message, finding.WayOut = "there is no name, by which Cluster API's objects refer to each other", "give it one"
	case name != "" && len(validation.IsDNS1123Subdomain(name)) > 0:
		finding.Message = fmt.Sprintf("no cluster would accept the name %q", name)
		finding.WayOut = "fill in any placeholder, and use up to 253 lower-case letters, digits, dashes and dots"
	default:
		return nil
	}
	return convert.Findings{finding}
}

func unknownKeys(object *manifest.Object, prefix string) convert.Findings {
	var findings convert.Findings
	for _, key := range object.Unknown {
		finding := convert.Finding{
			Severity: convert.Warning, Code: convert.CodeUnknownField, Path: prefix + key.Path,
			Message: "there is no such field, so it has no effect", WayOut: "remove it",
		}
		if key.Likely != "" {
			finding.WayOut = "remove it, or write " + key.Likely + " if that was meant"
		}
		findings = append(findings, finding)
	}
	return findings
}
