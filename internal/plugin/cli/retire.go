package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/plugin/retire"
)

func newRetire(env *environment) *cobra.Command {
	var flags consentFlags
	var reason string
	var accepted []string
	picked := scopeFlags{explicit: true}
	cmd := &cobra.Command{
		Use:   "retire (NAME... | --all | -l SELECTOR)",
		Short: "Remove the Machine API copies of sets that Cluster API runs",
		Long: `Remove the Machine API copies of a set and its members, or of a Machine without a set, after showing
what goes and what stays. Cluster API carries on alone, with every instance and Node. Where the
cluster allows it, a Cluster API health check takes the place of each that covered the set.

It refuses unless the set and all its members are at rest under ClusterAPI and sync is running,
and if the set would lose its autoscaler or its repair.
If it refuses one set it changes none. --all and -l leave out what Machine API runs.
The way back is: oc handover migrate NAME --to MachineAPI --unretire`,
		Example: `  # See what would go
  oc handover retire worker-a --dry-run

  # Retire two sets
  oc handover retire worker-a worker-b`,
		ValidArgsFunction: env.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			if !picked.given(names) {
				return errors.New("name the sets to retire, or pass --all or -l")
			}
			if unknown := lo.Without(accepted, retire.LossOfAutoscaler, retire.LossOfRepair); len(unknown) > 0 {
				return fmt.Errorf("--accept-loss %s is not known: give %s, %s or both", unknown[0], retire.LossOfAutoscaler, retire.LossOfRepair)
			}
			scope, err := picked.scope(names)
			if err != nil {
				return err
			}
			f, err := env.openToWrite(cmd.Context(), !flags.dryRun)
			if err != nil {
				return err
			}
			plan, err := retire.Plan(cmd.Context(), f, scope, accepted)
			if err != nil {
				return err
			} else if len(plan.Sets)+len(plan.Notes) == 0 {
				return picked.errNothing(f)
			}
			plan.Reason = reason
			return env.finish(plan, runRetire(cmd.Context(), env, &flags, plan))
		},
	}
	picked.bind(cmd)
	flags.bind(cmd, 5*time.Minute)
	bindReason(cmd, &reason, reasonUsage)
	cmd.Flags().StringSliceVar(&accepted, "accept-loss", nil, "Go ahead although a set loses its autoscaler, or its repair; name which")
	completeWith(cmd, "accept-loss", retire.LossOfAutoscaler, retire.LossOfRepair)
	env.bindOutput(cmd)
	return cmd
}

func runRetire(ctx context.Context, env *environment, flags *consentFlags, plan *retire.Retirement) error {
	out := env.narration()
	plan.PrintPlan(out)
	planned, refused := plan.Count(retire.Planned), plan.Count(retire.Refused)
	if planned == 0 || refused > 0 || flags.dryRun {
		out.Printf("Nothing was changed.")
		return failUnless(refused == 0)
	}
	return flags.carryOut(ctx, env, "Remove the Machine API copies of "+plan.Work()+"?", plan.Run, plan.Succeeded)
}
