package cloud

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

func (c *Client) dedicatedHost() mapiv1.DedicatedHost {
	return ptr.Deref(ptr.Deref(c.config.Placement.Host, mapiv1.HostPlacement{}).DedicatedHost, mapiv1.DedicatedHost{})
}

// NeedsHost reports whether a dedicated host must be allocated before the launch.
func (c *Client) NeedsHost() bool {
	return ptr.Deref(c.dedicatedHost().AllocationStrategy, "") == mapiv1.AllocationStrategyDynamic
}

// AllocateHost returns the id of the Machine's own dedicated host. A repeated call returns the same one.
func (c *Client) AllocateHost(ctx context.Context) (string, error) {
	if _, err := c.prepare(ctx); err != nil { // A host costs money: none for a launch that is bound to fail.
		return "", err
	}
	return c.RepeatAllocation(ctx)
}

// RepeatAllocation is AllocateHost without its checks. It is the only way to learn the id of a host whose allocation
// went unanswered: Machine API's credentials may not describe hosts.
func (c *Client) RepeatAllocation(ctx context.Context) (string, error) {
	subnets, err := c.subnets(ctx)
	if err != nil {
		return "", err
	}
	allocation := ptr.Deref(c.dedicatedHost().DynamicHostAllocation, mapiv1.DynamicHostAllocationSpec{})
	out, err := c.session.ec2.AllocateHosts(ctx, &ec2.AllocateHostsInput{
		ClientToken:      aws.String("host-" + c.token()),
		AvailabilityZone: subnets[0].AvailabilityZone,
		InstanceType:     &c.config.InstanceType,
		Quantity:         aws.Int32(1),
		AutoPlacement:    ec2types.AutoPlacementOff,
		TagSpecifications: []ec2types.TagSpecification{
			{ResourceType: ec2types.ResourceTypeDedicatedHost, Tags: c.tags(ptr.Deref(allocation.Tags, nil))},
		},
	})
	if err = explain(err); err != nil {
		if e, ok := errors.AsType[*Error](err); ok {
			e.permanent = false // Hosts are scarce, and quotas get raised.
		}
		return "", err
	}
	if len(out.HostIds) == 0 {
		return "", errors.New("AllocateHosts: the reply names no host")
	}
	return out.HostIds[0], nil
}

// ReleaseHost gives an allocated host back. It leaves alone one that the providerSpec names.
func (c *Client) ReleaseHost(ctx context.Context, id string) error {
	if id == c.dedicatedHost().ID {
		return nil
	}
	out, err := c.session.ec2.ReleaseHosts(ctx, &ec2.ReleaseHostsInput{HostIds: []string{id}})
	if err = explain(err); hasCode(err, "InvalidHostID.NotFound") {
		return nil
	} else if err != nil {
		return err
	}
	for _, item := range out.Unsuccessful {
		if e := item.Error; e != nil && !strings.HasSuffix(aws.ToString(e.Code), ".NotFound") {
			return fmt.Errorf("ReleaseHosts: %s: %s", aws.ToString(e.Code), aws.ToString(e.Message))
		}
	}
	return nil
}

// shareHost marks a user's host as used by the cluster. The host may be another account's, so failure is only logged.
func (c *Client) shareHost(ctx context.Context) {
	id := c.dedicatedHost().ID
	if id == "" {
		return
	}
	tag := ec2types.Tag{Key: aws.String(clusterTagPrefix + c.clusterID), Value: aws.String("shared")}
	if _, err := c.session.ec2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: []ec2types.Tag{tag}}); err != nil {
		log.FromContext(ctx).Info("Cannot tag the dedicated host", "host", id, "cause", explain(err).Error())
	}
}
