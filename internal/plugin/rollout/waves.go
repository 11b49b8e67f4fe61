package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/receipt"
)

// guardInterval bounds how often the moved groups are looked over, since that passes over all their Machines.
const guardInterval = time.Second

// waves is the state of a run with Options.Wave. Without that, every task is of wave 0 and nothing is guarded.
type waves struct {
	current, last int
	// soakEnds is set once a wave is through.
	soakEnds time.Time
	// baseline has each group as it was when it started to move.
	baseline *receipt.Receipt
	guarded  time.Time
}

func (r *Rollout) planWaves(ctx context.Context) error {
	baseline, err := r.lookBack(ctx)
	if err != nil || r.options.Wave == 0 {
		return err
	}
	for i, task := range lo.Filter(r.Groups, func(t *Task, _ int) bool { return t.Outcome == NotStarted }) {
		task.Wave = i/r.options.Wave + 1
		r.last = task.Wave
	}
	r.current, r.baseline = 1, baseline
	if _, err := r.fleet.Node(ctx, ""); err != nil {
		return fmt.Errorf("waves watch the Nodes: %w", err)
	}
	return nil
}

// lookBack finds the harm that has come to what earlier runs moved, and returns how that was. Harm never bars the way back.
func (r *Rollout) lookBack(ctx context.Context) (*receipt.Receipt, error) {
	baseline := receipt.New(r.fleet)
	if r.To == pair.MAPI {
		return baseline, nil
	}
	for _, saved := range lo.FromPtr(r.options.Earlier).Groups {
		group, err := r.fleet.Group(ctx, saved.Kind, saved.Name)
		if err != nil {
			return nil, err
		} else if fleet.InCharge(group.Root) == r.To {
			baseline.Groups = append(baseline.Groups, saved)
		}
	}
	for _, task := range lo.Filter(r.Groups, func(t *Task, _ int) bool { return t.Outcome == AlreadyThere && r.options.Wave > 0 }) {
		known := len(baseline.Groups)
		if err := baseline.Add(ctx, r.fleet, task.Kind, task.Name); err != nil {
			return nil, err
		} else if len(baseline.Groups) > known {
			baseline.Groups[known].ExpectReady()
		}
	}
	verification, err := baseline.Verify(ctx, r.fleet)
	if err == nil {
		r.Harm = verification.Grave()
	}
	return baseline, err
}

// Soaking returns how long the run will watch its waves.
func (r *Rollout) Soaking() time.Duration { return time.Duration(r.last) * r.options.Soak }

// soaking reports whether a wave has yet to be seen to be well.
func (r *Rollout) soaking() bool { return r.baseline != nil && r.current <= r.last }

// tendWaves guards what has moved, and opens the next wave once the soak is over.
func (r *Rollout) tendWaves(ctx context.Context, display *progress) {
	if r.baseline == nil || r.halted() {
		return
	}
	through := r.soaking() && !slices.ContainsFunc(r.Groups, func(t *Task) bool {
		return t.Wave == r.current && (t.Outcome == NotStarted || t.Outcome == Unfinished)
	})
	if through && r.soakEnds.IsZero() {
		r.soakEnds = time.Now().Add(r.options.Soak)
		display.waveEnded()
	}
	due := through && !time.Now().Before(r.soakEnds)
	if !due && time.Since(r.guarded) < guardInterval {
		return
	}
	// The watches are separate, and may show a Machine gone before its set has shrunk. So a fresh read has the last word.
	harm, _, err := r.harmIn(ctx, r.fleet)
	if len(harm) > 0 || due {
		var now *fleet.Fleet
		if now, err = r.fleet.Read(ctx); err == nil {
			r.Harm, _, err = r.harmIn(ctx, now)
		}
	}
	if r.guarded = time.Now(); due && err == nil && len(r.Harm) == 0 {
		r.current, r.soakEnds = r.current+1, time.Time{}
	}
}

func (r *Rollout) harmIn(ctx context.Context, f *fleet.Fleet) (harm []receipt.Harm, scaledAway []string, err error) {
	verification, err := r.baseline.Verify(ctx, f)
	if err != nil {
		return nil, nil, err
	}
	scaledAway = lo.FlatMap(verification.Results, func(result receipt.Result, _ int) []string { return result.ScaledAway })
	return verification.Grave(), scaledAway, nil
}

// reviewWaves has a last look. Over a long run the autoscaler may also have shrunk a set and grown it again, which a
// census takes for a change.
func (r *Rollout) reviewWaves(ctx context.Context, now *fleet.Fleet) error {
	if r.baseline == nil {
		return nil
	}
	harm, scaledAway, err := r.harmIn(ctx, now)
	scaled, changed := lo.FilterReject(r.Instances.Changed, func(c fleet.ChangedInstance, _ int) bool { return slices.Contains(scaledAway, c.Machine) })
	r.Harm, r.Instances.Changed, r.Instances.ScaledAway = lo.Uniq(append(r.Harm, harm...)), changed, r.Instances.ScaledAway+len(scaled)
	return err
}
