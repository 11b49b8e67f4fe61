package cli

import (
	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/plugin/status"
)

func newStatus(env *environment) *cobra.Command {
	var flags scopeFlags
	var watch bool
	cmd := &cobra.Command{
		Use:   "status [NAME... | -l SELECTOR] [-w]",
		Short: "Show where each set stands, and what it waits for",
		Long: `Show one row for each set, and each Machine without a set: the API in charge of it, how many of
its Machines each API is in charge of, whether the mirrors are in step, who holds its Lease, how
many are ready, and what a handover waits for, since when and from which controller. With a name,
show the set's members too.

It warns when a controller is not running.`,
		Example: `  # The whole cluster
  oc handover status

  # Follow one set and its members
  oc handover status worker-a -w`,
		ValidArgsFunction: env.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			ctx := cmd.Context()
			scope, err := flags.scope(names)
			if err != nil {
				return err
			}
			f, err := env.open(ctx, watch)
			if err != nil {
				return err
			}
			if watch {
				return status.Watch(ctx, f, scope, env.Console, env.format)
			}
			report, err := status.Collect(ctx, f, scope)
			if err != nil {
				return err
			}
			if env.format == "" {
				report.Print(env.Console, f.Now())
			}
			return env.finish(report, nil)
		},
	}
	flags.bind(cmd)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Keep showing changes until Ctrl-C")
	env.bindOutput(cmd)
	return cmd
}
