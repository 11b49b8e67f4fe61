package mapimachine_test

import (
	"flag"
	"io"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine"
)

func TestAPeriodMustBeASecondOrMore(t *testing.T) {
	for _, argument := range []string{"--instance-resync=0s", "--instance-resync=60", "--launch-timeout=-5m"} {
		flags := flag.NewFlagSet("", flag.ContinueOnError)
		flags.SetOutput(io.Discard)
		new(mapimachine.Controllers).BindFlags(flags)
		NewWithT(t).Expect(flags.Parse([]string{argument})).To(MatchError(ContainSubstring("give a duration of 1s or more")))
	}
}
