package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/plugin/roll"
)

func newRoll(env *environment) *cobra.Command {
	var flags consentFlags
	var options roll.Options
	picked := scopeFlags{explicit: true}
	cmd := &cobra.Command{
		Use:   "roll (NAME... | --all | -l SELECTOR)",
		Short: "Replace the Machines that differ from their set's template",
		Long: `Neither API replaces a set's Machines when its template changes. This does, under either API: it
launches a new Machine, waits for its Node to be ready, and then has an old one drained and deleted,
within budgets and hooks. It never changes a set's count, so the autoscaler works on.

It stops at the first new Machine that fails. After that, or Ctrl-C, run it again to resume.`,
		Example: `  # See which Machines would go, and why
  oc handover roll worker-a --dry-run

  # Replace them two at a time
  oc handover roll worker-a --max-surge 2 --reason CHG-1042

  # After a handover, move onto Machines that Cluster API has launched
  oc handover roll --all --every`,
		ValidArgsFunction: env.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			scope, err := picked.scope(names)
			switch {
			case err != nil:
				return err
			case options.MaxSurge < 1:
				return fmt.Errorf("--max-surge is %d: give 1 or more", options.MaxSurge)
			case options.NodeTimeout <= 0:
				return fmt.Errorf("--node-timeout is %s: give a positive duration", options.NodeTimeout)
			}
			f, err := env.openToWrite(cmd.Context(), !flags.dryRun)
			if err != nil {
				return err
			}
			plan, err := roll.Plan(cmd.Context(), f, scope, options)
			if err != nil {
				return err
			} else if len(plan.Sets) == 0 {
				return picked.errNothing(f)
			}
			return env.finish(plan, runRoll(cmd.Context(), env, &flags, plan))
		},
	}
	picked.bind(cmd)
	flags.bind(cmd, 0)
	cmd.Flags().Lookup("all").Usage = "Every set"
	cmd.Flags().IntVar(&options.MaxSurge, "max-surge", 1, "How many instances a set may have beyond its count")
	cmd.Flags().BoolVar(&options.Every, "every", false, "Also replace the Machines that are up to date")
	cmd.Flags().DurationVar(&options.NodeTimeout, "node-timeout", 20*time.Minute, "How long a new Machine has to bring a ready Node")
	bindReason(cmd, &options.Reason, reasonUsage)
	env.bindOutput(cmd)
	return cmd
}

func runRoll(ctx context.Context, env *environment, flags *consentFlags, plan *roll.Roll) error {
	out := env.narration()
	plan.PrintPlan(out)
	switch refused := plan.Count(roll.Refused); {
	case refused > 0 || plan.Count(roll.Planned) == 0:
		out.Printf("Nothing was changed.")
		return failUnless(refused == 0)
	case flags.dryRun:
		out.Printf("Would replace %s.", plan.Work())
		return nil
	}
	return flags.carryOut(ctx, env, "Replace "+plan.Work()+"? Their Nodes are drained, and their instances terminated.", plan.Run, plan.Succeeded)
}
