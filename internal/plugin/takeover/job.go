package takeover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Options are those of both verbs.
type Options struct {
	// Image is empty to take over with Deployments that are there already.
	Image              string
	EvenIfBusy, DryRun bool
	// Timeout bounds each wait, unless it is zero.
	Timeout time.Duration
}

// Job is an install or an uninstall.
type Job struct {
	// Plan has the writes that are known beforehand.
	Plan  []Step
	Notes []string

	options    Options
	connection *fleet.Connection
	// first is made once, before all else.
	first []Step
	// steps may leave out what follows a wait that has not ended, unless whole is set.
	steps func(ctx context.Context, s *Survey, whole bool) ([]Step, error)
}

// Install plans a takeover. Its error is an *Obstacle if the cluster is in no state for one.
func Install(ctx context.Context, f *fleet.Fleet, options Options) (*Job, error) {
	r, err := f.Release(ctx)
	if err != nil {
		return nil, err
	}
	s, err := Look(ctx, f.Connection)
	if err != nil {
		return nil, err
	}
	if obstacle := cmp.Or(s.Unfit(f, r), s.MissingStock(true)); obstacle != nil {
		return nil, obstacle
	}
	if options.Image == "" && !s.Installed() {
		return nil, &Obstacle{"our Deployments are missing", "pass --image, or first apply them with oc apply -k"}
	}
	// Once stock is stopping, the work would not end, and it is the takeover that must be finished.
	if !s.stockIsStopping() {
		if obstacle := s.Upgrading(); obstacle != nil {
			return nil, obstacle
		}
		if err := requireRest(ctx, f.Client, options); err != nil {
			return nil, err
		}
	}
	j := &Job{options: options, connection: f.Connection, steps: func(_ context.Context, s *Survey, _ bool) ([]Step, error) {
		if obstacle := s.MissingStock(true); obstacle != nil {
			return nil, obstacle
		}
		return s.take()
	}}
	if options.Image != "" {
		manifests, err := servedManifests(f.Client, options.Image, s.proxy()...)
		if err != nil {
			return nil, err
		}
		if j.first, j.Notes, err = planManifests(ctx, f.Client, manifests); err != nil {
			return nil, err
		}
	}
	j.first = append(j.first, renameManager(s.Version)...)
	return j, j.plan(ctx, s)
}

// Uninstall plans the way back, from wherever a takeover has come to.
func Uninstall(ctx context.Context, c *fleet.Connection, options Options) (*Job, error) {
	s, err := Look(ctx, c)
	if err != nil {
		return nil, err
	}
	if s.Installed() && (s.stockIsStopping() || !s.HasStock()) {
		if err := requireRest(ctx, c.Client, options); err != nil {
			return nil, err
		}
		if obstacle, err := unconvertible(ctx, c.Client); obstacle != nil {
			return nil, obstacle
		} else if err != nil {
			return nil, err
		}
	}
	manifests, err := servedManifests(c.Client, "")
	if err != nil {
		return nil, err
	}
	j := &Job{options: options, connection: c, steps: func(ctx context.Context, s *Survey, whole bool) ([]Step, error) {
		t, err := readTraces(ctx, c.Client, manifests, whole || len(s.ourPods()) == 0)
		if err != nil {
			return nil, err
		}
		drains, err := s.keepDrains(ctx, c, t, manifests, options.DryRun)
		if err != nil {
			return nil, err
		}
		return s.giveBack(t, drains, options.DryRun)
	}}
	return j, j.plan(ctx, s)
}

func requireRest(ctx context.Context, c client.Reader, options Options) error {
	if options.EvenIfBusy {
		return nil
	}
	obstacle, err := busy(ctx, c)
	if obstacle != nil {
		return obstacle
	}
	return err
}

func (j *Job) plan(ctx context.Context, s *Survey) error {
	steps, err := j.steps(ctx, s, true)
	j.Plan = slices.Concat(j.first, writes(steps))
	return err
}

// Try has the API server check each planned write, and stores nothing.
func (j *Job) Try(ctx context.Context) error {
	for _, step := range j.Plan {
		if err := step.write(ctx, client.NewDryRunClient(j.connection.Client)); err != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("%s: %w", step, err)
		}
	}
	return nil
}

// PrintPlan writes what will be changed, and where.
func (j *Job) PrintPlan(out *console.Printer) {
	out.Printf("Cluster: %s", j.connection.Server)
	for _, step := range j.Plan {
		out.Printf("  %s", step)
	}
	if len(j.Plan) == 0 {
		out.Printf("There is nothing to change.")
	}
	for _, note := range j.Notes {
		out.Printf("%s", note)
	}
}
