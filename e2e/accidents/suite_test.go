// Package accidents shows the rest of promise 1: no restore, old manifest or stray deletion costs an instance.
package accidents

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
)

var (
	env f.Environment
	sb  *sandbox.Sandbox
)

func TestAccidents(t *testing.T) { f.RunSuite(t, "accidents") }

var _ = f.ShareCluster("accidents", &env, &sb, func(ctx context.Context) { f.Impatient(ctx, sb) })

var _ = f.SideBySide(&env, "Side by side:", func(c *f.Cases) {
	c.Describe("Restoring", restoreCases)
	c.Describe("Applying", manifestCases)
	c.Describe("Deleting", deletionCases)
})

func deniedFor(pattern string) OmegaMatcher {
	return MatchError(MatchRegexp("denied request: .*" + pattern))
}

func oc(t *f.T) f.Shell { return f.Shell{Kubeconfig: sb.Kubeconfig, Quiet: true}.Within(t) }

// retire hands the set over with its members, or the Machine, and leaves only Cluster API's objects.
func retire(t *f.T, p f.Pair) {
	name := p.On(f.MAPI).GetName()
	oc(t).Handover(0, "migrate", name, "--to", "ClusterAPI", "--yes")
	oc(t).Handover(0, "retire", name, "--yes")
	t.Eventually(t.Own).WithArguments(&mapiv1.MachineSetList{}, &mapiv1.MachineList{}).Should(BeEmpty())
}
