package lifecycle_test

import (
	"flag"
	"io"
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/machine-handover/machine-handover/internal/lifecycle"
)

func TestTheProgramImportsNeitherClusterAPINorConversion(t *testing.T) {
	g := NewWithT(t)
	out, err := exec.Command("go", "list", "-deps", "../../cmd/mapi-machine").Output()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(strings.Fields(string(out))).To(And(
		ContainElement(HaveSuffix("internal/lifecycle")),
		Not(ContainElement(HavePrefix("sigs.k8s.io/cluster-api"))),
		Not(ContainElement(ContainSubstring("machine-handover/pkg/convert")))))
}

func TestAPeriodMustBeASecondOrMore(t *testing.T) {
	for _, argument := range []string{"--instance-resync=0s", "--instance-resync=60", "--launch-timeout=-5m"} {
		flags := flag.NewFlagSet("", flag.ContinueOnError)
		flags.SetOutput(io.Discard)
		new(lifecycle.Controllers).BindFlags(flags)
		NewWithT(t).Expect(flags.Parse([]string{argument})).To(MatchError(ContainSubstring("give a duration of 1s or more")))
	}
}
