// Package upgrade has today's controllers and plugin take over from the controllers of a released commit.
package upgrade

import (
	"context"
	"flag"
	"slices"
	"strings"
	"testing"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
)

var earlier = flag.String("earlier", "", "The directory with the earlier controllers. make test-upgrade builds them.")

var (
	sb *sandbox.Sandbox
	// todays has each controller's deployed arguments.
	todays = map[string][]string{}
)

func TestUpgrade(t *testing.T) {
	if *earlier == "" {
		t.Skip("run make test-upgrade")
	}
	f.RunSuite(t, "upgrade")
}

var _ = f.ShowLogsOnFailure(&sb)

func startEarlier(ctx context.Context, release string) {
	sb = f.StartSandbox(ctx, "upgrade", sandbox.Options{Release: release, Controllers: *earlier, Prepare: func(_ *sandbox.Sandbox, p *sandbox.Process) error {
		todays[p.Name] = p.Args
		p.Args = slices.DeleteFunc(slices.Clone(p.Args), func(arg string) bool { return strings.HasPrefix(arg, "--leader-elect-") }) // The first release lacks them.
		return nil
	}})
}

// replaceControllers kills the earlier ones, and leaves today's for the caller to start.
func replaceControllers() {
	for _, p := range sb.Controllers() {
		p.Kill()
		p.Path, p.Args = sb.Binary(p.Name), todays[p.Name]
	}
}
