package convert

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

var (
	interfaceTypes       = enum{{"ENA", "interface"}, {"EFA", "efa"}}
	confidentialComputes = same("Disabled", "AMDEncryptedVirtualizationNestedPaging")
	marketTypes          = same("OnDemand", "Spot", "CapacityBlock")

	// validKeyName is what CAPA's webhook accepts.
	validKeyName = regexp.MustCompile(`^[[:graph:]]([[:print:]]*[[:graph:]])?$`)
)

func (a AWS) toCAPI(generic *scope, from *mapiForm, into *capiForm) {
	s := awsScope{generic, a, generic.path("spec.providerSpec.value.")}
	config := s.decode(from.Provider)
	if config == nil {
		return
	}
	s.reportIgnored(config)
	s.checkCredentials(lo.FromPtr(config.CredentialsSecret).Name)
	s.checkEndpoints()
	s.checkLoadBalancers(config.LoadBalancers)

	spec := awsSpecOf(into.Infra)
	*spec = awsv1.AWSMachineSpec{
		AMI:                     s.amiToCAPI(config.AMI),
		InstanceType:            s.instanceTypeToCAPI(config.InstanceType),
		IAMInstanceProfile:      s.idOf(s.root+"iamInstanceProfile", lo.FromPtr(config.IAMInstanceProfile)),
		SSHKeyName:              s.keyNameToCAPI(ptr.Deref(config.KeyName, "")),
		AdditionalTags:          s.tagsToCAPI(config.Tags),
		InstanceMetadataOptions: s.metadataOptionsToCAPI(config.MetadataServiceOptions, into.Annotations),
		// The user data goes to the instance as it is, so no Ignition version is needed.
		Ignition: &awsv1.Ignition{StorageType: awsv1.IgnitionStorageTypeOptionUnencryptedUserData},
	}
	if config.CPUOptions != nil {
		policy := string(ptr.Deref(config.CPUOptions.ConfidentialCompute, ""))
		spec.CPUOptions.ConfidentialCompute = awsv1.AWSConfidentialComputePolicy(confidentialComputes.toCAPI(s.scope, s.root+"cpuOptions.confidentialCompute", policy))
	}
	s.networkToCAPI(config, spec)
	s.volumesToCAPI(config.BlockDevices, spec)
	s.placementToCAPI(config, spec)
	s.marketToCAPI(config, spec)
	if isSpot(spec) {
		setIfAbsent(into.Labels, keys.SpotLabel, "")
	}

	into.Spec.FailureDomain = config.Placement.AvailabilityZone
	into.Spec.Bootstrap.DataSecretName = ptr.To(s.userDataToCAPI(lo.FromPtr(config.UserDataSecret).Name))
	if machine, isMachine := into.Infra.(*awsv1.AWSMachine); isMachine {
		s.instanceToCAPI(into, machine)
	}
}

func (s awsScope) reportIgnored(config *mapiv1.AWSMachineProviderConfig) {
	if v := config.APIVersion; v != "" && v != mapiv1.GroupVersion.String() && v != legacyAWSAPIVersion {
		s.warn(CodeNoEffect, s.root+"apiVersion", "Machine API reads it as "+mapiv1.GroupVersion.String(), "write that")
	}
	if config.Kind != "" && config.Kind != awsConfigKind {
		s.warn(CodeNoEffect, s.root+"kind", "Machine API reads it as "+awsConfigKind, "write that")
	}
	forSet(s.ignoredByMAPI, s.root, field{"metadata", !reflect.ValueOf(config.ObjectMeta).IsZero()})
}

// instanceToCAPI tells CAPA which instance is the Machine's. Without the providerID it would launch another.
func (s awsScope) instanceToCAPI(into *capiForm, machine *awsv1.AWSMachine) {
	setInstanceIDs(&machine.Spec, into.Spec.ProviderID)
	if s.launched && machine.Spec.InstanceID == nil {
		s.block(CodeInvalidValue, "spec.providerID", fmt.Sprintf("%q names no EC2 instance", into.Spec.ProviderID), "write aws:///<zone>/<instance ID>")
	}
	machine.Status.InstanceState = lo.EmptyableToPtr(awsv1.InstanceState(into.Annotations[instanceStateAnnotation]))
	delete(into.Annotations, instanceStateAnnotation)
}

// idOf returns the ID in a reference, and reports the other ways to refer, which Machine API then ignores.
func (s awsScope) idOf(path string, ref mapiv1.AWSResourceReference) string {
	forSet(s.ignoredByMAPI, path, field{".arn", ptr.Deref(ref.ARN, "") != ""}, field{".filters", len(ref.Filters) > 0})
	return ptr.Deref(ref.ID, "")
}

func (s awsScope) amiToCAPI(ami mapiv1.AWSResourceReference) awsv1.AMIReference {
	if ptr.Deref(ami.ID, "") == "" {
		s.block(CodeAMIWithoutID, s.root+"ami", "Cluster API cannot find an image by filters or ARN", "give the image's ID in ami.id")
		return awsv1.AMIReference{}
	}
	return awsv1.AMIReference{ID: ptr.To(s.idOf(s.root+"ami", ami))}
}

func (s awsScope) instanceTypeToCAPI(instanceType string) string {
	if len(instanceType) < 2 {
		s.block(CodeMissingField, s.root+"instanceType", "Cluster API has no default instance type", "name one, such as m6i.xlarge")
	}
	return instanceType
}

func (s awsScope) keyNameToCAPI(name string) *string {
	if name != "" && !validKeyName.MatchString(name) {
		s.block(CodeInvalidValue, s.root+"keyName", "CAPA does not accept this name", "use a key pair named in ASCII, without spaces at either end")
		name = ""
	}
	if name == "" && ptr.Deref(s.clusterSpec().SSHKeyName, "") == "" {
		return nil
	}
	return &name // An empty name keeps CAPA from using the AWSCluster's key.
}

func (s awsScope) userDataToCAPI(name string) string {
	if name == "" {
		s.warn(CodeDefaulted, s.root+"userDataSecret", "Cluster API needs user data, and gets Machine API's default, "+defaultUserData, "name the Secret")
	}
	return cmp.Or(name, defaultUserData)
}

func (s awsScope) marketToCAPI(config *mapiv1.AWSMachineProviderConfig, spec *awsv1.AWSMachineSpec) {
	market := awsv1.MarketType(marketTypes.toCAPI(s.scope, s.root+"marketType", string(config.MarketType)))
	spot, reserved := config.SpotMarketOptions != nil || market == awsv1.MarketTypeSpot, config.CapacityReservationID != ""
	switch {
	case spot && reserved:
		s.block(CodeInvalidValue, s.root+"capacityReservationId", "a spot instance cannot use a capacity reservation", "remove one of the two")
	case spot && market != "" && market != awsv1.MarketTypeSpot:
		s.block(CodeInvalidValue, s.root+"marketType", fmt.Sprintf("%s contradicts spotMarketOptions", market), "remove one of the two")
	case market == awsv1.MarketTypeCapacityBlock && !reserved:
		s.block(CodeMissingField, s.root+"capacityReservationId", "the market type CapacityBlock needs a reservation", "give the reservation's ID")
	default:
		spec.MarketType, spec.CapacityReservationID = market, lo.EmptyableToPtr(config.CapacityReservationID)
		if options := config.SpotMarketOptions; options != nil {
			spec.SpotMarketOptions = &awsv1.SpotMarketOptions{MaxPrice: lo.EmptyableToPtr(ptr.Deref(options.MaxPrice, ""))}
		}
	}
}

// checkCredentials makes sure that both APIs act in the same AWS account. Cluster API has one identity for the cluster.
func (s awsScope) checkCredentials(secret string) {
	s.checkIdentity()
	if secret == "" || secret == DefaultCredentialsSecret {
		return
	}
	const why = "Cluster API uses the cluster's default credentials for every Machine, and "
	path, wayOut := s.root+"credentialsSecret.name", "name "+DefaultCredentialsSecret
	if s.SameCredentials == nil {
		s.block(CodeCredentialsUnverified, path, why+"Secret "+secret+" is not at hand to compare with them", wayOut+", or convert with access to both Secrets")
	} else if equal, err := s.SameCredentials(secret); err != nil {
		s.block(CodeCredentialsUnverified, path, fmt.Sprintf("%sSecret %s cannot be compared with them: %v", why, secret, err), wayOut+", or make both Secrets readable")
	} else if !equal {
		s.block(CodeCredentialsDiffer, path, why+"Secret "+secret+" holds others, which may be another account's", wayOut+", or leave this object to Machine API")
	}
}

func (s awsScope) checkIdentity() {
	if ref := s.clusterSpec().IdentityRef; ref != nil && (ref.Kind != awsv1.ControllerIdentityKind || ref.Name != awsv1.AWSClusterControllerIdentityName) {
		s.block(CodeCredentialsDiffer, "AWSCluster.spec.identityRef",
			fmt.Sprintf("Cluster API acts as %s %s, which may be another account than Machine API's", ref.Kind, ref.Name),
			"point it at AWSClusterControllerIdentity default")
	}
}

func (s awsScope) checkEndpoints() {
	for i, endpoint := range lo.FromPtr(s.Status).ServiceEndpoints {
		if endpoint.Name == "ec2" {
			s.warn(CodeEndpointIgnored, item("Infrastructure.status.platformStatus.aws.serviceEndpoints", i),
				"CAPA calls the region's usual EC2 endpoint, not "+endpoint.URL,
				"unless the cluster may reach that one, leave this object to Machine API")
		}
	}
}

func isSpot(spec *awsv1.AWSMachineSpec) bool {
	return spec.SpotMarketOptions != nil || spec.MarketType == awsv1.MarketTypeSpot
}
