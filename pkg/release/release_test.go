package release_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/machine-handover/machine-handover/pkg/release"
)

func TestOf(t *testing.T) {
	g := NewWithT(t)
	of := func(version string) release.Limits {
		limits, err := release.Of(version)
		g.Expect(err).NotTo(HaveOccurred())
		return limits
	}
	for _, newest := range []string{release.Newest, "5.0.0-rc.1", "4.23", "4.23.2", "5.1"} {
		g.Expect(of(newest)).To(BeZero(), newest)
	}
	for _, spelling := range []string{"v4.21", "4.21.17", "4.21.0-0.nightly-2026-01-01-000000"} {
		g.Expect(of(spelling)).To(Equal(of("4.21")), spelling)
	}
	g.Expect(of("4.22").Without(release.SynchronizedAPI, release.ManyAddresses)).To(Equal(of("4.21")))
	g.Expect(of("4.22").Lacks(release.Taints)).To(BeTrue())

	g.Expect(of(release.Oldest).Unsupported()).To(Succeed())
	for _, old := range []string{"4.20", "4.19.3", "4.9"} {
		g.Expect(of(old).Unsupported()).To(MatchError(ContainSubstring("v1beta2, which OpenShift serves from 4.21 on")), old)
	}
	for _, nonsense := range []string{"", "4", "latest", "1.34"} {
		g.Expect(release.Of(nonsense)).Error().To(MatchError(ContainSubstring("is not an OpenShift version")), nonsense)
	}
}
