package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/rollout"
)

type migrateFlags struct {
	scopeFlags
	consentFlags
	rollout.Options
}

func newMigrate(env *environment) *cobra.Command {
	flags := migrateFlags{scopeFlags: scopeFlags{explicit: true}}
	cmd := &cobra.Command{
		Use:   "migrate (NAME... | --all | -l SELECTOR) --to ClusterAPI|MachineAPI",
		Short: "Hand sets and their Machines over to the other API",
		Long: `Check, show the plan and ask; then hand over each set, and after it its members. At the end,
confirm that every instance id is unchanged.

Ctrl-C starts nothing new and says what is still in flight. Run the same command again to resume.`,
		Example: `  # Try one set first
  oc handover migrate worker-a --to ClusterAPI

  # See the plan for the whole cluster
  oc handover migrate --all --to ClusterAPI --dry-run

  # Move all that is not blocked, five sets at a time, without a question
  oc handover migrate --all --to ClusterAPI --keep-going --max-parallel 5 --yes

  # Take some sets back
  oc handover migrate -l team=data --to MachineAPI`,
		ValidArgsFunction: env.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			plan, err := flags.plan(cmd.Context(), env, names)
			if err != nil {
				return err
			}
			return env.finish(plan, flags.run(cmd.Context(), env, plan))
		},
	}
	flags.scopeFlags.bind(cmd)
	flags.consentFlags.bind(cmd, 30*time.Minute)
	bindTarget(cmd, &flags.Target, "The API to hand over to")
	cmd.Flags().BoolVar(&flags.SetsOnly, "sets-only", false, "Move the sets, and leave the Machines that exist where they are")
	cmd.Flags().IntVar(&flags.MaxParallel, "max-parallel", 3, "How many sets move at a time")
	cmd.Flags().BoolVar(&flags.KeepGoing, "keep-going", false, "Go on with the others when a set is blocked or fails")
	env.bindOutput(cmd)
	return cmd
}

func (m *migrateFlags) plan(ctx context.Context, env *environment, names []string) (_ *rollout.Rollout, err error) {
	if m.Scope, err = m.scope(names); err != nil {
		return nil, err
	}
	switch {
	case m.Target == "":
		return nil, errors.New("say where to: --to ClusterAPI or --to MachineAPI")
	case m.MaxParallel < 1:
		return nil, fmt.Errorf("--max-parallel is %d: give 1 or more", m.MaxParallel)
	}
	f, err := env.open(ctx, !m.dryRun)
	if err != nil {
		return nil, err
	}
	judged, err := f.JudgeBy(ctx, nil)
	if err != nil {
		return nil, err
	}
	assess.PrintRelease(env.narration(), judged)
	plan, err := rollout.Plan(ctx, f, m.Options)
	if err == nil && len(plan.Groups)+len(plan.Notes) == 0 {
		return nil, m.errNothing(f)
	}
	return plan, err
}

func (m *migrateFlags) run(ctx context.Context, env *environment, plan *rollout.Rollout) error {
	out := env.narration()
	plan.PrintPlan(out)
	switch blocked := plan.Count(rollout.Blocked); {
	case plan.Count(rollout.NotStarted) == 0:
		out.Printf("There is nothing to move.")
		return failUnless(blocked == 0)
	case plan.Impossible() != nil:
		out.Printf("%s %s.", console.Bad.Of("Nothing can move yet:"), plan.Impossible())
		return errFailed
	case blocked > 0 && !m.KeepGoing:
		out.Printf("Nothing was changed. Clear the blockers, or pass --keep-going to move the rest.")
		return errFailed
	case m.dryRun:
		out.Printf("Would move %s to %s.", plan.Work(), m.Target)
		return failUnless(blocked == 0)
	}
	if err := m.ask(ctx, env, fmt.Sprintf("Move %s to %s?", plan.Work(), m.Target)); err != nil {
		return err
	}

	ctx, cancel := m.limit(ctx)
	defer cancel()
	err := plan.Run(ctx, out)
	plan.PrintOutcome(out)
	if err != nil {
		return err
	}
	return failUnless(plan.Succeeded())
}
