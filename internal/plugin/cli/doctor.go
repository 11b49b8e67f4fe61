package cli

import (
	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/plugin/doctor"
)

func newDoctor(env *environment) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say whether the cluster can be taken over, and whether all is well after that",
		Long: `Say whether this cluster can be taken over, how far a takeover has come, whether OpenShift has put
something back, and whether our controllers, CAPI and CAPA are running and acting. Each problem
comes with its way out.

It only reads, and works before the feature gate is on. It exits with 1 if there is a problem.`,
		Example: `  # Before turning on the feature gate, and whenever something seems stuck
  oc handover doctor`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := env.requireUsualNamespaces(); err != nil {
				return err
			}
			f, err := env.open(cmd.Context(), true)
			if err != nil {
				return err
			}
			report, err := doctor.Examine(cmd.Context(), f)
			if err != nil {
				return err
			}
			if env.format == "" {
				report.Print(env.Out)
			}
			return env.finish(report, failUnless(report.Problems() == 0))
		},
	}
	env.bindOutput(cmd)
	return cmd
}
