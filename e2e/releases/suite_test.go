// Package releases has the specs that span OpenShift's releases. All but the upgrade need only each release's CRDs.
package releases

import (
	"flag"
	"testing"

	f "github.com/machine-handover/machine-handover/e2e/framework"
)

var withManagers = flag.Bool("managers", false, "Also run the specs that need every release's managers, as make test-releases does.")

func TestReleases(t *testing.T) { f.RunSuite(t, "releases") }
