package convert

import (
	"cmp"
	"encoding/json"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

func (a AWS) toMAPI(generic *scope, from *capiForm, into *mapiForm) {
	s := awsScope{generic, a, "AWSMachine.spec."}
	if s.isSet {
		s.root = "AWSMachineTemplate.spec.template.spec."
	}
	spec := awsSpecOf(from.Infra)
	if spec == nil {
		s.block(CodeInvalidProviderSpec, s.path("spec.infrastructureRef"), "it leads to nothing", "refer to an object that exists")
		return
	}
	s.checkIdentity()
	s.reportCAPAOnly(spec)

	config := &mapiv1.AWSMachineProviderConfig{
		TypeMeta:               metav1.TypeMeta{APIVersion: mapiv1.GroupVersion.String(), Kind: awsConfigKind},
		AMI:                    s.amiToMAPI(spec.AMI),
		InstanceType:           spec.InstanceType,
		KeyName:                lo.EmptyableToPtr(ptr.Deref(cmp.Or(spec.SSHKeyName, s.clusterSpec().SSHKeyName), "")),
		Tags:                   s.tagsToMAPI(spec.AdditionalTags),
		UserDataSecret:         s.userDataToMAPI(ptr.Deref(from.Spec.Bootstrap.DataSecretName, "")),
		CredentialsSecret:      &corev1.LocalObjectReference{Name: DefaultCredentialsSecret},
		BlockDevices:           s.volumesToMAPI(spec),
		MetadataServiceOptions: s.metadataOptionsToMAPI(spec.InstanceMetadataOptions, into.Annotations),
		MarketType:             mapiv1.MarketType(marketTypes.toMAPI(s.scope, s.root+"marketType", string(spec.MarketType))),
		CapacityReservationID:  ptr.Deref(spec.CapacityReservationID, ""),
	}
	if spec.IAMInstanceProfile != "" {
		config.IAMInstanceProfile = &mapiv1.AWSResourceReference{ID: &spec.IAMInstanceProfile}
	}
	if policy := confidentialComputes.toMAPI(s.scope, s.root+"cpuOptions.confidentialCompute", string(spec.CPUOptions.ConfidentialCompute)); policy != "" {
		config.CPUOptions = &mapiv1.CPUOptions{ConfidentialCompute: ptr.To(mapiv1.AWSConfidentialComputePolicy(policy))}
	}
	if options := spec.SpotMarketOptions; options != nil {
		config.SpotMarketOptions = &mapiv1.SpotMarketOptions{MaxPrice: lo.EmptyableToPtr(ptr.Deref(options.MaxPrice, ""))}
	}
	if s.controlPlane {
		config.LoadBalancers = s.clusterLoadBalancers()
	}
	s.networkToMAPI(spec, config)
	s.placementToMAPI(spec, from.Spec.FailureDomain, config)
	into.Provider, _ = json.Marshal(config) // API types always encode.

	if machine, isMachine := from.Infra.(*awsv1.AWSMachine); isMachine {
		s.describeInstance(machine, config, into)
	}
}

// describeInstance adds the labels and the annotation that Machine API writes once it has launched.
func (s awsScope) describeInstance(machine *awsv1.AWSMachine, config *mapiv1.AWSMachineProviderConfig, into *mapiForm) {
	if state := machine.Status.InstanceState; state != nil {
		into.Annotations[instanceStateAnnotation] = string(*state)
	}
	if !s.launched {
		return
	}
	if isSpot(&machine.Spec) {
		setIfAbsent(into.Labels, keys.SpotLabel, "") // OpenShift's health check for interrupted instances selects by it.
	}
	zone, _ := splitProviderID(*into.Spec.ProviderID)
	for key, value := range map[string]string{instanceTypeLabel: config.InstanceType, regionLabel: config.Placement.Region, zoneLabel: zone} {
		if value != "" {
			into.Labels[key] = value
		}
	}
}

func (s awsScope) amiToMAPI(ami awsv1.AMIReference) mapiv1.AWSResourceReference {
	if ptr.Deref(ami.ID, "") == "" {
		s.block(CodeAMIWithoutID, s.root+"ami", "Machine API cannot look up an image as CAPA does", "give the image's ID in ami.id")
		return mapiv1.AWSResourceReference{}
	}
	return mapiv1.AWSResourceReference{ID: ami.ID}
}

func (s awsScope) userDataToMAPI(name string) *corev1.LocalObjectReference {
	if name == "" {
		s.block(CodeMissingField, s.path("spec.bootstrap.dataSecretName"), "Machine API has no bootstrap providers, and needs a Secret", "name the user-data Secret")
		return nil
	}
	return &corev1.LocalObjectReference{Name: name}
}

func (s awsScope) reportCAPAOnly(spec *awsv1.AWSMachineSpec) {
	cloudInit, ignition := spec.CloudInit, ptr.Deref(spec.Ignition, awsv1.Ignition{})
	if cloudInit.SecureSecretsBackend == awsv1.SecretBackendSecretsManager {
		cloudInit.SecureSecretsBackend = "" // The webhook's default.
	}
	cloudInit.InsecureSkipSecretsManager = false // It asks for what Machine API always does.
	forSet(s.lose, s.root,
		field{"cloudInit", cloudInit != awsv1.CloudInit{}},
		field{"networkInterfaces", len(spec.NetworkInterfaces) > 0},
		field{"securityGroupOverrides", len(spec.SecurityGroupOverrides) > 0},
		field{"elasticIpPool", lo.FromPtr(spec.ElasticIPPool).PublicIpv4Pool != nil})
	forSet(s.loseAtLaunch, s.root,
		field{"ignition.proxy", ignition.Proxy != nil},
		field{"ignition.tls", ignition.TLS != nil},
		field{"capacityReservationPreference", prefersOtherCapacity(spec)},
		field{"cpuOptions.nestedVirtualization", spec.CPUOptions.NestedVirtualization == awsv1.NestedVirtualizationPolicyEnabled})
	forSet(func(path string) { s.noEffect(path, "an image that is given by its ID is not looked up") }, s.root,
		field{"ami.eksLookupType", spec.AMI.EKSOptimizedLookupType != nil},
		field{"imageLookupFormat", spec.ImageLookupFormat != ""},
		field{"imageLookupOrg", spec.ImageLookupOrg != ""},
		field{"imageLookupBaseOS", spec.ImageLookupBaseOS != ""})

	if ignition.StorageType != awsv1.IgnitionStorageTypeOptionUnencryptedUserData {
		s.warn(CodeLaunchDiffers, s.root+"ignition.storageType", "Machine API hands the user data straight to EC2, not through S3 or Secrets Manager", "use UnencryptedUserData")
	} else if ignition.Version != "" {
		s.noEffect(s.root+"ignition.version", "the user data goes to the instance as it is")
	}
}

// prefersOtherCapacity reports whether EC2 would choose otherwise without the preference: it takes the reservation that
// is named, or else any open one.
func prefersOtherCapacity(spec *awsv1.AWSMachineSpec) bool {
	usual := awsv1.CapacityReservationPreferenceOpen
	if ptr.Deref(spec.CapacityReservationID, "") != "" {
		usual = awsv1.CapacityReservationPreferenceOnly
	}
	return cmp.Or(spec.CapacityReservationPreference, usual) != usual
}
