package takeover

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
)

// suspended, before its policy's name, points a binding at a policy that does not exist.
const suspended = "suspended."

// againstRestores refuse a Machine API object whose mirror exists, as it does in the middle of a restore. Our own
// policies on names tell a mirror from an object that acts.
var againstRestores = []string{
	"openshift-only-create-mapi-machine-if-authoritative-api-capi", "openshift-prevent-authoritative-mapi-machineset-create-when-capi-exists",
}

// blockingPolicies names those, and the ones that would deny sync and migrate their work: they exempt the account of the
// controller whose work that was.
func (s *Survey) blockingPolicies() (names []string) {
	migration, _ := s.withContainer(stockcontrollers.MigrationContainer)
	if migration == nil {
		return nil
	}
	account := cmp.Or(migration.Spec.Template.Spec.ServiceAccountName, migration.Name)
	exempts := regexp.MustCompile(regexp.QuoteMeta("system:serviceaccount:"+migration.Namespace+":"+account) + endOfName)
	for _, policy := range s.policies {
		spec, _ := json.Marshal(policy.Spec) // API types always encode.
		if slices.Contains(againstRestores, policy.Name) ||
			!isOurs(policy) && exempts.Match(spec) && slices.ContainsFunc(policy.Spec.MatchConstraints.ResourceRules, coversMachines) {
			names = append(names, policy.Name)
		}
	}
	return names
}

const endOfName = `(?:[^a-z0-9.-]|$)`

func coversMachines(rule admissionv1.NamedRuleWithOperations) bool {
	return slices.Contains(rule.Resources, "machines") || slices.Contains(rule.Resources, "machinesets")
}

func (s *Survey) suspendPolicies() (steps []Step) {
	blocking := s.blockingPolicies()
	if s.policySource != nil {
		// The container that restores the bindings from here must go on running: it also keeps the Cluster.
		edited := maps.Clone(s.policySource.Data)
		for _, name := range blocking {
			reference := regexp.MustCompile(`(policyName["']?\s*:\s*["']?)(` + regexp.QuoteMeta(name) + endOfName + `)`)
			for key, manifests := range edited {
				edited[key] = reference.ReplaceAllString(manifests, "${1}"+suspended+"${2}")
			}
		}
		steps = append(steps, data.set(s.policySource, "unbind the policies that would block our controllers", edited))
	}
	for _, binding := range s.bindings {
		if name := strings.TrimPrefix(binding.Spec.PolicyName, suspended); slices.Contains(blocking, name) {
			steps = append(steps, policyName.set(binding, "unbind from its policy", suspended+name))
		}
	}
	return steps
}

func (s *Survey) resumePolicies() (steps []Step, err error) {
	if s.policySource != nil {
		steps = make([]Step, 1)
		steps[0], err = data.restore(s.policySource)
	}
	blocking := s.blockingPolicies()
	for _, binding := range s.bindings {
		// One that OpenShift has rewritten from the ConfigMap has no record.
		if name := strings.TrimPrefix(binding.Spec.PolicyName, suspended); hasRecord(binding) || slices.Contains(blocking, name) {
			steps = append(steps, edit(binding, "restore", func(b *admissionv1.ValidatingAdmissionPolicyBinding) {
				b.Spec.PolicyName = name
				delete(b.Annotations, RecordAnnotation)
			}))
		}
	}
	return steps, err
}
