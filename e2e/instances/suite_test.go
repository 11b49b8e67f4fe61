// Package instances shows promise 1: the two APIs never act at once, and no handover, mirror or restore launches or
// terminates an instance.
package instances

import (
	"testing"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
)

var (
	env f.Environment
	sb  *sandbox.Sandbox
)

func TestInstances(t *testing.T) { f.RunSuite(t, "instances") }

var _ = f.ShareCluster("instances", &env, &sb)

// These share one pool of workers, so that the minute for which an idle fleet is watched is not wasted.
var _ = f.SideBySide(&env, "Side by side:", func(c *f.Cases) {
	c.Describe("Mirroring", mirroringCases)
	c.Describe("A handover", handoverCases)
	c.Describe("Deleting", deletionCases)
	c.Describe("Membership:", membershipCases)
})
