// Package drift compares manifests with what is in charge in a cluster, whichever API each is written for.
package drift

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/samber/lo"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
	"github.com/machine-handover/machine-handover/internal/plugin/offline"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// Outcome is how a manifest compares.
type Outcome string

// The outcomes.
const (
	Same    Outcome = "Same"
	Differs Outcome = "Differs"
	// Missing is a manifest whose object the cluster does not have.
	Missing Outcome = "Missing"
	// Blocked is one that cannot be put into the terms of the API in charge.
	Blocked      Outcome = "Blocked"
	OtherCluster Outcome = "OtherCluster"
)

// Report is the outcome of diff.
type Report struct {
	Results  []Result           `json:"results"`
	Problems []manifest.Problem `json:"problems,omitempty"`
	Notes    []string           `json:"notes,omitempty"`
}

// Result is the comparison of one manifest.
type Result struct {
	Kind     pair.Kind          `json:"kind"`
	Name     string             `json:"name"`
	Source   *manifest.Location `json:"source"`
	InCharge pair.Side          `json:"inCharge,omitempty"`
	Outcome  Outcome            `json:"outcome"`
	// Fields are named as the API in charge names them.
	Fields []Field `json:"fields,omitempty"`
	// Detail is why it is blocked, or else what applying it would or would not do.
	Detail string `json:"detail,omitempty"`
}

// Field is one that differs. A value is absent where the field is.
type Field struct {
	Path    string          `json:"path"`
	Cluster json.RawMessage `json:"cluster,omitempty"`
	File    json.RawMessage `json:"file,omitempty"`
}

// Compare compares subjects that were read from files.
func Compare(ctx context.Context, f *fleet.Fleet, subjects []assess.Subject) (*Report, error) {
	r := &Report{Results: []Result{}}
	var elsewhere, forMirrors []string
	for _, s := range subjects {
		result, err := compare(ctx, f, s)
		if err != nil {
			return nil, err
		}
		if r.Results = append(r.Results, result); result.Outcome == OtherCluster {
			elsewhere = append(elsewhere, s.Name())
		} else if result.Outcome == Same && result.Detail != "" {
			r.Notes = append(r.Notes, s.Name()+": "+result.Detail+".")
		} else if result.InCharge == s.Target {
			forMirrors = append(forMirrors, s.Name())
		}
	}
	if len(elsewhere) > 0 && len(elsewhere) == len(subjects) {
		return nil, fmt.Errorf("the input is for another cluster than %s: check your context", f.Facts.Name)
	} else if len(elsewhere) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("Left out what is for another cluster than %s: %s.", f.Facts.Name, assess.Abridge(elsewhere)))
	}
	if len(forMirrors) > 0 {
		r.Notes = append(r.Notes, "Written for the API that is not in charge, and converted to be compared: "+assess.Abridge(forMirrors)+".")
	}
	return r, f.Facts.ReadFailure()
}

func compare(ctx context.Context, f *fleet.Fleet, s assess.Subject) (Result, error) {
	result := Result{Kind: s.Root.Kind, Name: s.Root.Name, Source: s.Source, Outcome: OtherCluster}
	if cmp.Or(offline.ClusterOf(s), f.Facts.Name) != f.Facts.Name {
		return result, nil
	}
	group, err := f.Group(ctx, s.Root.Kind, s.Root.Name)
	if err != nil {
		return result, err
	}
	live, side := group.Root, pair.CAPI
	if group.Exists() {
		side = fleet.InCharge(live)
	}
	if result.Outcome = Missing; live.On(side) == nil {
		return result, nil
	}
	written := &pair.Pair{Kind: s.Root.Kind, Name: s.Root.Name, Facts: f.Facts, MAPI: s.Root.MAPI, CAPI: s.Root.CAPI, Infra: s.Root.Infra}
	if written.CAPI != nil && written.Infra == nil && live.Infra != nil && live.Infra.GetName() == pair.InfraRef(written.CAPI).Name {
		written.Infra = live.Infra
	}
	if set, isSet := written.CAPI.(*clusterv1.MachineSet); isSet && side == pair.CAPI && plan.Supersedes(live.CAPI, pair.InfraRef(set).Name) {
		set = set.DeepCopy()
		set.Spec.Template.Spec.Bootstrap = live.CAPI.(*clusterv1.MachineSet).Spec.Template.Spec.Bootstrap
		written.CAPI, written.Infra, result.Detail = set, live.Infra, newBootImage
	}
	file, blockers := inTermsOf(written, side)
	if blockers = append(s.Findings.Blockers(), blockers...); len(blockers) > 0 {
		result.InCharge, result.Outcome, result.Detail = side, Blocked, blockers[0].String()
		return result, nil
	}
	c := comparison{Pair: live, side: side, subject: assess.Subject{Group: group, Autoscaler: s.ScaledBy()}}
	result.Fields, err = c.fields(file)
	if request := requestBy(written.MAPI, live.MAPI); request != nil {
		result.Fields, result.Detail = append(result.Fields, *request), "applying it would ask for a handover"
	}
	result.InCharge, result.Outcome = side, lo.Ternary(len(result.Fields) > 0, Differs, Same)
	return result, err
}

const newBootImage = "the machine-config operator has given it a newer boot image, which applying the file leaves. Run convert again to catch up"

// requestBy returns the field by which applying a manifest would ask for a handover, or nil.
func requestBy(written, live client.Object) *Field {
	if written == nil || live == nil {
		return nil
	}
	file, _ := assess.PinsOf(written)
	_, lastApplied := assess.PinsOf(live)
	asked, stands := file.AuthoritativeAPI, mapi.StateOf(live).Requested
	field := &Field{Path: "spec.authoritativeAPI", Cluster: json.RawMessage(strconv.Quote(string(stands)))}
	if asked != "" {
		field.File = json.RawMessage(strconv.Quote(string(asked)))
	} else if lastApplied.AuthoritativeAPI != "" {
		asked = pair.MAPI // A client-side apply removes the field, and that is the default.
	}
	return lo.Ternary(asked != "" && asked != stands, field, nil)
}

func inTermsOf(written *pair.Pair, side pair.Side) (pair.Converted, convert.Findings) {
	if written.On(side) != nil && (side == pair.MAPI || written.Infra != nil) {
		return pair.Converted{Object: written.On(side), Infra: written.Infra}, nil
	} else if written.On(side) != nil {
		side = pair.MAPI // That names the template which is missing.
	}
	converted, findings := assess.Convert(written, side)
	return converted, findings.Blockers()
}

// InStep reports whether every manifest for this cluster says what is in charge.
func (r *Report) InStep() bool {
	return !slices.ContainsFunc(r.Results, func(result Result) bool { return result.Outcome != Same && result.Outcome != OtherCluster })
}

// Print writes nothing about what is the same.
func (r *Report) Print(out *console.Printer) {
	for _, result := range r.Results {
		switch heading := console.Bold.Of(fmt.Sprintf("%s (%s)", fleet.Name(result.Kind, result.Name), result.Source)); result.Outcome {
		case Missing:
			out.Printf("%s is not in the cluster", heading)
		case Blocked:
			out.Printf("%s cannot be compared with the %s %s: %s", heading, result.InCharge, result.Kind, result.Detail)
		case Differs:
			out.Printf("%s differs from the %s %s%s", heading, result.InCharge, result.Kind, lo.Ternary(result.Detail == "", "", ": "+result.Detail))
		}
		for _, field := range result.Fields {
			out.Printf("  %s", field.Path)
			out.Printf("    %s", console.Bad.Of("- cluster: "+cmp.Or(string(field.Cluster), "not set")))
			out.Printf("    %s", console.Good.Of("+ file:    "+cmp.Or(string(field.File), "not set")))
		}
	}
}
