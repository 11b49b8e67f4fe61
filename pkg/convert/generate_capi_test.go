package convert_test

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	cases "github.com/machine-handover/machine-handover/internal/testing/conversioncases"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// everyLoss lets the fields that only Cluster API has take part in round trips.
const everyLoss = "version,readinessGates,nodeDrainTimeoutSeconds,nodeVolumeDetachTimeoutSeconds,nodeDeletionTimeoutSeconds,configRef," +
	"propagation,machineNaming,cloudInit,networkInterfaces,securityGroupOverrides,elasticIpPool,proxy,tls,uncompressedUserData," +
	"capacityReservationPreference,nestedVirtualization,privateDnsName,assignPrimaryIPv6,additionalTags,hostAffinity," +
	"httpEndpoint,httpPutResponseHopLimit,httpProtocolIpv6,instanceMetadataTags"

func (g *generator) capiMachine() convert.Machine {
	template := g.capiTemplate()
	machine := &clusterv1.Machine{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: cases.Cluster.CAPINamespace, Name: "web-1", Labels: template.Labels, Annotations: template.Annotations,
	}}
	machine.Spec.Deletion.NodeDeletionTimeoutSeconds = ptr.To(pick[int32](g, 10, 0))
	if g.chance(8) {
		machine.Labels[clusterv1.MachineControlPlaneLabel] = ""
	} else if g.chance(2) {
		machine.OwnerReferences, machine.Labels[clusterv1.MachineSetNameLabel], machine.Spec.MinReadySeconds = ownedBy("web"), "web", nil
	}

	infra := &awsv1.AWSMachine{ObjectMeta: *machine.ObjectMeta.DeepCopy(), Spec: g.awsSpec()}
	infra.Name = pick(g, machine.Name, "own-name")
	maps.Copy(infra.Labels, g.entries("own=label"))
	if g.chance(2) {
		machine.Spec.ProviderID, infra.Spec.ProviderID, infra.Spec.InstanceID = providerID, ptr.To(providerID), ptr.To("i-0123")
		infra.Status.InstanceState = pick(g, nil, &awsv1.InstanceStateRunning)
	}
	machine.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{APIGroup: awsv1.GroupVersion.Group, Kind: "AWSMachine", Name: infra.Name}
	return convert.Machine{Machine: machine, Infra: infra}
}

func (g *generator) capiSet() convert.MachineSet {
	set := &clusterv1.MachineSet{ObjectMeta: metav1.ObjectMeta{
		Namespace: cases.Cluster.CAPINamespace, Name: "web", Labels: g.entries(setLabels...), Annotations: g.entries(setAnnotations...),
	}}
	g.filler.Fill(&set.Spec)
	set.Spec.ClusterName, set.Labels[clusterv1.ClusterNameLabel] = "demo", "demo"
	set.Spec.Deletion.Order = pick[clusterv1.MachineSetDeletionOrder](g, "", "Random", "Newest", "Oldest")
	set.Spec.Template = g.capiTemplate()
	labels := set.Spec.Template.Labels
	labels["pool"] = "web"
	set.Spec.Selector = g.selector(labels)
	if g.chance(3) {
		labels[clusterv1.MachineSetNameLabel] = "web"
		set.Spec.Selector = metav1.LabelSelector{MatchLabels: map[string]string{clusterv1.MachineSetNameLabel: "web"}}
	}
	set.Spec.Selector.MatchLabels[clusterv1.ClusterNameLabel] = "demo"

	template := &awsv1.AWSMachineTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: "own-name", Labels: g.entries("own=label"), Annotations: g.entries("own=note")}}
	template.Spec.Template.ObjectMeta.Labels, template.Spec.Template.Spec = g.entries("for=machines"), g.awsSpec()
	if g.chance(2) {
		template.Name = g.converter.TemplateName(set.Name, template)
		template.Labels[convert.TemplateLabel], template.Labels[clusterv1.ClusterNameLabel] = set.Name, "demo"
	}
	set.Spec.Template.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{APIGroup: awsv1.GroupVersion.Group, Kind: "AWSMachineTemplate", Name: template.Name}
	return convert.MachineSet{MachineSet: set, Template: template}
}

func (g *generator) capiTemplate() (template clusterv1.MachineTemplateSpec) {
	template.Labels = g.entries(slices.Concat(sharedLabels, roleLabels, []string{"cluster.x-k8s.io/watch-filter=a"})...)
	template.Labels[clusterv1.ClusterNameLabel] = "demo"
	template.Annotations = g.entries(append([]string{
		clusterv1.DeleteMachineAnnotation + "=", clusterv1.DeleteMachineAnnotation + "=yes", clusterv1.ExcludeNodeDrainingAnnotation + "=",
		clusterv1.MachineSkipRemediationAnnotation + "=", clusterv1.PreDrainDeleteHookAnnotationPrefix + "/quorum=",
		clusterv1.PreDrainDeleteHookAnnotationPrefix + "/example.com_._backup=storage", clusterv1.PreTerminateDeleteHookAnnotationPrefix + "/logs=collector",
	}, sharedAnnotations...)...)
	template.Annotations[convert.AcceptLossAnnotation] = everyLoss

	spec := &template.Spec
	g.filler.Fill(spec)
	spec.ClusterName, spec.ProviderID, spec.FailureDomain = "demo", "", pick(g, "", "us-east-1a")
	spec.Bootstrap.DataSecretName = ptr.To(pick(g, "worker-user-data", "gpu-user-data"))
	spec.Taints = some(g,
		clusterv1.MachineTaint{Key: "gpu", Value: "true", Effect: corev1.TaintEffectNoSchedule, Propagation: clusterv1.MachineTaintPropagationAlways},
		clusterv1.MachineTaint{Key: "gpu", Effect: corev1.TaintEffectNoExecute, Propagation: clusterv1.MachineTaintPropagationOnInitialization})
	return template
}

func (g *generator) awsSpec() (s awsv1.AWSMachineSpec) {
	g.filler.Fill(&s)
	s.ProviderID, s.InstanceID, s.AMI.ID, s.InstanceType = nil, nil, ptr.To("ami-1"), "m6i.large"
	s.NetworkInterfaceType = pick[awsv1.NetworkInterfaceType](g, "", "interface", "efa")
	s.CPUOptions.ConfidentialCompute = pick[awsv1.AWSConfidentialComputePolicy](g, "", "Disabled")
	s.AdditionalSecurityGroups = append(s.AdditionalSecurityGroups, awsv1.AWSResourceReference{ID: ptr.To("sg-1")})
	if s.Subnet == nil || s.Subnet.Filters == nil {
		s.Subnet = &awsv1.AWSResourceReference{ID: ptr.To("subnet-1")}
	} else {
		s.Subnet.ID = pick(g, nil, ptr.To("subnet-1"))
	}
	if s.Ignition != nil {
		s.Ignition.StorageType = pick(g, awsv1.IgnitionStorageTypeOptionUnencryptedUserData, awsv1.IgnitionStorageTypeOptionClusterObjectStore)
	}
	if options := s.InstanceMetadataOptions; options != nil {
		state := func() awsv1.InstanceMetadataState { return pick[awsv1.InstanceMetadataState](g, "enabled", "disabled") }
		*options = awsv1.InstanceMetadataOptions{HTTPTokens: pick[awsv1.HTTPTokensState](g, "required", "optional"),
			HTTPPutResponseHopLimit: pick[int64](g, 1, 2), HTTPEndpoint: state(), HTTPProtocolIPv6: state(), InstanceMetadataTags: state()}
	}
	s.AdditionalTags = awsv1.Tags{}
	for range g.Intn(4) {
		key, value := g.tag()
		s.AdditionalTags[key] = value
	}
	if s.MarketType = pick[awsv1.MarketType](g, "", "", "Spot", "OnDemand", "CapacityBlock"); s.MarketType == "OnDemand" || s.MarketType == "CapacityBlock" {
		s.SpotMarketOptions, s.CapacityReservationID = nil, ptr.To("cr-1")
	} else {
		s.CapacityReservationID = nil
	}
	g.correctHost(&s)
	if s.RootVolume != nil {
		g.correctVolume(s.RootVolume)
	}
	for i := range s.NonRootVolumes {
		s.NonRootVolumes[i].DeviceName = fmt.Sprint("/dev/sd", i)
		g.correctVolume(&s.NonRootVolumes[i])
	}
	return s
}

func (g *generator) correctHost(s *awsv1.AWSMachineSpec) {
	if s.PlacementGroupPartition = 0; s.PlacementGroupName != "" {
		s.PlacementGroupPartition = pick[int64](g, 0, 7)
	}
	s.HostID, s.HostAffinity = nil, ptr.To("default")
	switch s.Tenancy = pick(g, "", "default", "dedicated", "host", "host"); {
	case s.Tenancy != "host":
		s.DynamicHostAllocation = nil
	case s.DynamicHostAllocation != nil:
		s.HostAffinity = ptr.To("host")
	default:
		s.HostID, s.HostAffinity = pick(g, nil, ptr.To("h-0123456789abcdef0")), ptr.To(pick(g, "default", "host"))
	}
}

func (g *generator) correctVolume(v *awsv1.Volume) {
	v.Size, v.Throughput = 120, nil
	switch v.Type = pick[awsv1.VolumeType](g, "", "gp2", "gp3", "io1"); v.Type {
	case "gp3":
		v.Throughput = pick(g, nil, ptr.To[int64](250))
	case "io1":
		v.IOPS = 9000
	}
}
