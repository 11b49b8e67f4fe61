package cloud

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
)

// Objection is something that CAPA would do otherwise than we do, for a cause that only EC2 knows.
type Objection struct{ Reason, Message string }

func objection(reason, format string, args ...any) *Objection {
	return &Objection{reason, fmt.Sprintf(format, args...)}
}

// Afresh returns a Client that takes no look-up from memory, but for one that another has only just made.
func (c *Client) Afresh() *Client {
	fresh := *c
	fresh.searchLifetime = justNow
	return &fresh
}

// AdoptionObjection returns what CAPA would change on the instance if it took it over, or nil.
func (c *Client) AdoptionObjection(ctx context.Context, instance Instance) (*Objection, error) {
	if instance.Ended() {
		return objection("InstanceEnded", "the instance %s is %s: delete the Machine instead", instance.ID, instance.State), nil
	}
	if len(instance.SecurityGroups) == 0 {
		return nil, nil
	}
	wanted, err := c.securityGroups(ctx)
	if unresolved(err) {
		return objection("NoGroupMatches", "%v. CAPA would take the instance's groups away: name those that it has", err), nil
	}
	for _, nic := range slices.Sorted(maps.Keys(instance.SecurityGroups)) {
		if has := instance.SecurityGroups[nic]; err == nil && !slices.Equal(has, wanted) {
			return objection("GroupsDiffer", "the interface %s of instance %s has the security groups %v, and %s.securityGroups has %v. "+
				"CAPA would give every interface the spec's groups: make the two agree, or leave this Machine to Machine API", nic, instance.ID, has, specPath, wanted), nil
		}
	}
	return nil, err
}

// LaunchObjection returns how CAPA's launch from this configuration would differ from ours, or nil. What neither could
// launch is no objection.
func (c *Client) LaunchObjection(ctx context.Context) (*Objection, error) {
	if _, err := c.securityGroups(ctx); unresolved(err) {
		return objection("NoGroupMatches", "%v. CAPA would launch into the VPC's default security group: name one that exists", err), nil
	} else if err != nil {
		return nil, err
	}
	subnets, err := c.subnets(ctx)
	if err != nil {
		return nil, lo.Ternary(unresolved(err) || hasCode(err, "InvalidSubnetID.NotFound"), nil, err)
	}
	id, zone, named := aws.ToString(subnets[0].SubnetId), aws.ToString(subnets[0].AvailabilityZone), c.config.Placement.AvailabilityZone
	switch {
	case named != "" && named != zone:
		return objection("SubnetInOtherZone", "the subnet %s is in the zone %s, and %s.placement.availabilityZone is %s. "+
			"Machine API goes by the subnet, and CAPA would launch nothing: make that field %[2]s", id, zone, specPath, named), nil
	case len(subnets) > 1:
		return objection("SeveralSubnets", "%s.subnet matches %d subnets. Machine API launches in %s, and CAPA may pick another: give that id", specPath, len(subnets), id), nil
	case slices.ContainsFunc(subnets[0].Tags, isSecondary):
		return objection("SecondarySubnet", "the subnet %s has the tag %s=secondary, and CAPA launches in none such: remove the tag, or name another subnet", id, associationTag), nil
	}
	return nil, nil
}

const associationTag = "sigs.k8s.io/cluster-api-provider-aws/association"

func isSecondary(tag ec2types.Tag) bool {
	return aws.ToString(tag.Key) == associationTag && aws.ToString(tag.Value) == "secondary"
}

// unresolved tells a search that has found nothing from one that EC2 has refused.
func unresolved(err error) bool { return IsPermanent(err) && hasCode(err, "") }
