package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/rehearsal"
)

func newRehearse(env *environment) *cobra.Command {
	var flags consentFlags
	var options rehearsal.Options
	cmd := &cobra.Command{
		Use:   "rehearse NAME...",
		Short: "Launch one trial Machine under Cluster API, compare it with a member, and remove it",
		Long: `Prove what no conversion can: IAM, KMS, endpoints and user data. For each set, launch one Machine
under Cluster API from the converted template, outside the set and tainted against workloads. Wait
for its Node, compare instance and Node with a member's, and have Cluster API drain and remove it.
It asks first, since instances cost money.
It exits with 1 if a launch or a drain fails; differences are for you to judge. If it is killed, the
controllers remove the Machine once --timeout has passed.`,
		Example: `  # Before the first handover
  oc handover rehearse worker-a`,
		ValidArgsFunction: env.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			switch options.Lifetime = flags.timeout; {
			case len(names) == 0:
				return errors.New("name the sets to rehearse")
			case flags.timeout == 0:
				return errors.New("a rehearsal must expire: give --timeout a positive duration")
			case options.MaxParallel < 1:
				return fmt.Errorf("--max-parallel is %d: give 1 or more", options.MaxParallel)
			}
			f, err := env.openToWrite(cmd.Context(), false)
			if err != nil {
				return err
			}
			if _, err := f.JudgeBy(cmd.Context(), nil); err != nil {
				return err
			}
			trial, err := rehearsal.Plan(cmd.Context(), f, names, options)
			if err != nil {
				return err
			}
			return env.finish(trial, runRehearsal(cmd.Context(), env, &flags, trial))
		},
	}
	flags.bind(cmd, rehearsal.DefaultLifetime)
	cmd.Flags().Lookup("timeout").Usage = "How long each Machine may take, and when it expires"
	cmd.Flags().IntVar(&options.MaxParallel, "max-parallel", 3, "How many sets are rehearsed at a time")
	env.bindOutput(cmd)
	return cmd
}

func runRehearsal(ctx context.Context, env *environment, flags *consentFlags, trial *rehearsal.Rehearsal) error {
	out := env.narration()
	trial.PrintPlan(out)
	if blocked := trial.Count(rehearsal.Blocked); blocked > 0 || flags.dryRun {
		out.Printf("Nothing was launched.")
		return failUnless(blocked == 0)
	}
	if err := flags.ask(ctx, env, "Launch "+console.Count(len(trial.Results), "instance")+", for which AWS will charge?"); err != nil {
		return err
	}
	trial.Run(ctx, out)
	trial.PrintOutcome(out)
	return failUnless(trial.Count(rehearsal.Passed) == len(trial.Results) && ctx.Err() == nil)
}
