// Package offline makes subjects for check and convert out of manifests, with no cluster to ask.
package offline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
)

// Options are what the command line adds to the manifests.
type Options struct {
	Platform platform.Platform
	// Target, if empty, is the other API for each object.
	Target                       pair.Side
	ClusterName, Region          string
	MAPINamespace, CAPINamespace string
	Limits                       release.Limits
	// SameCredentials names the Secrets that the admin knows to hold what the default one does.
	SameCredentials []string
	// Selector picks sets, and Machines without a set, by their labels.
	Selector labels.Selector
	// ForOutput demands the names that a cluster would fill in and a printed manifest must spell out.
	ForOutput bool
	// OnlyListed leaves out the files that stand below a kustomization, and that none takes in.
	OnlyListed bool
}

// Subjects returns the sets and the Machines without a set in the input, in its order, and counts what it skipped.
func Subjects(contents *manifest.Contents, options Options) (subjects []assess.Subject, skipped map[string]int, notes []string) {
	in := newInput(contents, options)

	skipped = maps.Clone(contents.Skipped)
	var candidates []*manifest.Object
	var unlisted, arrived []string
	for i := range contents.Objects {
		object := &contents.Objects[i]
		switch kind := pair.Kind(kindOf(object).Kind); {
		case kind != pair.Machine && kind != pair.MachineSet:
		case object.Unlisted && options.OnlyListed:
			unlisted = append(unlisted, object.Location.File)
		case in.isMirror(object):
			if skipped["mirror"]++; sideOf(object) != options.Target && options.Target != "" && keys.OwningSet(object) == nil {
				arrived = append(arrived, fleet.Name(kind, object.GetName()))
			}
		case sideOf(object) == options.Target:
			skipped[string(options.Target)+" "+string(kind)]++
		default:
			in.subjects[object] = in.subject(object, kind)
			candidates = append(candidates, object)
		}
	}

	for _, object := range candidates {
		if subject, set := in.subjects[object], in.setOf(object); set != nil {
			set.Members = append(set.Members, subject.Root)
		} else if options.Selector.Matches(labels.Set(object.GetLabels())) {
			subjects = append(subjects, *subject)
		}
	}
	if len(unlisted) > 0 {
		notes = append(notes, "Left out "+strings.Join(lo.Uniq(unlisted), ", ")+", which no kustomization takes in. To have a file all the same, name it with -f.")
	}
	if len(arrived) > 0 {
		notes = append(notes, fmt.Sprintf("Left out what is under %s already: %s.", options.Target, assess.Abridge(arrived)))
	}
	// As in a cluster, the control plane gets a verdict only if it is all that was asked about.
	controlPlane, others := lo.FilterReject(subjects, func(s assess.Subject, _ int) bool { return s.Root.IsControlPlane() })
	if len(others) == 0 {
		return subjects, skipped, notes
	}
	return others, skipped, append(notes, assess.ControlPlaneNotes(len(controlPlane))...)
}

type input struct {
	Options
	*index
	subjects map[*manifest.Object]*assess.Subject
}

func newInput(contents *manifest.Contents, options Options) *input {
	return &input{options, newIndex(contents), map[*manifest.Object]*assess.Subject{}}
}

func kindOf(object *manifest.Object) schema.GroupVersionKind {
	return object.GetObjectKind().GroupVersionKind()
}

func sideOf(object *manifest.Object) pair.Side {
	if kindOf(object).Group == clusterv1.GroupVersion.Group {
		return pair.CAPI
	}
	return pair.MAPI
}

// isMirror recognises, in a dump that has both copies, the one that is not in charge.
func (in *input) isMirror(object *manifest.Object) bool {
	group := lo.Ternary(sideOf(object) == pair.MAPI, clusterv1.GroupVersion.Group, mapiv1.GroupName)
	other := in.near(object, schema.GroupKind{Group: group, Kind: kindOf(object).Kind}, object.GetName())
	if other == nil {
		return false
	}
	switch ofMAPI := lo.Ternary(sideOf(object) == pair.MAPI, object, other).Object; ofMAPI.(type) {
	case *mapiv1.Machine, *mapiv1.MachineSet:
		return mapi.StateOf(ofMAPI).Authority != "" && fleet.InCharge(&pair.Pair{MAPI: ofMAPI}) != sideOf(object)
	}
	return false
}

// setOf returns the subject of a Machine's set, if the input has the set and the Machine is fit to be judged.
func (in *input) setOf(object *manifest.Object) *assess.Subject {
	owner := keys.OwningSet(object)
	if owner == nil || in.subjects[object].Root.Kind != pair.Machine || len(in.subjects[object].Findings.Blockers()) > 0 {
		return nil
	}
	return in.subjects[in.near(object, schema.GroupKind{Group: kindOf(object).Group, Kind: owner.Kind}, owner.Name)]
}

func (in *input) subject(object *manifest.Object, kind pair.Kind) *assess.Subject {
	root := &pair.Pair{Kind: kind, Name: cmp.Or(object.GetName(), object.GetGenerateName())}
	subject := &assess.Subject{Group: &fleet.Group{Root: root}, Target: mapi.Other(sideOf(object)), Source: &object.Location}
	switch object.Object.(type) {
	case *mapiv1.Machine, *mapiv1.MachineSet:
		root.MAPI = object.Object
	case *clusterv1.Machine, *clusterv1.MachineSet:
		root.CAPI = object.Object
		ref, infraKind := pair.InfraRef(root.CAPI), kind.Infra(in.Platform)
		switch infra, version := in.near(object, in.infraKind(infraKind), ref.Name), in.Platform.Provider().GroupVersion; {
		case infra == nil || ref.Kind != infraKind.Name:
		case kindOf(infra).GroupVersion() != version:
			root.CAPI, subject.Findings = nil, unreadInfraVersion(infra, version)
			return subject
		default:
			root.Infra, subject.Findings = infra.Object, unknownKeys(infra, infraKind.Name+": ")
		}
	default:
		subject.Findings = unreadVersion(object)
		return subject
	}
	facts, missing := in.facts(object)
	root.Facts = facts
	subject.Findings = slices.Concat(in.badName(object), missing, unlistedFile(object), unknownKeys(object, ""), subject.Findings)
	for _, neighbour := range in.neighboursOf(object) {
		if neighbour.Selector != nil && subject.CoveredBy(neighbour.Selector) {
			subject.HealthChecks = append(subject.HealthChecks, neighbour.Name)
		} else if kind == pair.MachineSet && neighbour.Target != "" {
			subject.Autoscaler = neighbour.Name
		}
	}
	return subject
}

func (in *input) infraKind(kind platform.Kind) schema.GroupKind {
	return in.Platform.Provider().GroupVersion.WithKind(kind.Name).GroupKind()
}
