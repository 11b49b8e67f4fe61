// Package ending shows promise 3: a handover always ends, with one API in charge.
package ending

import (
	"testing"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
)

var (
	env f.Environment
	sb  *sandbox.Sandbox
)

func TestEnding(t *testing.T) { f.RunSuite(t, "ending") }

var _ = f.ShareCluster("ending", &env, &sb)
