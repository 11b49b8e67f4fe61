package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
)

// Decode reads a providerSpec as a launch would.
func Decode(spec mapiv1.ProviderSpec) (*mapiv1.AWSMachineProviderConfig, error) {
	return decode(spec, false)
}

// AccountRequiresIMDSv2 reports the account's default in the region. OpenShift does not grant the right to ask, and
// without it the answer is not known.
func (c *Client) AccountRequiresIMDSv2(ctx context.Context) (requires, known bool, err error) {
	answer, err := remember(c.session, "metadata defaults", c.searchLifetime, func() (*bool, error) {
		out, err := c.session.ec2.GetInstanceMetadataDefaults(ctx, &ec2.GetInstanceMetadataDefaultsInput{})
		if err != nil {
			return nil, lo.Ternary(IsPermanent(explain(err)), nil, err)
		}
		return new(lo.FromPtr(out.AccountLevel).HttpTokens == ec2types.HttpTokensStateRequired), nil
	})
	return lo.FromPtr(answer), answer != nil, err
}

// ImageRequiresIMDSv2 is false for an image that does not exist.
func (c *Client) ImageRequiresIMDSv2(ctx context.Context, id string) (bool, error) {
	image, err := c.with(mapiv1.AWSMachineProviderConfig{AMI: mapiv1.AWSResourceReference{ID: &id}}).image(ctx)
	return image.ImdsSupport == ec2types.ImdsSupportValuesV20, lo.Ternary(IsPermanent(err), nil, err)
}

// GroupsMatching returns the ids of the security groups that the filters find.
func (c *Client) GroupsMatching(ctx context.Context, filters []mapiv1.Filter) ([]string, error) {
	ids, err := c.with(mapiv1.AWSMachineProviderConfig{SecurityGroups: []mapiv1.AWSResourceReference{{Filters: filters}}}).securityGroups(ctx)
	return ids, lo.Ternary(unresolved(err), nil, err)
}

// DualStack reports whether the cluster has both IP families.
func (c *Client) DualStack() bool { return isDualStack(c.platform.IPFamily) }

func isDualStack(family configv1.IPFamilyType) bool {
	return family == configv1.DualStackIPv4Primary || family == configv1.DualStackIPv6Primary
}

func (c *Client) with(config mapiv1.AWSMachineProviderConfig) *Client {
	other := *c
	config.Placement, other.config = c.config.Placement, &config
	return &other
}
