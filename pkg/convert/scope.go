package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// scope is one conversion of one object: what is known of the object besides its form, and what has been found.
type scope struct {
	*Converter
	name  string
	isSet bool
	// memberOf is the name of a Machine's set, as a label value.
	memberOf     string
	controlPlane bool

	// launched says that the object is a Machine that has its instance.
	launched bool
	// accepted are the fields that AcceptLossAnnotation names.
	accepted []string
	findings Findings
}

func (c *Converter) scopeOfMAPIMachine(machine *mapiv1.Machine) *scope {
	s := &scope{Converter: c, name: machine.Name, controlPlane: IsControlPlane(machine)}
	if set := keys.OwningSet(machine); set != nil {
		s.memberOf = format.MustFormatValue(set.Name)
	}
	return s
}

func (c *Converter) scopeOfCAPIMachine(machine *clusterv1.Machine) *scope {
	_, controlPlane := machine.Labels[clusterv1.MachineControlPlaneLabel]
	return &scope{Converter: c, name: machine.Name, controlPlane: controlPlane, memberOf: machine.Labels[clusterv1.MachineSetNameLabel]}
}

// aside returns a scope for a conversion of the same object whose findings are not the caller's concern.
func (s *scope) aside() *scope {
	aside := *s
	aside.findings = nil
	return &aside
}

// path turns a path in a Machine into one in the object, which may be a set.
func (s *scope) path(inMachine string) string {
	if s.isSet {
		return "spec.template." + inMachine
	}
	return inMachine
}

func (s *scope) warn(code Code, path, message, wayOut string) {
	s.findings = append(s.findings, Finding{Warning, code, path, message, wayOut})
}

// noEffect reports a value that is only kept for the way back.
func (s *scope) noEffect(path, why string) { s.warn(CodeNoEffect, path, why, "remove it") }

// block reports a value that does not convert.
func (s *scope) block(code Code, path, message, wayOut string) {
	s.findings = append(s.findings, Finding{Blocker, code, path, message, wayOut})
}

// blockLaunch reports a value with which the target cannot launch. That is no harm to a Machine that has its instance.
func (s *scope) blockLaunch(code Code, path, message, wayOut string) {
	if s.launched {
		s.warn(code, path, message, wayOut)
	} else {
		s.block(code, path, message, wayOut)
	}
}

// lose reports a setting of Cluster API that Machine API would not honour, unless the admin has accepted that.
func (s *scope) lose(path string) {
	unindexed := path
	if strings.HasSuffix(path, "]") {
		unindexed, _, _ = strings.Cut(path, "[")
	}
	field := unindexed[strings.LastIndex(unindexed, ".")+1:]
	if slices.Contains(s.accepted, field) {
		s.warn(CodeLossAccepted, path, "Machine API has no such setting, and will not honour it", "")
		return
	}
	s.block(CodeNoCounterpart, path, "Machine API has no such setting",
		fmt.Sprintf("remove it, or accept the loss by listing %s in the annotation %s", field, AcceptLossAnnotation))
}

// loseAtLaunch is lose for a setting that matters only to the launch. A Machine is handed over after its launch.
func (s *scope) loseAtLaunch(path string) {
	if s.isSet {
		s.lose(path)
	} else {
		s.warn(CodeNoEffect, path, "Machine API has no such setting; an instance that was launched with it keeps it", "")
	}
}

// field is a named value that may be set.
type field struct {
	name string
	set  bool
}

// forSet reports each field that is set.
func forSet(report func(path string), prefix string, fields ...field) {
	for _, f := range fields {
		if f.set {
			report(prefix + f.name)
		}
	}
}

// ignoredByMAPI reports a field that Machine API never reads.
func (s *scope) ignoredByMAPI(path string) { s.noEffect(path, "Machine API ignores it") }

// enum lists a field's values in both APIs, Machine API's first. The empty value stands for itself.
type enum [][2]string

// same is an enum whose values are alike in both APIs.
func same(values ...string) (e enum) {
	for _, value := range values {
		e = append(e, [2]string{value, value})
	}
	return e
}

func (e enum) toCAPI(s *scope, path, value string) string { return e.translate(s, path, value, 0) }
func (e enum) toMAPI(s *scope, path, value string) string { return e.translate(s, path, value, 1) }

func (e enum) translate(s *scope, path, value string, from int) string {
	if value == "" {
		return ""
	}
	var known []string
	for _, pair := range e {
		if pair[from] == value {
			return pair[1-from]
		}
		known = append(known, pair[from])
	}
	s.block(CodeInvalidValue, path, fmt.Sprintf("%q is not a known value", value), "use one of "+strings.Join(known, ", "))
	return ""
}

func sortedKeys[M ~map[string]string](m M) []string { return slices.Sorted(maps.Keys(m)) }

func item(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }

func entry(path, key string) string { return path + "[" + key + "]" }
