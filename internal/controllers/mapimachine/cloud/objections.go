package cloud

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	configv1 "github.com/openshift/api/config/v1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// Objection is something that CAPA would do otherwise than we do, for a cause that only EC2 knows.
type Objection struct{ Reason, Message string }

// Stands reports whether there is an objection that no admin can accept.
func (o *Objection) Stands() bool { return o != nil && o.Reason != mapi.ReasonVolumeTags }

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
	if found, err := c.instanceObjection(ctx, instance); found != nil || err != nil {
		return found, err
	}
	return c.volumeObjection(ctx, instance.HasOthersVolumes)
}

func (c *Client) instanceObjection(ctx context.Context, instance Instance) (*Objection, error) {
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
	if found, err := c.networkObjection(ctx); found != nil || err != nil {
		return found, err
	}
	return c.volumeObjection(ctx, false)
}

func (c *Client) networkObjection(ctx context.Context) (*Objection, error) {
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

// volumeObjection cannot look at the volumes' tags, for lack of the right. And any PersistentVolume may come to the
// instance later, so one in the cluster is enough. The cluster's own tags are on all of them already.
func (c *Client) volumeObjection(ctx context.Context, atRisk bool) (objected *Objection, err error) {
	var names []string
	for _, tag := range c.config.Tags {
		if tag.Name != nameTag && !strings.HasPrefix(tag.Name, clusterTagPrefix) &&
			!slices.Contains(c.platform.ResourceTags, configv1.AWSResourceTag{Key: tag.Name, Value: tag.Value}) {
			names = append(names, tag.Name)
		}
	}
	if len(names) > 0 && !atRisk {
		atRisk, err = remember(c.session, "volumes", c.searchLifetime, func() (bool, error) {
			volumes := &corev1.PersistentVolumeList{}
			err := c.live.List(ctx, volumes, client.Limit(1))
			return len(volumes.Items) > 0, err
		})
	}
	if len(names) == 0 || !atRisk {
		return nil, err
	}
	return objection(mapi.ReasonVolumeTags, "CAPA would put the tags %s on every PersistentVolume that is attached to the instance, over any value of its own. "+
		"A return does not undo that", strings.Join(lo.Uniq(names), ", ")), nil
}
