package cli

import (
	"encoding/json"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

const healthCheck = `
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineHealthCheck
metadata: {name: workers}
spec:
  selector: {matchLabels: {machine.openshift.io/cluster-api-machine-role: worker}}
  unhealthyConditions: [{type: Ready, status: Unknown, timeout: 5m}]
  maxUnhealthy: 40%
`

func TestConvertTakesHealthChecksThereAndBack(t *testing.T) {
	g := NewWithT(t)
	there := run(t, worker(t)+healthCheck, "convert", "-f", "-", "-o", "json")
	g.Expect(there).To(And(HaveField("Code", 0), HaveField("Stderr", ContainSubstring("second remediator"))))
	var list struct{ Items []json.RawMessage }
	g.Expect(json.Unmarshal([]byte(there.Stdout), &list)).To(Succeed())
	g.Expect(list.Items).To(HaveLen(3))
	var set clusterv1.MachineSet
	var converted clusterv1.MachineHealthCheck
	g.Expect(json.Unmarshal(list.Items[1], &set)).To(Succeed())
	g.Expect(json.Unmarshal(list.Items[2], &converted)).To(Succeed())
	g.Expect(converted.Spec.ClusterName).To(Equal(set.Spec.ClusterName), "it names no cluster, so it gets its neighbour's")

	g.Expect(run(t, string(list.Items[2]), "convert", "-f", "-")).To(And(HaveField("Code", 0),
		HaveField("Stdout", And(ContainSubstring("machine.openshift.io/v1beta1"), ContainSubstring("timeout: 5m0s"), ContainSubstring("maxUnhealthy: 40%")))))
}

func TestABlockedHealthCheckIsLeftOutOfConvertAndIsNoConcernOfCheck(t *testing.T) {
	g, input := NewWithT(t), worker(t)+strings.Replace(healthCheck, "40%", "half", 1)
	g.Expect(run(t, input, "convert", "-f", "-")).To(And(HaveField("Code", 1),
		HaveField("Stderr", MatchRegexp(`(?s)machinehealthcheck/workers.*spec.maxUnhealthy`)),
		HaveField("Stdout", And(ContainSubstring("kind: MachineSet"), Not(ContainSubstring("MachineHealthCheck"))))))
	g.Expect(run(t, healthCheck, "convert", "-f", "-")).To(And(HaveField("Code", 1), HaveField("Stderr", ContainSubstring("--cluster-name"))))

	report, code := check(t, input)
	g.Expect(code).To(BeZero())
	g.Expect(report.Skipped).To(Equal(map[string]int{"MachineHealthCheck": 1}))
}

func TestCheckShowsOnlyTheDifferencesThatApply(t *testing.T) {
	g := NewWithT(t)
	report, _ := check(t, worker(t))
	g.Expect(report.Differences).To(HaveExactElements(HaveField("Code", "NodeMetadata"), HaveField("Code", "TemplateReachesMembers"), HaveField("Code", "InstanceTags")))

	const infrastructure = `
---
{apiVersion: config.openshift.io/v1, kind: Infrastructure, metadata: {name: cluster},
 status: {platformStatus: {type: AWS, aws: {resourceTags: [{key: team, value: red}]}}}}`
	spot := worker(t, "          instanceType:", "          spotMarketOptions: {}\n          instanceType:") + infrastructure
	report, _ = check(t, spot)
	g.Expect(report.Differences).To(ContainElements(HaveField("Code", "SpotLabel"), HaveField("Code", "ClusterTagsOnVolumes")))
	g.Expect(report.Differences).To(HaveEach(HaveField("AppliesTo", ConsistOf(report.Results[0].Name))))
	g.Expect(run(t, spot, "check", "-f", "-").Stdout).To(ContainSubstring("SpotLabel for " + report.Results[0].Name))
}

func TestCheckNamesASpotSetWithAnOnDemandMember(t *testing.T) {
	const inSet = "{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: worker-a, controller: true}"
	toSpot := []string{"          instanceType:", "          spotMarketOptions: {}\n          instanceType:"}
	named := ContainElement(HaveField("Code", "OnDemandInSpotSet"))
	g := NewWithT(t)

	report, _ := check(t, worker(t, toSpot...)+machine(t, "worker-a-1", inSet))
	g.Expect(report.Differences).To(named)
	report, _ = check(t, worker(t, toSpot...)+machine(t, "worker-a-1", inSet, toSpot...))
	g.Expect(report.Differences).NotTo(named)
	report, _ = check(t, worker(t)+machine(t, "worker-a-1", inSet))
	g.Expect(report.Differences).NotTo(named)
}
