// Package lifecycle shows promise 4: a Machine under Machine API launches, drains and goes away.
package lifecycle

import (
	"testing"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
)

var (
	env f.Environment
	sb  *sandbox.Sandbox
)

func TestLifecycle(t *testing.T) { f.RunSuite(t, "lifecycle") }

var _ = f.ShareCluster("lifecycle", &env, &sb)
