package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/retire"
)

func newMirror(env *environment) *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "mirror NAME...",
		Short: "Give a set that only Cluster API has a Machine API mirror",
		Long: `Machine API's health checks and the autoscaler see only what Machine API has. This gives a set that
was created in Cluster API, or has been retired, a mirror there. Cluster API stays in charge, and no
instance changes.`,
		Example: `  # Let health checks and the autoscaler see a new set
  oc handover mirror worker-d`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: env.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			f, err := env.openToWrite(cmd.Context(), true)
			if err != nil {
				return err
			}
			groups, err := f.Select(cmd.Context(), fleet.Scope{Names: names})
			if err != nil {
				return err
			}
			ctx, cancel := (&consentFlags{timeout: timeout}).limit(cmd.Context())
			defer cancel()
			for _, group := range groups {
				if err := retire.Mirror(ctx, f, group); err != nil {
					env.printError(fmt.Errorf("%s: %w", group.Name(), err))
					return errFailed
				}
				env.Out.Printf("%s: %s", group.Name(), console.Good.Of("mirrored"))
			}
			return nil
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", time.Minute, "How long to wait for sync; 0 waits for ever")
	return cmd
}
