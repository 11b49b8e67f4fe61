// Package git follows the guide's cycle through Git, with Flux's own library and with Argo CD's calls.
package git

import (
	"testing"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
)

var (
	sb  *sandbox.Sandbox
	env f.Environment
)

func TestGit(t *testing.T) { f.RunSuite(t, "git") }

var _ = f.ShareCluster("git", &env, &sb)
