package convert

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

const (
	remediationStrategyAnnotation = mapiPrefix + "remediation-strategy"

	// Cluster API's limits for a health check.
	maxNodeConditions, shortestStartup = 100, 30
	defaultStartup                     = 10 * time.Minute
)

// HealthCheckToCAPI converts a Machine API MachineHealthCheck. The two do not share a limit, and Cluster API's sees
// no Machine that Machine API leads: it is for sets whose mirrors have been retired.
func (c *Converter) HealthCheckToCAPI(from *mapiv1.MachineHealthCheck) (*clusterv1.MachineHealthCheck, Findings) {
	s := &scope{Converter: c, name: from.Name}
	into := &clusterv1.MachineHealthCheck{
		TypeMeta:   metav1.TypeMeta{APIVersion: clusterv1.GroupVersion.String(), Kind: "MachineHealthCheck"},
		ObjectMeta: s.healthMetadata(from, c.cluster.CAPINamespace),
		Spec:       clusterv1.MachineHealthCheckSpec{ClusterName: c.cluster.Name, Selector: s.healthSelectorToCAPI(&from.Spec.Selector)},
	}
	metav1.SetMetaDataLabel(&into.ObjectMeta, clusterv1.ClusterNameLabel, c.cluster.Name)

	checks := &into.Spec.Checks
	for i, condition := range from.Spec.UnhealthyConditions {
		checks.UnhealthyNodeConditions = append(checks.UnhealthyNodeConditions, clusterv1.UnhealthyNodeCondition{
			Type: condition.Type, Status: condition.Status, TimeoutSeconds: s.seconds(item("spec.unhealthyConditions", i)+".timeout", condition.Timeout.Duration),
		})
	}
	if len(checks.UnhealthyNodeConditions) > maxNodeConditions {
		s.block(CodeInvalidValue, "spec.unhealthyConditions", fmt.Sprintf("Cluster API takes at most %d", maxNodeConditions), "remove some")
	}
	checks.NodeStartupTimeoutSeconds = s.seconds("spec.nodeStartupTimeout", ptr.Deref(from.Spec.NodeStartupTimeout, metav1.Duration{Duration: defaultStartup}).Duration)
	if seconds := *checks.NodeStartupTimeoutSeconds; seconds > 0 && seconds < shortestStartup {
		s.warn(CodeRepairDiffers, "spec.nodeStartupTimeout", fmt.Sprintf("Cluster API waits at least %d s for a Node", shortestStartup), "raise it")
		*checks.NodeStartupTimeoutSeconds = shortestStartup
	}
	into.Spec.Remediation.TriggerIf.UnhealthyLessThanOrEqualTo = s.limitToCAPI(from.Spec.MaxUnhealthy)

	const external = "leave its sets to Machine API, or write a check for them by hand"
	if from.Spec.RemediationTemplate != nil {
		s.block(CodeNoCounterpart, "spec.remediationTemplate", "a remediator that was written for Machine API may not know Cluster API's Machines", external)
	}
	if from.Annotations[remediationStrategyAnnotation] == "external-baremetal" {
		s.block(CodeNoCounterpart, entry("metadata.annotations", remediationStrategyAnnotation), "Cluster API would delete the Machine, not hand it to a remediator", external)
	}
	return into, s.findings
}

// HealthCheckToMAPI converts a Cluster API MachineHealthCheck.
func (c *Converter) HealthCheckToMAPI(from *clusterv1.MachineHealthCheck) (*mapiv1.MachineHealthCheck, Findings) {
	s := &scope{Converter: c, name: from.Name, accepted: keys.AcceptedLosses(from.Annotations)}
	s.checkClusterName("spec.clusterName", from.Spec.ClusterName)
	checks := &from.Spec.Checks
	into := &mapiv1.MachineHealthCheck{
		TypeMeta:   metav1.TypeMeta{APIVersion: mapiv1.GroupVersion.String(), Kind: "MachineHealthCheck"},
		ObjectMeta: s.healthMetadata(from, c.cluster.MAPINamespace),
		Spec: mapiv1.MachineHealthCheckSpec{
			Selector:           s.healthSelectorToMAPI(&from.Spec.Selector),
			MaxUnhealthy:       s.limitToMAPI(from.Spec.Remediation.TriggerIf),
			NodeStartupTimeout: new(duration(ptr.Deref(checks.NodeStartupTimeoutSeconds, int32(defaultStartup.Seconds())))),
		},
	}
	for _, condition := range checks.UnhealthyNodeConditions {
		into.Spec.UnhealthyConditions = append(into.Spec.UnhealthyConditions, mapiv1.UnhealthyCondition{
			Type: condition.Type, Status: condition.Status, Timeout: duration(ptr.Deref(condition.TimeoutSeconds, 0)),
		})
	}
	if len(checks.UnhealthyNodeConditions) == 0 {
		s.block(CodeMissingField, "spec.checks.unhealthyNodeConditions", "Machine API needs at least one", "add one, such as Ready being Unknown for 300 s")
	}
	forSet(s.lose, "spec.",
		field{"checks.unhealthyMachineConditions", len(checks.UnhealthyMachineConditions) > 0},
		field{"remediation.templateRef", from.Spec.Remediation.TemplateRef.IsDefined()})
	return into, s.findings
}

// healthMetadata leaves out a pause, like every local annotation, but says so.
func (s *scope) healthMetadata(from metav1.Object, namespace string) metav1.ObjectMeta {
	if lo.HasKey(from.GetAnnotations(), clusterv1.PausedAnnotation) {
		s.warn(CodeRepairDiffers, entry("metadata.annotations", clusterv1.PausedAnnotation), "this check is paused, and the result is not", "pause that one too")
	}
	m := readMetadata(from)
	return metadata{s.setLabels(m.Labels), s.withoutCAPIKeys("metadata.annotations", m.Annotations)}.objectMeta(namespace, s.name, "")
}

func (s *scope) healthSelectorToCAPI(from *metav1.LabelSelector) metav1.LabelSelector {
	for _, key := range s.selectorKeys(from) {
		if isCAPIKey(key) || slices.Contains(instanceLabels, key) {
			s.block(CodeSelectorMismatch, "spec.selector", "it uses "+key+", which Machines have in only one of the APIs", "select by "+setLabel)
		}
	}
	selector := from.DeepCopy()
	metav1.AddLabelToSelector(selector, clusterv1.ClusterNameLabel, s.cluster.Name) // An empty one is not allowed.
	return *selector
}

func (s *scope) healthSelectorToMAPI(from *metav1.LabelSelector) metav1.LabelSelector {
	selector := from.DeepCopy()
	delete(selector.MatchLabels, clusterv1.ClusterNameLabel)
	rename(selector.MatchLabels, clusterv1.MachineSetNameLabel, setLabel)
	selector.MatchLabels = unlessEmpty(selector.MatchLabels)
	for i, expression := range selector.MatchExpressions {
		if expression.Key == clusterv1.MachineSetNameLabel {
			selector.MatchExpressions[i].Key = setLabel
		}
	}
	for _, key := range s.selectorKeys(selector) {
		if isCAPIKey(key) {
			s.block(CodeSelectorMismatch, "spec.selector", "it uses "+key+", which Machines have in only one of the APIs", "select by "+clusterv1.MachineSetNameLabel)
		}
	}
	return *selector
}

func (s *scope) selectorKeys(from *metav1.LabelSelector) []string {
	selector, err := metav1.LabelSelectorAsSelector(from)
	if err != nil {
		s.block(CodeSelectorMismatch, "spec.selector", "it is invalid: "+err.Error(), "correct it")
		return nil
	}
	requirements, _ := selector.Requirements()
	return lo.Map(requirements, func(r labels.Requirement, _ int) string { return r.Key() })
}

// limitToCAPI reads the limit as Machine API does: digits in a string are a count, and a negative count is 0.
func (s *scope) limitToCAPI(from *intstr.IntOrString) *intstr.IntOrString {
	if from == nil {
		return new(intstr.FromString("100%"))
	}
	digits, isShare := strings.CutSuffix(from.String(), "%")
	number, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		s.block(CodeInvalidValue, "spec.maxUnhealthy", fmt.Sprintf("%q is neither a count nor a percentage", from), "write one, such as 2 or 40%")
		return nil
	}
	if number = max(number, 0); isShare {
		return new(intstr.FromString(fmt.Sprintf("%d%%", number)))
	}
	return new(intstr.FromInt32(int32(number)))
}

var rangeFromZero = regexp.MustCompile(`^\[0+-(\d+)\]$`)

func (s *scope) limitToMAPI(from clusterv1.MachineHealthCheckRemediationTriggerIf) *intstr.IntOrString {
	if match := rangeFromZero.FindStringSubmatch(from.UnhealthyInRange); match != nil {
		return new(intstr.Parse(match[1]))
	}
	if from.UnhealthyInRange != "" {
		s.block(CodeNoCounterpart, "spec.remediation.triggerIf.unhealthyInRange", "Machine API has only an upper limit", "start the range at 0")
	}
	return new(ptr.Deref(from.UnhealthyLessThanOrEqualTo, intstr.FromString("100%")))
}

// seconds rounds up, so that no Machine is replaced sooner than it would have been.
func (s *scope) seconds(path string, d time.Duration) *int32 {
	seconds := math.Ceil(d.Seconds())
	if seconds < 0 || seconds > math.MaxInt32 {
		s.block(CodeInvalidValue, path, fmt.Sprintf("Cluster API cannot hold %s", d), "use a time between 0 and 68 years")
		seconds = 0
	}
	return new(int32(seconds))
}

func duration(seconds int32) metav1.Duration {
	return metav1.Duration{Duration: time.Duration(seconds) * time.Second}
}
