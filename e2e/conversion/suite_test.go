// Package conversion shows promise 5: a set means the same in both APIs, and what cannot be converted is refused.
package conversion

import (
	"testing"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
)

var (
	env f.Environment
	sb  *sandbox.Sandbox
)

func TestConversion(t *testing.T) { f.RunSuite(t, "conversion") }

var _ = f.ShareCluster("conversion", &env, &sb)
