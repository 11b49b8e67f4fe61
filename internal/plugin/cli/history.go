package cli

import (
	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/plugin/status"
)

func newHistory(env *environment) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [NAME...]",
		Short: "Say who asked for each handover, when, why, and how it ended",
		Long: `Show the handovers that the controllers have recorded. The record outlasts Events, retire and the
sets themselves, and keeps the latest 1,000. A request that was not made through this plugin shows
its tool in place of a user.
It is no substitute for the audit log.`,
		Example: `  # All that has happened to one set
  oc handover history worker-a`,
		ValidArgsFunction: env.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			f, err := env.open(cmd.Context(), false)
			if err != nil {
				return err
			}
			report, err := status.ReadHistory(cmd.Context(), f, names)
			if err != nil {
				return err
			}
			if env.format == "" {
				report.Print(env.Out)
			}
			return env.finish(report, nil)
		},
	}
	env.bindOutput(cmd)
	return cmd
}
