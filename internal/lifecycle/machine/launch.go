package machine

import (
	"cmp"
	"context"
	"errors"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/internal/lifecycle/cloud"
	"github.com/machine-handover/machine-handover/internal/lifecycle/store"
)

// longestDoubt is how long the search by tags is given to show an instance whose launch went unanswered.
const longestDoubt = time.Minute

const doubtTopic = "doubt"

// doubt is a launch that EC2 may have carried out.
type doubt struct {
	generation int64
	latest     time.Time
	// confirmed is when EC2 first said that it had carried one out.
	confirmed time.Time
}

// doubtEnds returns the time from which a search by tags that finds nothing proves that there is no instance.
func (p *pass) doubtEnds() time.Time {
	period := min(longestDoubt, p.launchTimeout)
	if d, ok := recall[doubt](p, doubtTopic); ok {
		return d.latest.Add(period)
	}
	// An earlier process may have died between a launch and the write of its id.
	if p.machine.CreationTimestamp.Time.Before(p.started) {
		return p.started.Add(period)
	}
	return time.Time{}
}

// launch is for a Machine that has no recorded id, after a search by tags that found nothing.
func (p *pass) launch(ctx context.Context, search cloud.Sighting) error {
	// EC2 honours a client token within one zone only, and an edit may have changed the zone.
	if d, ok := recall[doubt](p, doubtTopic); ok && d.generation != p.machine.Generation && search.Asked.Before(p.doubtEnds()) {
		return nil
	}
	userData, err := p.aws.UserData(ctx)
	if err != nil {
		if p.reportNotLaunched(err) {
			p.warn(ctx, creating, err)
		}
		return nil
	}
	if !p.due(creating.pace) {
		return nil
	}
	if err := p.confirm(ctx); err != nil {
		return err
	}

	if p.aws.NeedsHost() && p.allocatedHost() == "" {
		host, err := p.aws.AllocateHost(ctx)
		if err != nil {
			return p.launchFailed(ctx, err)
		}
		// The write starts the pass that launches.
		return p.keep(ctx, func(status *mapiv1.AWSMachineProviderStatus) {
			status.DedicatedHost = &mapiv1.DedicatedHostStatus{ID: host}
		})
	}
	instance, err := p.aws.Launch(ctx, userData, p.allocatedHost())
	if err != nil {
		return p.launchFailed(ctx, err)
	}
	p.noteDoubt(false) // Until the id is stored.
	return p.recordLaunch(ctx, instance, "Launched")
}

func (p *pass) recordLaunch(ctx context.Context, instance cloud.Instance, how string) error {
	log.FromContext(ctx).Info(how+" the instance", "instance", instance.ID)
	err := p.keep(ctx, func(status *mapiv1.AWSMachineProviderStatus) {
		status.InstanceID, status.InstanceState = &instance.ID, &instance.State
		p.setCreation(status, nil)
		p.setTrue(mapiv1.InstanceExistsCondition)
	})
	if errors.Is(err, errGone) {
		log.FromContext(ctx).Error(err, "The finalizer was removed during the launch: terminate the instance by hand", "instance", instance.ID)
		return store.ErrOutdated
	}
	if p.instanceID() != "" {
		p.store.Event(p.machine, corev1.EventTypeNormal, creating.step, how+" instance "+instance.ID)
	}
	return err
}

// keep stores the id of something that now exists on AWS. Unlike other writes it outlasts a conflict, and then ends
// the pass, whose other findings are outdated.
func (p *pass) keep(ctx context.Context, change func(*mapiv1.AWSMachineProviderStatus)) error {
	var raced error
	err := retry.OnError(retry.DefaultRetry, func(err error) bool { return errors.Is(err, store.ErrOutdated) }, func() error {
		if raced != nil {
			live, err := p.readLive(ctx)
			if err != nil {
				return err
			}
			p.stored, p.machine = live, live.DeepCopy()
		}
		p.changeProviderStatus(change)
		err := p.saveStatus(ctx)
		if err != nil {
			raced = store.ErrOutdated
		}
		return err
	})
	return cmp.Or(err, raced)
}

func (p *pass) launchFailed(ctx context.Context, err error) error {
	p.tracker.Forget(p.key) // The next attempt needs a new search.
	if cloud.MayHaveLaunched(err) {
		if d := p.noteDoubt(cloud.LaunchedBefore(err)); !d.confirmed.IsZero() && p.clock.Since(d.confirmed) > p.launchTimeout {
			return p.lose(ctx, "EC2 has launched an instance for an earlier form of this Machine, but does not list it")
		}
	}
	p.reportNotLaunched(err)
	if !cloud.IsPermanent(err) {
		p.retryLater(ctx, creating, err)
		return nil
	}
	p.warn(ctx, creating, err)
	if err := p.fail(ctx, mapiv1.InvalidConfigurationMachineError, err.Error()); err != nil {
		return err
	}
	// Failed is stored first: a launch on a released host could only fail again. Deletion releases it otherwise.
	if err := p.saveStatus(ctx); err != nil {
		return err
	}
	p.releaseHost(ctx)
	return nil
}

func (p *pass) noteDoubt(confirmed bool) doubt {
	d, _ := recall[doubt](p, doubtTopic)
	d.generation, d.latest = p.machine.Generation, p.clock.Now()
	if confirmed && d.confirmed.IsZero() {
		d.confirmed = d.latest
	}
	p.note(doubtTopic, d, 2*creating.longest+longestDoubt)
	return d
}

func (p *pass) reportNotLaunched(cause error) (isNews bool) {
	p.changeProviderStatus(func(status *mapiv1.AWSMachineProviderStatus) { p.setCreation(status, cause) })
	return p.setFalse(mapiv1.InstanceExistsCondition, mapiv1.InstanceNotCreatedReason, cause.Error())
}

func (p *pass) allocatedHost() string {
	if host := p.providerStatus().DedicatedHost; host != nil {
		return host.ID
	}
	return ""
}

// releaseHost reports whether the Machine is rid of its allocated host, or had none.
func (p *pass) releaseHost(ctx context.Context) bool {
	host := p.allocatedHost()
	if host == "" {
		return true
	}
	if !p.due(deleting.pace) {
		return false
	}
	if err := p.aws.ReleaseHost(ctx, host); err != nil {
		p.retryLater(ctx, deleting, err)
		return false
	}
	p.changeProviderStatus(func(status *mapiv1.AWSMachineProviderStatus) { status.DedicatedHost = nil })
	return true
}
