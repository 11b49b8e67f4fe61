package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
)

// launch is for a Machine that has no recorded id, after a search by tags that found nothing alive.
func (p *pass) launch(ctx context.Context, search cloud.Sighting) error {
	if i := slices.IndexFunc(search.Instances, p.aws.Launched); i >= 0 {
		// The reply was lost, and the instance has ended since. Only this tells why.
		return p.recordLaunch(ctx, search.Instances[i], "Found")
	}
	if set, _ := membership.Recorded(p.machine); role.Surplus(p.machine) || role.Held(p.machine) && set != "" {
		p.reportNotLaunched(errors.New("the Machine has been restored, and has no place in a set"))
		return nil
	}
	// EC2 honours a client token within one zone only, and an edit may have changed the zone.
	if p.editedInDoubt() && search.Asked.Before(p.doubtEnds()) {
		p.reportNotLaunched(errors.New("the Machine was edited while a launch may have been under way: waiting to see whether EC2 lists an instance"))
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
	if wait := p.aws.LaunchTurn(); wait > 0 {
		p.again.After(wait)
		return nil
	}
	if err := p.confirm(ctx); err != nil {
		return err
	}

	if p.aws.NeedsHost() && p.allocatedHost() == "" {
		host, err := p.aws.AllocateHost(ctx)
		if err != nil {
			return p.launchFailed(ctx, search, err)
		}
		// The write starts the pass that launches.
		return p.keep(ctx, func(status *mapiv1.AWSMachineProviderStatus) {
			status.DedicatedHost = &mapiv1.DedicatedHostStatus{ID: host}
		})
	}
	instance, err := p.aws.Launch(ctx, userData, p.allocatedHost())
	if err != nil {
		return p.launchFailed(ctx, search, err)
	}
	p.noteDoubt() // Until the id is stored.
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

func (p *pass) launchFailed(ctx context.Context, search cloud.Sighting, err error) error {
	p.tracker.Forget(p.key) // The next attempt needs a new search.
	switch {
	case cloud.Unanswered(err):
		p.noteDoubt()
	case cloud.TokenInUse(err) && !search.Asked.Before(p.doubtEnds()):
		// Whatever was asked under this token was refused, or the search would have found its instance by now.
		log.FromContext(ctx).Info("Changing to a new client token")
		return p.edit(ctx, func(m *mapiv1.Machine) { cloud.RenewToken(&m.ObjectMeta) }) // The write starts the next pass.
	case cloud.LaunchHasEnded(err) && search.Asked.Before(p.doubtEnds()):
		p.reportNotLaunched(err)
		p.retryLater(ctx, creating, err) // The search will show the instance, and why it ended.
		return nil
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

func (p *pass) reportNotLaunched(cause error) (isNews bool) {
	p.changeProviderStatus(func(status *mapiv1.AWSMachineProviderStatus) { p.setCreation(status, cause) })
	return p.setFalse(mapiv1.InstanceExistsCondition, mapiv1.InstanceNotCreatedReason, cause.Error())
}
