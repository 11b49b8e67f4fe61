package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/pkg/release"
)

// Releases are those that the sandbox can run, oldest first.
var Releases = []string{"4.21", "4.22", "5.0"}

// TooOld is a release without Cluster API v1beta2. It suits APIServerOnly alone, and has 4.21's CRDs less that version.
const TooOld = "4.20"

// ChosenRelease returns the release that the variable RELEASE names, as make passes it on, or else the newest.
func ChosenRelease() string { return cmp.Or(os.Getenv("RELEASE"), release.Newest) }

// Limits returns what the sandbox's release cannot store.
func (s *Sandbox) Limits() release.Limits {
	limits, _ := release.Of(s.Release) // Start has checked it.
	return limits
}

// since reports whether the sandbox runs that release or a later one.
func (s *Sandbox) since(name string) bool {
	return slices.Index(Releases, s.Release) >= slices.Index(Releases, name)
}

// releaseFile returns a path among what hack/tools.sh provides for the release: its managers, and its modules' sources.
func (s *Sandbox) releaseFile(path string) string {
	if s.Release == TooOld {
		return s.Tool(filepath.Join("openshift-"+Releases[0], path))
	}
	return s.Tool(filepath.Join("openshift-"+s.Release, path))
}

func (s *Sandbox) choose(name string) error {
	if !slices.Contains(Releases, name) && (name != TooOld || !s.options.APIServerOnly) {
		return fmt.Errorf("the sandbox has no OpenShift %q: choose RELEASE from %v", name, Releases)
	}
	s.Release = name
	needed := "capa-manager"
	if s.options.APIServerOnly || s.options.WithoutCAPI {
		needed = "api"
	}
	if _, err := os.Stat(s.releaseFile(needed)); err != nil {
		return fmt.Errorf("the sandbox's programs are missing, run make tools RELEASE=%s: %w", name, err)
	}
	return nil
}

// UpgradeCRDs is the first half of an upgrade to that release. Everything goes on running.
func (s *Sandbox) UpgradeCRDs(ctx context.Context, to string) error {
	if err := s.choose(to); err != nil {
		return err
	}
	return s.installCRDs(ctx)
}

// UpgradeManagers is the second half: CAPI and CAPA are replaced, with their rights and policies. That ends a Freeze.
func (s *Sandbox) UpgradeManagers(ctx context.Context) error {
	if err := errors.Join(s.installStockPolicies(ctx), s.grantNodeRights(ctx)); err != nil {
		return err
	}
	for _, p := range []*Process{s.CAPI, s.CAPA} {
		p.Kill()
		p.Thaw()
		if err := s.configureManager(p); err != nil {
			return err
		}
		if err := p.Start(ctx); err != nil {
			return err
		}
	}
	return s.recordVersion(ctx)
}

// recordVersion says what the cluster-version operator would.
func (s *Sandbox) recordVersion(ctx context.Context) error {
	version, now := &configv1.ClusterVersion{ObjectMeta: metav1.ObjectMeta{Name: "version"}}, metav1.Now()
	return s.setStatus(ctx, version, func() {
		version.Status.Desired.Version = s.Release + ".0"
		version.Status.History = slices.Insert(version.Status.History, 0, configv1.UpdateHistory{
			State: configv1.CompletedUpdate, Version: version.Status.Desired.Version, StartedTime: now, CompletionTime: &now,
		})
	})
}
