// Package edits shows promise 2: no edit is lost in silence.
package edits

import (
	"testing"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
)

var (
	env f.Environment
	sb  *sandbox.Sandbox
)

func TestEdits(t *testing.T) { f.RunSuite(t, "edits") }

var _ = f.ShareCluster("edits", &env, &sb)
