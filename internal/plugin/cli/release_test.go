package cli

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestFilesAreJudgedByTheReleaseThatIsNamed(t *testing.T) {
	g := NewWithT(t)
	tainted := worker(t, "      providerSpec:", "      taints: [{key: gpu, effect: NoSchedule}]\n      providerSpec:")
	for _, verb := range []string{"check", "convert"} {
		g.Expect(run(t, tainted, verb, "-f", "-").Code).To(Equal(ExitSuccess))
		got := run(t, tainted, verb, "-f", "-", "--release", "4.22")
		g.Expect(got.Code).To(Equal(ExitFailure))
		g.Expect(got.Stdout + got.Stderr).To(ContainSubstring("cannot hold taints before OpenShift 5.0"))
	}
	g.Expect(run(t, worker(t), "convert", "-f", "-").Stdout).To(ContainSubstring("httpProtocolIpv6"))
	g.Expect(run(t, worker(t), "convert", "-f", "-", "--release", "4.21").Stdout).To(And(ContainSubstring("httpTokens"), Not(ContainSubstring("httpProtocolIpv6"))))

	g.Expect(run(t, worker(t), "check", "-f", "-", "--release", "4.19")).To(And(
		HaveField("Code", ExitSuccess), HaveField("Stdout", And(HavePrefix("The controllers cannot run on OpenShift 4.19"), HaveSuffix("1 ready.\n")))))
	report, _ := check(t, worker(t), "--release", "4.20")
	g.Expect(report.Release.Unsupported).To(ContainSubstring("4.21"))
}

func TestInstallPrintsItsManifestsWithNoCluster(t *testing.T) {
	const pinned = "localhost:5000/team/machine-handover:v1@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	for image, written := range map[string]string{pinned: pinned, "true": `"true"`} {
		got := run(t, "", "install", "--image", image, "-o", "yaml")
		NewWithT(t).Expect(strings.Count(got.Stdout, "image: "+written+"\n")).To(Equal(3), got.Stderr)
	}
}
