package machine

import (
	"context"
	"fmt"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
)

func (p *pass) allocatedHost() string {
	return lo.FromPtr(p.providerStatus().DedicatedHost).ID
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

// recoverHost learns the id of a host whose allocation went unanswered, so that it can be released. It reports whether
// there is nothing more to learn. If that allocation was not carried out, this one is, and its host is released at once.
func (p *pass) recoverHost(ctx context.Context) (bool, error) {
	_, recovered := recall[bool](p, recoveredTopic)
	if recovered || !p.aws.NeedsHost() || p.allocatedHost() != "" || p.instanceID() != "" || p.doubtEnds().IsZero() {
		return true, nil
	}
	if !p.due(deleting.pace) {
		return false, nil
	}
	host, err := p.aws.RepeatAllocation(ctx)
	switch {
	case cloud.TokenInUse(err):
		p.warn(ctx, deleting, fmt.Errorf("a dedicated host may have been allocated before the Machine was edited; release any with the tag Name=%s: %w", p.key.Name, err))
	case cloud.Unanswered(err), cloud.Throttled(err):
		p.retryLater(ctx, deleting, err)
		return false, nil
	case err == nil:
		if err := p.keep(ctx, func(status *mapiv1.AWSMachineProviderStatus) {
			status.DedicatedHost = &mapiv1.DedicatedHostStatus{ID: host}
		}); err != nil {
			return false, err
		}
	}
	p.note(recoveredTopic, true, noteLifetime)
	return true, nil
}
