package convert

import (
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

var authentications = enum{{mapiv1.MetadataServiceAuthenticationRequired, "required"}, {mapiv1.MetadataServiceAuthenticationOptional, "optional"}}

// metadataOptionsToCAPI takes the record of the instance's real options out of annotations, and prefers it to the spec.
// CAPA tries to enforce the result on a running instance, and without the right to, fails on every pass.
func (s awsScope) metadataOptionsToCAPI(from mapiv1.MetadataServiceOptions, annotations map[string]string) *awsv1.InstanceMetadataOptions {
	path := s.root + "metadataServiceOptions.authentication"
	tokens := awsv1.HTTPTokensState(authentications.toCAPI(s.scope, path, string(from.Authentication)))

	record, recorded := annotations[keys.MetadataOptionsAnnotation]
	delete(annotations, keys.MetadataOptionsAnnotation)
	if recorded && !s.isSet {
		return s.recordedMetadataOptions(record)
	}

	// A new Machine's options are about to be recorded, so it needs no warning.
	if from.Authentication == "" && (s.isSet || s.launched) {
		s.warn(CodeMetadataOptionsUnset, path,
			"AWS's defaults apply under Machine API, but CAPA's own allow IMDSv1 and set a hop limit of 1. "+
				"Only while machine-handover is installed does a new instance require IMDSv2 where AWS's do", "set it to Required, or to Optional")
	}
	if tokens == "" && !s.isDualStack() {
		return nil
	}
	options := s.launchMetadataOptions(tokens)
	return &options
}

// launchMetadataOptions returns the options nearest to those with which Machine API launches.
func (a AWS) launchMetadataOptions(tokens awsv1.HTTPTokensState) awsv1.InstanceMetadataOptions {
	options := awsv1.InstanceMetadataOptions{HTTPTokens: tokens}
	if a.isDualStack() {
		options.HTTPProtocolIPv6 = awsv1.InstanceMetadataEndpointStateEnabled
	}
	options.SetDefaults()
	return options
}

func (s awsScope) recordedMetadataOptions(value string) *awsv1.InstanceMetadataOptions {
	record, err := keys.ParseMetadataOptions(value)
	if err != nil {
		s.block(CodeInvalidValue, entry("metadata.annotations", keys.MetadataOptionsAnnotation), err.Error(), "remove it, and mapi-machine records the options again")
		return nil
	}
	options := &awsv1.InstanceMetadataOptions{
		HTTPTokens:              awsv1.HTTPTokensState(record.HTTPTokens),
		HTTPEndpoint:            awsv1.InstanceMetadataState(record.HTTPEndpoint),
		HTTPPutResponseHopLimit: int64(record.HTTPPutResponseHopLimit),
		HTTPProtocolIPv6:        awsv1.InstanceMetadataState(record.HTTPProtocolIPv6),
		InstanceMetadataTags:    awsv1.InstanceMetadataState(record.InstanceMetadataTags),
	}
	options.SetDefaults()
	return options
}

// metadataOptionsToMAPI also adds to annotations the record of a launched instance's options.
func (s awsScope) metadataOptionsToMAPI(from *awsv1.InstanceMetadataOptions, annotations map[string]string) mapiv1.MetadataServiceOptions {
	options := ptr.Deref(from, awsv1.InstanceMetadataOptions{})
	options.SetDefaults()
	prefix := s.root + "instanceMetadataOptions."

	if s.launched {
		annotations[keys.MetadataOptionsAnnotation] = keys.MetadataOptions{
			HTTPTokens:              string(options.HTTPTokens),
			HTTPEndpoint:            string(options.HTTPEndpoint),
			HTTPPutResponseHopLimit: int32(options.HTTPPutResponseHopLimit),
			HTTPProtocolIPv6:        string(options.HTTPProtocolIPv6),
			InstanceMetadataTags:    string(options.InstanceMetadataTags),
		}.String()
	} else {
		usual := s.launchMetadataOptions(options.HTTPTokens)
		forSet(s.loseAtLaunch, prefix,
			field{"httpEndpoint", options.HTTPEndpoint != usual.HTTPEndpoint},
			field{"httpPutResponseHopLimit", options.HTTPPutResponseHopLimit != usual.HTTPPutResponseHopLimit},
			field{"httpProtocolIpv6", options.HTTPProtocolIPv6 == awsv1.InstanceMetadataEndpointStateEnabled && !s.isDualStack()},
			field{"instanceMetadataTags", options.InstanceMetadataTags != usual.InstanceMetadataTags})
	}

	// "optional" is CAPA's default, and in a launched Machine the record says it. It need not enter the spec.
	if from == nil || s.launched && options.HTTPTokens == awsv1.HTTPTokensStateOptional {
		return mapiv1.MetadataServiceOptions{}
	}
	authentication := authentications.toMAPI(s.scope, prefix+"httpTokens", string(options.HTTPTokens))
	return mapiv1.MetadataServiceOptions{Authentication: mapiv1.MetadataServiceAuthentication(authentication)}
}
