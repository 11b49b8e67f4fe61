package cli

import (
	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/plugin/assess"
)

func newCheck(env *environment) *cobra.Command {
	var flags inputFlags
	cmd := &cobra.Command{
		Use:   "check [NAME... | -l SELECTOR] [-f FILE|DIR|-]",
		Short: "Say what can be handed over, and what stands in the way",
		Long: `Say for each set, and each Machine without a set, whether it is ready, ready with warnings or
blocked, with field paths and ways out. It changes nothing.

It judges by what the cluster can store, or before the feature gate is on by its version. It also
works on files, with no cluster. It exits with 1 if anything is blocked.`,
		Example: `  # Assess the whole cluster
  oc handover check

  # Assess a Git repository, with no cluster
  oc handover check -f clusters/prod/ --release 4.22

  # Check the way back for one set, for a script
  oc handover check worker-a --to MachineAPI -o json`,
		ValidArgsFunction: env.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			in, err := flags.read(cmd.Context(), env, names)
			if err != nil {
				return err
			}
			report := assess.NewReport(in.subjects)
			report.Release, report.Problems, report.Skipped, report.Notes = in.release, in.problems, in.skipped, in.notes
			if env.format == "" {
				report.Print(env.Out)
			}
			return env.finish(report, in.verdict(env, report.Count(assess.Blocked) > 0))
		},
	}
	flags.bind(cmd)
	env.bindOutput(cmd)
	return cmd
}
