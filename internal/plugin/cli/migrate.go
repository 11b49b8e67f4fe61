package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/receipt"
	"github.com/machine-handover/machine-handover/internal/plugin/rehearsal"
	"github.com/machine-handover/machine-handover/internal/plugin/rollout"
)

type migrateFlags struct {
	scopeFlags
	consentFlags
	rollout.Options
	exclude     []string
	receiptFile string
	rehearse    bool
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

  # Prove the launches, then move in waves, with a record for the audit
  oc handover migrate --all --exclude gpu --to ClusterAPI --rehearse --wave 2 --soak 10m --reason CHG-1042 --receipt before.json

  # Take some sets back
  oc handover migrate -l team=data --to MachineAPI

  # Take all back while Cluster API is down
  oc handover migrate --all --to MachineAPI --force`,
		ValidArgsFunction: env.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			if flags.Force && !cmd.Flags().Changed("max-parallel") {
				flags.MaxParallel = math.MaxInt // One fence then serves them all.
			}
			f, plan, err := flags.plan(cmd.Context(), env, names)
			if err != nil {
				return err
			}
			return env.finish(plan, flags.run(cmd.Context(), env, f, plan))
		},
	}
	flags.scopeFlags.bind(cmd)
	flags.consentFlags.bind(cmd, 30*time.Minute)
	bindTarget(cmd, &flags.Target, "The `API` to hand over to: ClusterAPI or MachineAPI")
	cmd.Flags().BoolVar(&flags.SetsOnly, "sets-only", false, "Move the sets, and leave the Machines that exist where they are")
	cmd.Flags().IntVar(&flags.MaxParallel, "max-parallel", 3, "How many sets move at a time")
	cmd.Flags().BoolVar(&flags.KeepGoing, "keep-going", false, "Go on with the others when a set is blocked or fails")
	cmd.Flags().StringSliceVar(&flags.exclude, "exclude", nil, "Sets, and Machines without a set, to leave out")
	bindReason(cmd, &flags.Reason, reasonUsage)
	cmd.Flags().BoolVar(&flags.rehearse, "rehearse", false, "First launch one trial Machine for each set, and move nothing unless all of them join")
	cmd.Flags().IntVar(&flags.Wave, "wave", 0, "Move this many sets, see that their Nodes and instances are well, and only then go on")
	cmd.Flags().DurationVar(&flags.Soak, "soak", 0, "With --wave: how long to watch each wave; it is added to --timeout")
	cmd.Flags().StringVar(&flags.receiptFile, "receipt", "", "Save each Machine's instance, Node, labels and taints in this file first, for oc handover verify")
	cmd.Flags().BoolVar(&flags.Unretire, "unretire", false, "With --to MachineAPI: create the Machine API side of what has been retired")
	cmd.Flags().BoolVar(&flags.Force, "force", false, "With --to MachineAPI: return although CAPI or CAPA is hung, crashing or gone; it may delete their pods")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("exclude", env.completeNames))
	env.bindOutput(cmd)
	return cmd
}

func (m *migrateFlags) validate() error {
	switch {
	case m.Target == "":
		return errors.New("say where to: --to ClusterAPI or --to MachineAPI")
	case m.MaxParallel < 1:
		return fmt.Errorf("--max-parallel is %d: give 1 or more", m.MaxParallel)
	case m.Wave < 0 || m.Soak < 0:
		return errors.New("--wave and --soak cannot be negative")
	case m.Soak > 0 && m.Wave == 0:
		return errors.New("--soak is the time after each wave: also pass --wave")
	case m.Force && m.Target != pair.MAPI:
		return errors.New("--force goes with --to MachineAPI: nothing is handed to a Cluster API that is down")
	case m.rehearse && m.Target != pair.CAPI:
		return errors.New("--rehearse launches under Cluster API, and goes with --to ClusterAPI")
	case m.Unretire && m.Target != pair.MAPI:
		return errors.New("--unretire goes with --to MachineAPI")
	}
	return nil
}

func (m *migrateFlags) plan(ctx context.Context, env *environment, names []string) (f *fleet.Fleet, plan *rollout.Rollout, err error) {
	m.Scope, err = m.scope(names)
	if err := cmp.Or(err, m.validate()); err != nil {
		return nil, nil, err
	}
	m.Scope.Exclude = m.exclude
	if f, err = env.openToWrite(ctx, !m.dryRun); err != nil {
		return nil, nil, err
	}
	if m.receiptFile != "" {
		if m.Earlier, err = receipt.Open(m.receiptFile, f); err != nil {
			return nil, nil, err
		}
	}
	judged, err := f.JudgeBy(ctx, nil)
	if err != nil {
		return nil, nil, err
	}
	assess.PrintRelease(env.narration(), judged)
	switch plan, err = rollout.Plan(ctx, f, m.Options); {
	case err != nil || len(plan.Groups)+len(plan.Notes) > 0:
		return f, plan, err
	case len(m.exclude) > 0:
		return nil, nil, errors.New("--exclude leaves nothing to move")
	}
	return nil, nil, m.errNothing(f)
}

func (m *migrateFlags) run(ctx context.Context, env *environment, f *fleet.Fleet, plan *rollout.Rollout) error {
	out := env.narration()
	plan.PrintPlan(out)
	unlaunched := plan.Unlaunched()
	switch blocked := plan.Count(rollout.Blocked); {
	case len(plan.Harm) > 0:
		plan.Stopped = "Stopped, because a Machine that had moved came to harm"
		out.Printf("Nothing was changed, because a Machine that moved earlier has come to harm. %s", rollout.HarmAdvice)
		return errFailed
	case plan.Count(rollout.NotStarted) == 0 && (len(unlaunched) == 0 || m.dryRun):
		out.Printf("There is nothing to move.")
		if !m.dryRun {
			return cmp.Or(plan.LiftFence(ctx), m.saveReceipt(ctx, out, f, plan), failUnless(blocked == 0))
		}
		return failUnless(blocked == 0)
	case f.Facts.MissingCluster() != nil:
		out.Printf("%s %s.", console.Bad.Of("Nothing can move yet:"), f.Facts.MissingCluster())
		return errFailed
	case blocked > 0 && !m.KeepGoing:
		out.Printf("Nothing was changed. Clear the blockers, or pass --keep-going to move the rest.")
		return errFailed
	case m.dryRun:
		out.Printf("Would move %s to %s.", plan.Work(), m.Target)
		return failUnless(blocked == 0)
	}
	if err := m.rehearseFirst(ctx, env, f, plan); err != nil {
		return err
	}
	if err := m.agree(ctx, env, plan, unlaunched); err != nil {
		return err
	}
	if err := m.saveReceipt(ctx, out, f, plan); err != nil {
		return err
	}
	if m.timeout > 0 {
		m.timeout += plan.Soaking()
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

// agree asks twice if there are members without an instance. The move does not depend on the second answer.
func (m *migrateFlags) agree(ctx context.Context, env *environment, plan *rollout.Rollout, unlaunched []string) (err error) {
	if plan.Count(rollout.NotStarted) > 0 {
		err = m.ask(ctx, env, fmt.Sprintf("%s %s to %s?", lo.Ternary(m.Force, "Force", "Move"), plan.Work(), m.Target))
	}
	if err != nil || len(unlaunched) == 0 {
		return err
	}
	agreed := m.yes
	if !agreed {
		agreed, err = env.Confirm(ctx, fmt.Sprintf("Delete %s, which never got an instance? Machine API then launches others.", assess.Abridge(unlaunched)))
	}
	if agreed {
		plan.DeleteUnlaunched()
	}
	return err
}

// rehearseFirst asks on its own account, so that the admin sees the differences before agreeing to the move.
func (m *migrateFlags) rehearseFirst(ctx context.Context, env *environment, f *fleet.Fleet, plan *rollout.Rollout) error {
	if !m.rehearse || len(plan.SetsToMove()) == 0 {
		return nil
	}
	trial, err := rehearsal.Plan(ctx, f, plan.SetsToMove(), rehearsal.Options{Lifetime: rehearsal.DefaultLifetime, MaxParallel: m.MaxParallel})
	if err != nil {
		return err
	}
	plan.Rehearsals = trial.Results
	if err = runRehearsal(ctx, env, &m.consentFlags, trial); err != nil {
		plan.Stopped = "The rehearsal did not pass"
		env.narration().Printf("Nothing was moved.")
	}
	return err
}

func (m *migrateFlags) saveReceipt(ctx context.Context, out *console.Printer, f *fleet.Fleet, plan *rollout.Rollout) error {
	if m.receiptFile == "" || m.dryRun {
		return nil
	}
	saved, err := receipt.Open(m.receiptFile, f)
	if err != nil {
		return err
	}
	earlier := len(saved.Groups)
	for _, task := range plan.Groups {
		if err := saved.Add(ctx, f, task.Kind, task.Name); err != nil {
			return err
		}
	}
	if err := saved.Save(m.receiptFile); err != nil {
		return err
	}
	out.Printf("Saved the receipt as %s.", m.receiptFile)
	if earlier > 0 {
		out.Printf("What it held already stands as it was (%d of %d entries). To start anew, name another file.", earlier, len(saved.Groups))
	}
	return nil
}
