package cli

import (
	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/plugin/rollout"
)

func newCancel(env *environment) *cobra.Command {
	flags := scopeFlags{explicit: true}
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "cancel (NAME... | --all | -l SELECTOR)",
		Short: "Withdraw requests that have not committed",
		Long: `Withdraw the requests of sets and their members. The controllers roll back a handover that is
under way. One that has committed is left alone: to undo it, migrate back. It says when that
leaves a set split between the APIs, and how to finish either way.`,
		Example: `  # Withdraw one set's requests
  oc handover cancel worker-a

  # See which requests stand
  oc handover cancel --all --dry-run`,
		ValidArgsFunction: env.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			scope, err := flags.scope(names)
			if err != nil {
				return err
			}
			f, err := env.openToWrite(cmd.Context(), false)
			if err != nil {
				return err
			}
			report, err := rollout.Cancel(cmd.Context(), f, scope, dryRun)
			if err != nil {
				return err
			}
			report.Print(env.narration())
			return env.finish(report, failUnless(report.Succeeded()))
		},
	}
	flags.bind(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "Show what would be withdrawn and change nothing")
	env.bindOutput(cmd)
	return cmd
}
