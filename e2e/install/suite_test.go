// Package install tests install, uninstall and doctor on the release that RELEASE names, beside Machine API's real
// operator and stand-ins for the others, which all restore what is changed.
package install

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/openshift"
)

const (
	image = "registry.example.com/machine-handover:v1"
	ours  = "app.kubernetes.io/part-of=machine-handover"
)

var (
	sb  *sandbox.Sandbox
	env f.Environment
	oc  f.Shell
	// original is stockState before anything was installed.
	original string

	stockLeases = stockcontrollers.Leases(sandbox.MAPINamespace, sandbox.CAPINamespace)
)

func TestInstall(t *testing.T) { f.RunSuite(t, "install") }

var _ = BeforeSuite(func(ctx SpecContext) {
	sb = f.StartSandbox(ctx, "install", sandbox.Options{Stock: true})
	env, oc.Kubeconfig = f.InSandbox(sb), sb.Kubeconfig
	oc.Run(0, "patch", "clusterversion/version", "--type=merge", "-p",
		`{"spec":{"overrides":[{"group":"apps","kind":"Deployment","namespace":"elsewhere","name":"other","unmanaged":true}]}}`)
	original = stockState()
})

var _ = f.ShowLogsOnFailure(&sb)

func install(args ...string) string {
	GinkgoHelper()
	return oc.Handover(0, append([]string{"install", "--image", image, "--yes"}, args...)...)
}

// stockState is all that a takeover could touch, and would show whatever it left behind.
func stockState() string {
	GinkgoHelper()
	const kinds = "clusterversions,deployments,configmaps,validatingadmissionpolicies,validatingadmissionpolicybindings," +
		"mutatingadmissionpolicies,mutatingadmissionpolicybindings,serviceaccounts,services,networkpolicies,roles,rolebindings,clusterroles,clusterrolebindings,servicemonitors,prometheusrules"
	listed := oc
	listed.Quiet = true
	text := listed.Run(0, "get", kinds, "--all-namespaces", "-o", `jsonpath={range .items[*]}{.kind} {.metadata.namespace}/{.metadata.name} {.metadata.uid} `+
		`{.metadata.labels} {.metadata.annotations} {.spec} {.data}{"\n"}{end}`).Stdout
	// The revision counts rollouts. The history is meant to stay, and so is what drains need.
	return regexp.MustCompile(`"deployment.kubernetes.io/revision":"\d+"|ConfigMap \S+/machine-handover-history .*\n|.*/machine-handover-(drain|anchor) .*\n`).ReplaceAllString(text, "")
}

// expectGivenBack also waits for stock's controllers to lead again.
func expectGivenBack(ctx context.Context) {
	GinkgoHelper()
	Eventually(func() bool { return openshift.Complete(ctx, sb.Client, sb.Release) }).Should(BeTrue())
	Eventually(stockState).Should(BeComparableTo(original))
	Eventually(holders).WithContext(ctx).Should(HaveEach(Not(BeElementOf("", stockcontrollers.Holder))))
	Expect(running()).To(BeEmpty())
	Expect(oc.Run(0, "get", "leases", "--field-selector", "metadata.name!=machine-api-operator", "-o", "name").Stdout).NotTo(MatchRegexp(`/machine`))
}

// giveBackAfterwards leaves stock in charge for the next spec, whatever becomes of this one.
func giveBackAfterwards() {
	DeferCleanup(func(ctx SpecContext) {
		oc.Handover(0, "uninstall", "--yes", "--even-if-busy")
		expectGivenBack(ctx)
	})
}

func holders(ctx context.Context) (all []string) {
	for _, key := range stockLeases {
		lease := &coordinationv1.Lease{}
		Expect(client.IgnoreNotFound(sb.Client.Get(ctx, key, lease))).To(Succeed())
		all = append(all, ptr.Deref(lease.Spec.HolderIdentity, ""))
	}
	return all
}

// running returns the processes of our pods.
func running() []*sandbox.Process {
	return slices.DeleteFunc(sb.Processes(), func(p *sandbox.Process) bool {
		return !p.Running() || !slices.ContainsFunc(sb.Controllers(), func(c *sandbox.Process) bool { return strings.HasPrefix(p.Name, c.Name+"-") })
	})
}

// handOverEachWay moves a set and its member there and back, with edits that stock's policies would keep sync from copying.
func handOverEachWay(t *f.T, set f.Set) {
	GinkgoHelper()
	for i, side := range []f.Side{f.CAPI, f.MAPI} {
		oc.Handover(0, "migrate", set.Name, "--to", string(side), "--yes")
		for _, p := range set.Whole() {
			key := fmt.Sprint("machine.openshift.io/edit-", i)
			t.Patch(p.On(side), `{"metadata":{"annotations":{%q:"yes"}}}`, key)
			t.Until(func(g Gomega) { g.Expect(p.On(mapi.Other(side)).GetAnnotations()).To(HaveKey(key)) })
		}
		t.AwaitSettled(side, set.Whole()...)
	}
	Expect(t.EC2()).To(Equal(f.Tally{Launched: 1}))
	Expect(t.Warnings()).NotTo(ContainElement(Or(HavePrefix("Edit"), HavePrefix("SynchronizationError"))))
}
