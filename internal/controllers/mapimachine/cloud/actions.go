package cloud

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	corev1 "k8s.io/api/core/v1"
)

// LaunchTurn returns 0 if EC2 should take a launch now, and else when to ask again.
func (c *Client) LaunchTurn() time.Duration {
	c.turnAsked = time.Now()
	return c.session.launches.turn(c.uid)
}

// Launch starts the Machine's instance, on the allocated host if there is one, and returns its id and state.
// The client token is made of the Machine's UID and its attempt, so a repeated call returns the same instance.
func (c *Client) Launch(ctx context.Context, userData []byte, allocatedHost string) (Instance, error) {
	resolved, err := c.prepare(ctx)
	if err != nil {
		return Instance{}, err
	}
	c.shareHost(ctx)
	out, err := c.session.ec2.RunInstances(ctx, c.request(resolved, userData, allocatedHost))
	if err = explain(err); Throttled(err) {
		c.session.launches.throttled(c.turnAsked)
	}
	if IsPermanent(err) {
		return Instance{}, c.unlessOutdated(ctx, resolved, err)
	} else if err != nil {
		return Instance{}, err
	}
	if len(out.Instances) == 0 {
		return Instance{}, &Error{text: "RunInstances: the reply names no instance", unanswered: true}
	}
	return instanceOf(out.Instances[0]), nil
}

func (c *Client) prepare(ctx context.Context) (resources, error) {
	if err := validate(c.config); err != nil {
		return resources{}, err
	}
	resolved, err := c.resolve(ctx)
	if e, ok := errors.AsType[*Error](err); ok && e.unanswered {
		err = errors.New(e.text) // A look-up that went unanswered has launched nothing.
	}
	return resolved, err
}

// unlessOutdated keeps a Machine from failing for good over a remembered look-up that is no longer true.
func (c *Client) unlessOutdated(ctx context.Context, used resources, refusal error) error {
	c.session.forgetLookups()
	current, err := c.prepare(ctx)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(current, used) {
		return fmt.Errorf("the image, subnet or security groups changed during the launch (%s)", refusal.Error())
	}
	return refusal
}

// Maintain gives a running instance its tags and its place in the load balancers, and reports whether it lacked any.
func (c *Client) Maintain(ctx context.Context, instance Instance) (changed bool, err error) {
	tagged, tagErr := c.correctTags(ctx, instance)
	registered, err := c.register(ctx, instance)
	return tagged || registered, errors.Join(tagErr, err)
}

// Revision changes whenever the Infrastructure asks something new of Maintain.
func (c *Client) Revision() string { return fmt.Sprint(c.platform.ResourceTags) }

// Terminate takes the instance out of the load balancers that would not notice by themselves, and terminates it.
func (c *Client) Terminate(ctx context.Context, instance Instance) error {
	if err := c.deregister(ctx, instance); err != nil {
		return err
	}
	_, err := c.session.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{instance.ID}})
	return explain(err)
}

// TerminateUnseen is Terminate for an instance that EC2 cannot describe just now, with the addresses that it had.
func (c *Client) TerminateUnseen(ctx context.Context, id string, addresses []corev1.NodeAddress) error {
	instance := Instance{ID: id}
	for _, address := range slices.Backward(addresses) {
		if address.Type == corev1.NodeInternalIP && strings.Contains(address.Address, ":") {
			instance.ipv6 = address.Address
		} else if address.Type == corev1.NodeInternalIP {
			instance.privateIP = address.Address
		}
	}
	return c.Terminate(ctx, instance)
}

// Launched reports whether the instance came of this Machine's launch, and not that of an earlier one of its name.
func (c *Client) Launched(instance Instance) bool {
	return strings.HasPrefix(instance.token, string(c.uid))
}
