package convert

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
)

// CAPA's limits. Its own Tags.Validate names no item, and compiles this pattern on every call.
const maxTags, longestTagKey, longestTagValue = 50, 128, 256

var validTagText = regexp.MustCompile(`^[a-zA-Z0-9\s_.:=+@/-]*$`)

// isReservedTag reports whether Machine API drops a user's tag with this key.
func isReservedTag(key string) bool {
	return key == "Name" || strings.HasPrefix(key, awsv1.NameKubernetesAWSCloudProviderPrefix)
}

// isOwnershipTag reports whether this is the tag that both APIs put on every instance unasked.
func (s awsScope) isOwnershipTag(key, value string) bool {
	return key == awsv1.ClusterAWSCloudProviderTagKey(s.cluster.Name) && value == string(awsv1.ResourceLifecycleOwned)
}

func (a AWS) clusterTags() []configv1.AWSResourceTag { return lo.FromPtr(a.Status).ResourceTags }

// ClusterTags returns those of the Infrastructure's tags that Machine API applies and CAPA accepts.
func (a AWS) ClusterTags() awsv1.Tags {
	s, tags := awsScope{scope: &scope{}, AWS: a}, awsv1.Tags{}
	s.addClusterTags(tags)
	return tags
}

func (s awsScope) addClusterTags(tags awsv1.Tags) {
	for i, tag := range s.clusterTags() {
		if _, repeated := tags[tag.Key]; !repeated && !isReservedTag(tag.Key) {
			s.addTag(tags, item("Infrastructure.status.platformStatus.aws.resourceTags", i), tag.Key, tag.Value)
		}
	}
}

// tagsToCAPI returns the tags that Machine API applies: the spec's, then the cluster's; the first of each key. Where
// there is an AWSCluster to hold the cluster's, they are not frozen into the result.
func (s awsScope) tagsToCAPI(from []mapiv1.TagSpecification) awsv1.Tags {
	tags := awsv1.Tags{}
	for i, tag := range from {
		_, repeated := tags[tag.Name]
		switch path := item(s.root+"tags", i); {
		case s.isOwnershipTag(tag.Name, tag.Value):
		case isReservedTag(tag.Name):
			s.noEffect(path, "Machine API drops the tag "+tag.Name+", so Cluster API does not get it")
		case repeated:
			s.noEffect(path, "an earlier tag is named "+tag.Name+", and wins")
		default:
			s.addTag(tags, path, tag.Name, tag.Value)
		}
	}
	if len(tags) > 0 && s.isSet {
		s.warn(CodeVolumesTagged, s.root+"tags", "CAPA also puts them on each PersistentVolume that is attached to an instance, over any tag of the same key", "")
	}
	all := maps.Clone(tags)
	s.addClusterTags(all)
	s.checkTagCount(all)
	return unlessEmpty(lo.Ternary(s.AWSCluster == nil, all, tags))
}

// checkTagCount holds a launch to EC2's limit, which counts the AWSCluster's tags and CAPA's own.
func (s awsScope) checkTagCount(tags awsv1.Tags) {
	const addedByCAPA = 5
	all := maps.Clone(tags)
	maps.Copy(all, s.clusterSpec().AdditionalTags)
	maps.DeleteFunc(all, func(key, value string) bool { return s.isOwnershipTag(key, value) })
	if over := len(all) + addedByCAPA - maxTags; over > 0 {
		s.blockLaunch(CodeInvalidValue, s.root+"tags", fmt.Sprintf(
			"with the cluster's tags and the %d that CAPA adds, an instance would have more than the %d that EC2 allows", addedByCAPA, maxTags),
			fmt.Sprintf("remove %d", over))
	}
}

func (s awsScope) addTag(tags awsv1.Tags, path, key, value string) {
	switch {
	case key == "" || len(key) > longestTagKey || len(value) > longestTagValue:
		s.block(CodeInvalidValue, path, fmt.Sprintf("a tag's key has 1 to %d characters, and its value at most %d", longestTagKey, longestTagValue), "rename or shorten it")
	case strings.HasPrefix(key, "aws:"):
		s.block(CodeInvalidValue, path, "keys that start with aws: are reserved", "rename the tag")
	case !validTagText.MatchString(key) || !validTagText.MatchString(value):
		s.block(CodeInvalidValue, path, "CAPA does not accept a character in the tag "+key, "use only ASCII letters, digits, spaces and _.:/=+-@")
	case len(tags) == maxTags:
		s.block(CodeInvalidValue, path, fmt.Sprintf("CAPA takes at most %d tags, counting the cluster's", maxTags), "remove some")
	default:
		tags[key] = value
	}
}

func (s awsScope) tagsToMAPI(from awsv1.Tags) (tags []mapiv1.TagSpecification) {
	for _, key := range sortedKeys(from) {
		switch value := from[key]; {
		case s.isOwnershipTag(key, value), slices.Contains(s.clusterTags(), configv1.AWSResourceTag{Key: key, Value: value}):
			// Machine API adds it anyway.
		case isReservedTag(key):
			s.loseAtLaunch(entry(s.root+"additionalTags", key))
		default:
			tags = append(tags, mapiv1.TagSpecification{Name: key, Value: value})
		}
	}
	return tags
}
