package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

func newCheck(env *environment) *cobra.Command {
	var flags inputFlags
	cmd := &cobra.Command{
		Use:   "check [NAME... | -l SELECTOR] [-f FILE|DIR|- | -k DIR]",
		Short: "Say what can be handed over, and what stands in the way",
		Long: `Say for each set, and each Machine without a set, whether it is ready, ready with warnings or
blocked, with field paths and ways out. It names what depends on each, and what will change on its
Nodes. Where you have the right, it also makes migrate's dry run. It changes nothing.

It judges by what the cluster can store, or before the feature gate is on by its version. It also
works on files, with no cluster. It exits with 1 if anything is blocked.`,
		Example: `  # Assess the whole cluster
  oc handover check

  # Assess a Git repository, with no cluster
  oc handover check -f clusters/prod/ --release 4.22

  # Write a change request
  oc handover check -o markdown > change.md

  # Check the way back for one set, for a script
  oc handover check worker-a --to MachineAPI -o json`,
		ValidArgsFunction: env.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			in, err := flags.read(cmd.Context(), env, names)
			if err != nil {
				return err
			}
			report, err := in.assess(cmd.Context(), env)
			if err != nil {
				return err
			}
			switch env.format {
			case "":
				report.Print(env.Out)
			case console.Markdown:
				report.PrintChangeRequest(env.Out, in.cluster)
			}
			return env.finish(report, in.verdict(env, report.Count(assess.Blocked) > 0))
		},
	}
	flags.bind(cmd)
	env.bindOutput(cmd, string(console.Markdown))
	return cmd
}

func (in *input) assess(ctx context.Context, env *environment) (*assess.Report, error) {
	if in.fleet != nil {
		if err := cmp.Or(assess.FindHealthChecks(ctx, in.fleet, in.subjects), assess.FindRouters(ctx, in.fleet, in.subjects)); err != nil {
			return nil, err
		}
		assess.FindGitOpsRights(ctx, in.fleet, in.subjects)
	}
	report := assess.NewReport(in.subjects)
	report.Release, report.Problems, report.Skipped, report.Notes = in.release, in.problems, in.skipped, in.notes
	// With --release, the cluster's answers would be another release's.
	if in.fleet == nil || in.release.Basis != fleet.BySchemas {
		return report, nil
	}
	return report, report.Try(ctx, in.fleet, env.Err)
}
