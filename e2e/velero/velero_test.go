// Package velero follows docs/backup.md with the real Velero.
package velero

import (
	"context"
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/sandbox"
)

var (
	env f.Environment
	sb  *sandbox.Sandbox
)

func TestVelero(t *testing.T) { f.RunSuite(t, "velero") }

var _ = f.ShareCluster("velero", &env, &sb, func(ctx context.Context) { Expect(sb.StartVelero(ctx)).To(Succeed()) })

// run creates a Backup or a Restore, and waits for it to end in that phase.
func run(kind, name, spec, ending string) {
	GinkgoHelper()
	oc := f.Shell{Kubeconfig: sb.Kubeconfig, Quiet: true}
	oc.Feeding(fmt.Sprintf("kind: %s\napiVersion: velero.io/v1\nmetadata: {namespace: %s, name: %s}\nspec: {%s}", kind, sandbox.VeleroNamespace, name, spec)).
		Run(0, "create", "-f", "-")
	phase := func() string {
		return oc.Run(0, "get", "-n", sandbox.VeleroNamespace, kind+".velero.io", name, "-o", "jsonpath={.status.phase}").Stdout
	}
	Eventually(phase).Should(MatchRegexp("^Completed$|Failed"))
	Expect(phase()).To(MatchRegexp("^(" + ending + ")$"))
}

const everything = `includedNamespaces: [openshift-machine-api, openshift-cluster-api], includedResources: [
  machines.machine.openshift.io, machinesets.machine.openshift.io, machines.cluster.x-k8s.io, machinesets.cluster.x-k8s.io,
  awsmachines.infrastructure.cluster.x-k8s.io, awsmachinetemplates.infrastructure.cluster.x-k8s.io, secrets]`

// leaders says which API has each of the test's sets and Machines, once all are in step.
func leaders(t *f.T) (sides map[string]f.Side) {
	t.Until(func(g Gomega) {
		sides = map[string]f.Side{}
		g.Expect(t.Fleet()).NotTo(ContainElement(Satisfy(func(obj client.Object) bool { return role.Held(obj) })))
		for _, obj := range t.Own(&mapiv1.MachineSetList{}, &mapiv1.MachineList{}) {
			g.Expect(mapi.Condition(obj, mapi.SynchronizedCondition)).To(HaveField("Status", corev1.ConditionTrue), obj.GetName())
			sides[obj.GetName()] = mapi.StateOf(obj).Authority
		}
	})
	return sides
}

var _ = DescribeTable("Velero restores a mixed fleet, and EC2 sees nothing,", func(policy string) {
	t := f.New(env)
	t.Create(t.Worker("-alone", f.MAPI))
	t.StartMixedFleet()
	t.AwaitQuiet()
	before := leaders(t)
	Expect(before).To(HaveLen(7))
	run("Backup", t.Name, everything, "Completed")
	restore := func(suffix, ending string) {
		run("Restore", t.Name+suffix, fmt.Sprintf("backupName: %s, existingResourcePolicy: %s", t.Name, policy), ending)
		t.AwaitQuiet()
	}

	By("over nothing")
	t.Lose(sb)
	restore("-lost", "Completed")
	Eventually(func() map[string]f.Side { return leaders(t) }).Should(Equal(before))
	t.ExpectEC2(5, 0)

	By("over the same fleet, after each set has changed sides")
	for name, side := range map[string]f.Side{t.Name + "-m": f.CAPI, t.Name + "-c": f.MAPI} {
		t.HandOver(side, t.Set(name))
		before[name] = side
	}
	restore("-moved", "Completed|PartiallyFailed") // What is older than a handover is denied.
	Expect(leaders(t)).To(Equal(before))
	t.ExpectEC2(5, 0)
}, Entry("skipping what exists", "none"), Entry("updating what exists", "update"))
