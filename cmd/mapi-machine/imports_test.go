package main

import (
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestTheProgramImportsNeitherClusterAPINorConversion(t *testing.T) {
	g := NewWithT(t)
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(strings.Fields(string(out))).To(And(
		ContainElement(HaveSuffix("internal/controllers/mapimachine")),
		Not(ContainElement(HavePrefix("sigs.k8s.io/cluster-api"))),
		Not(ContainElement(ContainSubstring("machine-handover/pkg/convert")))))
}
