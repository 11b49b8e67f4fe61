package convert

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

func healthCheck(change func(*mapiv1.MachineHealthCheck)) *mapiv1.MachineHealthCheck {
	check := &mapiv1.MachineHealthCheck{
		TypeMeta:   metav1.TypeMeta{APIVersion: mapiv1.GroupVersion.String(), Kind: "MachineHealthCheck"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "mapi", Name: "workers", Labels: map[string]string{"team": "red"}},
		Spec: mapiv1.MachineHealthCheckSpec{
			Selector:            metav1.LabelSelector{MatchLabels: map[string]string{roleLabel: "worker"}},
			UnhealthyConditions: []mapiv1.UnhealthyCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Timeout: duration(300)}},
			MaxUnhealthy:        new(intstr.FromString("40%")),
			NodeStartupTimeout:  new(duration(0)),
		},
	}
	change(check)
	return check
}

var checkConverter = New(Cluster{Name: "prod", MAPINamespace: "mapi", CAPINamespace: "capi"}, AWS{})

func TestAHealthCheckGoesThereAndBack(t *testing.T) {
	g, from := NewWithT(t), healthCheck(func(*mapiv1.MachineHealthCheck) {})
	there, findings := checkConverter.HealthCheckToCAPI(from)
	g.Expect(findings).To(BeEmpty())
	g.Expect(there.Namespace).To(Equal("capi"))
	g.Expect(there.Spec).To(Equal(clusterv1.MachineHealthCheckSpec{
		ClusterName: "prod",
		Selector:    metav1.LabelSelector{MatchLabels: map[string]string{roleLabel: "worker", clusterv1.ClusterNameLabel: "prod"}},
		Checks: clusterv1.MachineHealthCheckChecks{
			NodeStartupTimeoutSeconds: new(int32(0)),
			UnhealthyNodeConditions:   []clusterv1.UnhealthyNodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, TimeoutSeconds: new(int32(300))}},
		},
		Remediation: clusterv1.MachineHealthCheckRemediation{
			TriggerIf: clusterv1.MachineHealthCheckRemediationTriggerIf{UnhealthyLessThanOrEqualTo: new(intstr.FromString("40%"))},
		},
	}))
	back, findings := checkConverter.HealthCheckToMAPI(there)
	g.Expect(findings).To(BeEmpty())
	g.Expect(back).To(Equal(from))
}

func TestAHealthCheckIsReadAsMachineAPIReadsIt(t *testing.T) {
	g := NewWithT(t)
	for given, want := range map[intstr.IntOrString]intstr.IntOrString{
		intstr.FromString("3"): intstr.FromInt(3), intstr.FromInt(-1): intstr.FromInt(0), intstr.FromString("100%"): intstr.FromString("100%"),
	} {
		there, _ := checkConverter.HealthCheckToCAPI(healthCheck(func(c *mapiv1.MachineHealthCheck) { c.Spec.MaxUnhealthy = &given }))
		g.Expect(there.Spec.Remediation.TriggerIf.UnhealthyLessThanOrEqualTo).To(HaveValue(Equal(want)))
	}
	there, findings := checkConverter.HealthCheckToCAPI(healthCheck(func(c *mapiv1.MachineHealthCheck) {
		c.Spec.Selector, c.Spec.NodeStartupTimeout = metav1.LabelSelector{}, nil
		c.Spec.UnhealthyConditions[0].Timeout.Duration = 1100 * time.Millisecond
	}))
	g.Expect(findings).To(BeEmpty())
	g.Expect(there.Spec.Selector.MatchLabels).To(Equal(map[string]string{clusterv1.ClusterNameLabel: "prod"}))
	g.Expect(there.Spec.Checks.NodeStartupTimeoutSeconds).To(HaveValue(BeEquivalentTo(600)))
	g.Expect(there.Spec.Checks.UnhealthyNodeConditions[0].TimeoutSeconds).To(HaveValue(BeEquivalentTo(2)))
}

func TestWhatAHealthCheckCannotTakeToClusterAPI(t *testing.T) {
	for want, change := range map[string]func(*mapiv1.MachineHealthCheck){
		"Blocker spec.selector":     func(c *mapiv1.MachineHealthCheck) { c.Spec.Selector.MatchLabels[zoneLabel] = "eu-west-1a" },
		"Blocker spec.maxUnhealthy": func(c *mapiv1.MachineHealthCheck) { c.Spec.MaxUnhealthy = new(intstr.FromString("half")) },
		"Blocker spec.remediationTemplate": func(c *mapiv1.MachineHealthCheck) {
			c.Spec.RemediationTemplate = &corev1.ObjectReference{Name: "reboot"}
		},
		"Blocker spec.nodeStartupTimeout": func(c *mapiv1.MachineHealthCheck) { c.Spec.NodeStartupTimeout = new(duration(-5)) },
		"Warning spec.nodeStartupTimeout": func(c *mapiv1.MachineHealthCheck) { c.Spec.NodeStartupTimeout = new(duration(10)) },
		"Blocker metadata.annotations[" + remediationStrategyAnnotation + "]": func(c *mapiv1.MachineHealthCheck) {
			c.Annotations = map[string]string{remediationStrategyAnnotation: "external-baremetal"}
		},
		"Warning metadata.annotations[" + clusterv1.PausedAnnotation + "]": func(c *mapiv1.MachineHealthCheck) {
			c.Annotations = map[string]string{clusterv1.PausedAnnotation: ""}
		},
	} {
		there, findings := checkConverter.HealthCheckToCAPI(healthCheck(change))
		NewWithT(t).Expect(severitiesAndPaths(findings)).To(ConsistOf(want))
		NewWithT(t).Expect(there.Annotations).NotTo(HaveKey(clusterv1.PausedAnnotation))
	}
}

func TestWhatAHealthCheckCannotTakeToMachineAPI(t *testing.T) {
	convert := func(change func(*clusterv1.MachineHealthCheckSpec)) (*mapiv1.MachineHealthCheck, Findings) {
		check, _ := checkConverter.HealthCheckToCAPI(healthCheck(func(*mapiv1.MachineHealthCheck) {}))
		change(&check.Spec)
		return checkConverter.HealthCheckToMAPI(check)
	}
	g := NewWithT(t)
	for path, change := range map[string]func(*clusterv1.MachineHealthCheckSpec){
		"clusterName": func(s *clusterv1.MachineHealthCheckSpec) { s.ClusterName = "other" },
		"selector": func(s *clusterv1.MachineHealthCheckSpec) {
			s.Selector.MatchLabels[clusterv1.MachineDeploymentNameLabel] = "a"
		},
		"checks.unhealthyNodeConditions":         func(s *clusterv1.MachineHealthCheckSpec) { s.Checks.UnhealthyNodeConditions = nil },
		"remediation.templateRef":                func(s *clusterv1.MachineHealthCheckSpec) { s.Remediation.TemplateRef.Name = "reboot" },
		"remediation.triggerIf.unhealthyInRange": func(s *clusterv1.MachineHealthCheckSpec) { s.Remediation.TriggerIf.UnhealthyInRange = "[2-5]" },
		"checks.unhealthyMachineConditions": func(s *clusterv1.MachineHealthCheckSpec) {
			s.Checks.UnhealthyMachineConditions = []clusterv1.UnhealthyMachineCondition{{Type: "Patched"}}
		},
	} {
		_, findings := convert(change)
		g.Expect(severitiesAndPaths(findings)).To(ConsistOf("Blocker spec." + path))
	}

	back, findings := convert(func(s *clusterv1.MachineHealthCheckSpec) {
		s.Remediation.TriggerIf.UnhealthyInRange, s.Selector.MatchLabels = "[0-5]", map[string]string{clusterv1.MachineSetNameLabel: "web"}
	})
	g.Expect(findings).To(BeEmpty())
	g.Expect(back.Spec.MaxUnhealthy).To(HaveValue(Equal(intstr.FromInt(5))))
	g.Expect(back.Spec.Selector.MatchLabels).To(Equal(map[string]string{setLabel: "web"}))
}

func severitiesAndPaths(findings Findings) []string {
	return lo.Map(findings, func(f Finding, _ int) string { return string(f.Severity) + " " + f.Path })
}
