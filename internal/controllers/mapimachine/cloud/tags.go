package cloud

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
)

const (
	nameTag          = "Name"
	clusterTagPrefix = "kubernetes.io/cluster/"
	capaTagPrefix    = "sigs.k8s.io/cluster-api-provider-aws/cluster/"
	owned            = "owned"
)

// tags adds the Infrastructure's tags to the given ones, and the two by which an instance is found, which no user's
// tag may override. The first value of a key wins.
func (c *Client) tags(own []mapiv1.TagSpecification) []ec2types.Tag {
	values := map[string]string{nameTag: c.machine.Name, clusterTagPrefix + c.clusterID: owned}
	add := func(key, value string) {
		if _, taken := values[key]; !taken && !strings.HasPrefix(key, clusterTagPrefix) {
			values[key] = value
		}
	}
	for _, tag := range own {
		add(tag.Name, tag.Value)
	}
	for _, tag := range c.platform.ResourceTags {
		add(tag.Key, tag.Value)
	}

	var tags []ec2types.Tag
	for _, key := range slices.Sorted(maps.Keys(values)) {
		tags = append(tags, ec2types.Tag{Key: &key, Value: aws.String(values[key])})
	}
	return tags
}

// correctTags adds and overwrites, and never removes.
func (c *Client) correctTags(ctx context.Context, instance Instance) (changed bool, err error) {
	wrong := slices.DeleteFunc(c.tags(c.config.Tags), func(tag ec2types.Tag) bool {
		value, present := instance.tags[*tag.Key]
		return present && value == *tag.Value
	})
	if len(wrong) == 0 {
		return false, nil
	}
	_, err = c.session.ec2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{instance.ID}, Tags: wrong})
	return err == nil, explain(err)
}
