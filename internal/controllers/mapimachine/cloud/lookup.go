package cloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
)

// How long look-ups are remembered.
const (
	justNow        = time.Second
	SearchLifetime = time.Minute      // what a filter or a name finds
	domainLifetime = 10 * time.Minute // a VPC's DHCP options
	factLifetime   = 24 * time.Hour   // zones and instance types
)

// resources are the references of a providerSpec, resolved. The same references always resolve to the same choice,
// whatever order EC2 lists them in: a repeated launch is idempotent only if its request is the same.
type resources struct {
	image      ec2types.Image
	subnetID   string
	groupIDs   []string
	wavelength bool
}

func (c *Client) resolve(ctx context.Context) (r resources, err error) {
	if r.image, err = c.image(ctx); err != nil {
		return r, err
	}
	if r.groupIDs, err = c.securityGroups(ctx); err != nil {
		return r, err
	}
	r.subnetID = aws.ToString(c.config.Subnet.ID)
	if r.subnetID != "" && c.config.PublicIP == nil {
		return r, nil
	}
	subnets, err := c.subnets(ctx)
	if err != nil {
		return r, err
	}
	subnet := subnets[0]
	r.subnetID = aws.ToString(subnet.SubnetId)
	if c.config.PublicIP != nil {
		r.wavelength, err = c.session.isWavelength(ctx, aws.ToString(subnet.AvailabilityZone))
	}
	return r, err
}

// search is a reference in EC2's terms.
type search struct {
	ids     []string
	filters []ec2types.Filter
}

func searchFor(ref mapiv1.AWSResourceReference) search {
	if id := aws.ToString(ref.ID); id != "" {
		return search{ids: []string{id}}
	}
	var s search
	for _, f := range ref.Filters {
		s.filters = append(s.filters, filter(f.Name, f.Values...))
	}
	return s
}

func filter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: values}
}

func (s search) String() string {
	terms := lo.Map(s.filters, func(f ec2types.Filter, _ int) string { return fmt.Sprintf("%s=%q", *f.Name, f.Values) })
	return strings.Join(slices.Concat(s.ids, terms), " ")
}

func (c *Client) image(ctx context.Context) (ec2types.Image, error) {
	s := searchFor(c.config.AMI)
	return remember(c.session, "image "+s.String(), c.searchLifetime, func() (ec2types.Image, error) {
		images, err := allPages(ctx, ec2.NewDescribeImagesPaginator(c.session.ec2, &ec2.DescribeImagesInput{ImageIds: s.ids, Filters: s.filters}),
			func(page *ec2.DescribeImagesOutput) []ec2types.Image { return page.Images })
		if err != nil || len(images) == 0 {
			return ec2types.Image{}, cmp.Or(err, misconfigured("%s.ami: no image in %s matches %s", specPath, c.Region(), s))
		}
		return slices.MaxFunc(images, func(a, b ec2types.Image) int {
			return cmp.Or(compare(a.CreationDate, b.CreationDate), compare(a.ImageId, b.ImageId))
		}), nil
	})
}

// subnets returns one or more, in the order of their ids.
func (c *Client) subnets(ctx context.Context) ([]ec2types.Subnet, error) {
	s := searchFor(c.config.Subnet)
	if zone := c.config.Placement.AvailabilityZone; zone != "" && s.ids == nil {
		s.filters = append(s.filters, filter("availability-zone", zone))
	}
	return remember(c.session, "subnet "+s.String(), c.searchLifetime, func() ([]ec2types.Subnet, error) {
		subnets, err := allPages(ctx, ec2.NewDescribeSubnetsPaginator(c.session.ec2, &ec2.DescribeSubnetsInput{SubnetIds: s.ids, Filters: s.filters}),
			func(page *ec2.DescribeSubnetsOutput) []ec2types.Subnet { return page.Subnets })
		if err != nil || len(subnets) == 0 {
			return nil, cmp.Or(err, misconfigured("%s.subnet: no subnet in %s matches %s", specPath, c.Region(), s))
		}
		slices.SortFunc(subnets, func(a, b ec2types.Subnet) int { return compare(a.SubnetId, b.SubnetId) })
		return subnets, nil
	})
}

// securityGroups lets a single reference match nothing: installers list groups that not every cluster has.
func (c *Client) securityGroups(ctx context.Context) ([]string, error) {
	searches := lo.Map(c.config.SecurityGroups, func(ref mapiv1.AWSResourceReference, _ int) search { return searchFor(ref) })
	return remember(c.session, fmt.Sprint("groups ", searches), c.searchLifetime, func() ([]string, error) {
		var ids []string
		for _, s := range searches {
			ids = append(ids, s.ids...)
			if s.filters == nil {
				continue
			}
			groups, err := allPages(ctx, ec2.NewDescribeSecurityGroupsPaginator(c.session.ec2, &ec2.DescribeSecurityGroupsInput{Filters: s.filters}),
				func(page *ec2.DescribeSecurityGroupsOutput) []ec2types.SecurityGroup { return page.SecurityGroups })
			if err != nil {
				return nil, err
			}
			ids = append(ids, lo.Map(groups, func(group ec2types.SecurityGroup, _ int) string { return aws.ToString(group.GroupId) })...)
		}
		if len(ids) == 0 {
			return nil, misconfigured("%s.securityGroups: no security group in %s matches %v; at least one must", specPath, c.Region(), searches)
		}
		slices.Sort(ids)
		return slices.Compact(ids), nil
	})
}

func (s *session) isWavelength(ctx context.Context, zone string) (bool, error) {
	return remember(s, "zone "+zone, factLifetime, func() (bool, error) {
		out, err := s.ec2.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{ZoneNames: []string{zone}})
		return err == nil && slices.ContainsFunc(out.AvailabilityZones, func(z ec2types.AvailabilityZone) bool {
			return aws.ToString(z.ZoneType) == "wavelength-zone"
		}), err
	})
}

// domains returns the domain names that DHCP hands out in a VPC. Without that option there is one, the empty name.
func (s *session) domains(ctx context.Context, vpcID string) ([]string, error) {
	return remember(s, "domains "+vpcID, domainLifetime, func() ([]string, error) {
		vpcs, err := s.ec2.DescribeVpcs(ctx, &ec2.DescribeVpcsInput{VpcIds: []string{vpcID}})
		if err != nil {
			return nil, err
		}
		if len(vpcs.Vpcs) == 0 || !strings.HasPrefix(aws.ToString(vpcs.Vpcs[0].DhcpOptionsId), "dopt-") {
			return []string{""}, nil
		}
		out, err := s.ec2.DescribeDhcpOptions(ctx, &ec2.DescribeDhcpOptionsInput{DhcpOptionsIds: []string{*vpcs.Vpcs[0].DhcpOptionsId}})
		if err != nil {
			return nil, err
		}
		return domainNames(out.DhcpOptions), nil
	})
}

func domainNames(sets []ec2types.DhcpOptions) []string {
	var names []string
	for _, set := range sets {
		for _, option := range set.DhcpConfigurations {
			if aws.ToString(option.Key) != "domain-name" {
				continue
			}
			for _, value := range option.Values {
				names = append(names, strings.Fields(aws.ToString(value.Value))...)
			}
		}
	}
	if names == nil {
		return []string{""}
	}
	return names
}

func compare(a, b *string) int { return cmp.Compare(aws.ToString(a), aws.ToString(b)) }
