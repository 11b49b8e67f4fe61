package cloud

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
)

// register tries every load balancer, so that a broken one does not keep the instance out of the others.
func (c *Client) register(ctx context.Context, instance Instance) (changed bool, err error) {
	var errs []error
	for _, balancer := range c.config.LoadBalancers {
		var added bool
		if balancer.Type == mapiv1.ClassicLoadBalancerType {
			_, err = c.session.elb.RegisterInstancesWithLoadBalancer(ctx, &elb.RegisterInstancesWithLoadBalancerInput{
				LoadBalancerName: &balancer.Name, Instances: []elbtypes.Instance{{InstanceId: &instance.ID}},
			})
		} else {
			added, err = c.session.registerTargets(ctx, balancer.Name, instance)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("load balancer %s: %w", balancer.Name, explain(err)))
		}
		changed = changed || added
	}
	return changed, errors.Join(errs...)
}

func (s *session) registerTargets(ctx context.Context, balancer string, instance Instance) (changed bool, err error) {
	groups, err := s.targetGroups(ctx, balancer)
	if err != nil {
		return false, err
	}
	for _, group := range groups {
		target := targetOf(group, instance)
		if target == "" {
			continue
		}
		health, err := s.elbv2.DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: group.TargetGroupArn})
		if err != nil {
			return changed, err
		}
		if slices.ContainsFunc(health.TargetHealthDescriptions, func(d elbv2types.TargetHealthDescription) bool {
			// One that is draining is on its way out, and was an earlier instance with this address.
			draining := d.TargetHealth != nil && d.TargetHealth.State == elbv2types.TargetHealthStateEnumDraining
			return d.Target != nil && aws.ToString(d.Target.Id) == target && !draining
		}) {
			continue
		}
		if _, err := s.elbv2.RegisterTargets(ctx, &elbv2.RegisterTargetsInput{
			TargetGroupArn: group.TargetGroupArn, Targets: []elbv2types.TargetDescription{{Id: &target}},
		}); err != nil {
			return changed, err
		}
		changed = true
	}
	return changed, nil
}

// deregister covers targets by address only: AWS itself drops a terminated instance that is registered by id.
func (c *Client) deregister(ctx context.Context, instance Instance) error {
	for _, balancer := range c.config.LoadBalancers {
		if balancer.Type != mapiv1.NetworkLoadBalancerType {
			continue
		}
		groups, err := c.session.targetGroups(ctx, balancer.Name)
		if err != nil && !hasCode(err, "LoadBalancerNotFound", "TargetGroupNotFound") {
			return fmt.Errorf("load balancer %s: %w", balancer.Name, err)
		}
		for _, group := range groups {
			target := targetOf(group, instance)
			if group.TargetType != elbv2types.TargetTypeEnumIp || target == "" {
				continue
			}
			_, err := c.session.elbv2.DeregisterTargets(ctx, &elbv2.DeregisterTargetsInput{
				TargetGroupArn: group.TargetGroupArn, Targets: []elbv2types.TargetDescription{{Id: &target}},
			})
			if err = explain(err); err != nil && !hasCode(err, "InvalidTarget", "TargetGroupNotFound") {
				return fmt.Errorf("load balancer %s: %w", balancer.Name, err)
			}
		}
	}
	return nil
}

func (s *session) targetGroups(ctx context.Context, balancer string) ([]elbv2types.TargetGroup, error) {
	return remember(s, "balancer "+balancer, SearchLifetime, func() ([]elbv2types.TargetGroup, error) {
		found, err := allPages(ctx, elbv2.NewDescribeLoadBalancersPaginator(s.elbv2, &elbv2.DescribeLoadBalancersInput{Names: []string{balancer}}),
			func(page *elbv2.DescribeLoadBalancersOutput) []elbv2types.LoadBalancer { return page.LoadBalancers })
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, &Error{code: "LoadBalancerNotFound", text: "it does not exist"}
		}
		return allPages(ctx, elbv2.NewDescribeTargetGroupsPaginator(s.elbv2, &elbv2.DescribeTargetGroupsInput{LoadBalancerArn: found[0].LoadBalancerArn}),
			func(page *elbv2.DescribeTargetGroupsOutput) []elbv2types.TargetGroup { return page.TargetGroups })
	})
}

// targetOf returns what the group knows the instance by, or nothing if it cannot hold the instance.
func targetOf(group elbv2types.TargetGroup, instance Instance) string {
	switch {
	case group.TargetType == elbv2types.TargetTypeEnumInstance:
		return instance.ID
	case group.TargetType != elbv2types.TargetTypeEnumIp:
		return ""
	case group.IpAddressType == elbv2types.TargetGroupIpAddressTypeEnumIpv6:
		return instance.ipv6
	}
	return instance.privateIP
}
