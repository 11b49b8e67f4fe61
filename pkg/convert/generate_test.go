package convert_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand"
	"slices"
	"strconv"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	"sigs.k8s.io/randfill"

	cases "github.com/machine-handover/machine-handover/internal/testing/conversioncases"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// generator makes objects that convert. It fills every field at random, also one that a later API adds, and then
// corrects only what would be refused.
type generator struct {
	*rand.Rand
	filler    *randfill.Filler
	platform  convert.AWS
	converter *convert.Converter
}

var plainPlatform = cases.Case{}.Platform()

func newGenerator(seed int) *generator {
	g := &generator{Rand: rand.New(rand.NewSource(int64(seed)))}
	g.filler = randfill.New().RandSource(g.Rand).NilChance(0.4).NumElements(1, 3).Funcs(
		func(s *string, _ randfill.Continue) { *s = g.word() },
		func(n *int64, _ randfill.Continue) { *n = pick[int64](g, 0, 3000) },
		func(n *int32, _ randfill.Continue) { *n = pick[int32](g, 0, 10, 200) },
		func(m *metav1.ObjectMeta, _ randfill.Continue) { m.Name = pick(g, "", "", "name") },
		func(f *mapiv1.Filter, _ randfill.Continue) {
			*f = mapiv1.Filter{Name: g.word(), Values: []string{g.word()}}
		},
		func(f *awsv1.Filter, _ randfill.Continue) {
			*f = awsv1.Filter{Name: g.word(), Values: []string{g.word()}}
		},
		func(t *mapiv1.TagSpecification, _ randfill.Continue) { t.Name, t.Value = g.tag() },
	)

	g.platform = plainPlatform
	g.platform.Status = &configv1.AWSPlatformStatus{Region: "us-east-1", IPFamily: pick(g, "", configv1.IPv4, configv1.DualStackIPv4Primary, configv1.DualStackIPv6Primary)}
	if g.chance(2) {
		g.platform.Status.ResourceTags = []configv1.AWSResourceTag{{Key: "cost", Value: "owned"}}
	}
	g.platform.AWSCluster = &awsv1.AWSCluster{Spec: awsv1.AWSClusterSpec{
		SSHKeyName:  pick(g, nil, nil, ptr.To("cluster-key")),
		NetworkSpec: awsv1.NetworkSpec{Subnets: awsv1.Subnets{{ID: "subnet-1", IsPublic: true}}},
	}}
	if g.chance(5) {
		g.platform.Status, g.platform.AWSCluster = nil, nil
	}
	g.converter = convert.New(cases.Cluster, g.platform)
	return g
}

func pick[T any](g *generator, values ...T) T { return values[g.Intn(len(values))] }

// some returns a few of the values, in any order.
func some[T any](g *generator, values ...T) (chosen []T) {
	for _, i := range g.Perm(len(values)) {
		if g.chance(3) {
			chosen = append(chosen, values[i])
		}
	}
	return chosen
}

func (g *generator) chance(oneIn int) bool { return g.Intn(oneIn) == 0 }

func (g *generator) word() string { return pick(g, "", "alpha", "beta", "gamma", "7", "arn:delta") }

func (g *generator) tag() (key, value string) {
	return pick(g, "team", "cost", "app", "Name", "kubernetes.io/cluster/demo", "kubernetes.io/cluster/other"), pick(g, "", "owned", "7")
}

// entries returns a few of the given "key=value" pairs.
func (g *generator) entries(pairs ...string) map[string]string {
	m := map[string]string{}
	for _, pair := range some(g, pairs...) {
		key, value, _ := strings.Cut(pair, "=")
		m[key] = value
	}
	return m
}

const (
	mo         = "machine.openshift.io/"
	providerID = "aws:///us-east-1a/i-0123"
)

var (
	sharedLabels      = []string{"team=web", "node-role.kubernetes.io/infra=", "node-role.kubernetes.io/worker=true", "node.cluster.x-k8s.io/pool=a", mo + "interruptible-instance=", mo + "custom=1"}
	roleLabels        = []string{mo + "cluster-api-machine-role=worker", mo + "cluster-api-machine-role=infra", mo + "cluster-api-machine-type=worker", mo + "cluster-api-cluster=demo"}
	sharedAnnotations = []string{"note=a <b>", "empty=", mo + "custom=1"}
	setAnnotations    = []string{"note=a", mo + "vCPU=2", mo + "memoryMb=8192", mo + "GPU=none", "capacity.cluster-autoscaler.kubernetes.io/cpu=2",
		"capacity.cluster-autoscaler.kubernetes.io/memory=1Gi", mo + "cluster-api-autoscaler-node-group-min-size=1", "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size=2",
		keys.MAPIMaxSize + "=5", keys.CAPIMaxSize + "=6", keys.CapacityPrefix + "labels=team=own,arch=arm64", mo + "autoscaling-options-a=1", "cluster.x-k8s.io/autoscaling-options-b=2"}
	setLabels = []string{"team=web", "app.kubernetes.io/instance=fleet", "cluster.x-k8s.io/watch-filter=a"}
)

func (g *generator) mapiMachine() *mapiv1.Machine {
	template := g.mapiTemplate()
	machine := &mapiv1.Machine{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: cases.Cluster.MAPINamespace, Name: "web-1", Labels: template.Labels, Annotations: template.Annotations,
	}}
	if g.chance(8) {
		machine.Labels[mo+"cluster-api-machine-role"] = "master"
	} else if g.chance(2) {
		machine.OwnerReferences = ownedBy("web")
	}
	if g.chance(2) {
		machine.Spec.ProviderID = ptr.To(providerID)
		maps.Copy(machine.Labels, g.entries(mo+"instance-type=m6i.large", mo+"region=us-east-1", mo+"zone=us-east-1a", mo+"zone=stale"))
		record := keys.MetadataOptions{HTTPTokens: pick(g, "required", "optional"), HTTPPutResponseHopLimit: pick[int32](g, 1, 2)}
		maps.Copy(machine.Annotations, g.entries(mo+"instance-state=running", mo+"instance-state=Unknown", keys.MetadataOptionsAnnotation+"="+record.String()))
	}
	return machine
}

func ownedBy(set string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{Kind: "MachineSet", Name: set, Controller: ptr.To(true)}}
}

func (g *generator) mapiSet() *mapiv1.MachineSet {
	set := &mapiv1.MachineSet{ObjectMeta: metav1.ObjectMeta{
		Namespace: cases.Cluster.MAPINamespace, Name: "web", Labels: g.entries(setLabels...), Annotations: g.entries(setAnnotations...),
	}}
	g.filler.Fill(&set.Spec.Replicas)
	g.filler.Fill(&set.Spec.MinReadySeconds)
	set.Spec.DeletePolicy = pick(g, "", "Random", "Newest", "Oldest")
	set.Spec.Template = g.mapiTemplate()
	set.Spec.Template.Labels["pool"] = "web"
	// A role that only the Machine has stays in Machine API, so no set that converts selects by it.
	set.Spec.Selector = g.selector(lo.OmitBy(set.Spec.Template.Labels, func(key, _ string) bool {
		return strings.HasPrefix(key, "node-role.") && !lo.HasKey(set.Spec.Template.Spec.Labels, key)
	}))
	return set
}

func (g *generator) selector(labels map[string]string) metav1.LabelSelector {
	selector := metav1.LabelSelector{MatchLabels: map[string]string{}}
	for _, key := range append(some(g, slices.Sorted(maps.Keys(labels))...), "pool") {
		if strings.HasPrefix(key, "cluster.x-k8s.io/") {
			continue
		} else if g.chance(4) {
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{labels[key]}})
		} else {
			selector.MatchLabels[key] = labels[key]
		}
	}
	return selector
}

func (g *generator) mapiTemplate() (template mapiv1.MachineTemplateSpec) {
	template.Name, template.Spec.Namespace = pick(g, "", "", "name"), pick(g, "", "", "namespace")
	template.Labels = g.entries(slices.Concat(sharedLabels, roleLabels, []string{"cluster.x-k8s.io/set-name=old"})...)
	template.Annotations = g.entries(append([]string{mo + "delete-machine=yes", mo + "delete-machine=", mo + "cluster-api-delete-machine=old", mo + "exclude-node-draining="}, sharedAnnotations...)...)
	template.Spec.Labels, template.Spec.Annotations = g.entries(sharedLabels...), g.entries(sharedAnnotations...)

	hooks := []mapiv1.LifecycleHook{{Name: "quorum", Owner: "etcd"}, {Name: "example.com/backup", Owner: "storage"}, {Name: "Audit", Owner: "security"}}
	template.Spec.LifecycleHooks = mapiv1.LifecycleHooks{PreDrain: some(g, hooks...), PreTerminate: some(g, hooks...)}
	template.Spec.Taints = some(g,
		corev1.Taint{Key: "gpu", Value: "true", Effect: corev1.TaintEffectNoSchedule},
		corev1.Taint{Key: "gpu", Value: "again", Effect: corev1.TaintEffectNoSchedule},
		corev1.Taint{Key: "infra", Effect: corev1.TaintEffectNoExecute, TimeAdded: ptr.To(metav1.Unix(1700000000, 0))})

	var tree any
	recode(g.providerConfig(), &tree)
	raw, _ := json.Marshal(g.asWritten(tree))
	template.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: raw}
	return template
}

func (g *generator) providerConfig() (c mapiv1.AWSMachineProviderConfig) {
	g.filler.Fill(&c)
	c.Kind, c.APIVersion = pick(g, "", "AWSMachineProviderConfig"), pick(g, "", "machine.openshift.io/v1beta1", "awsproviderconfig.openshift.io/v1beta1")
	c.AMI.ID, c.InstanceType, c.DeviceIndex, c.LoadBalancers = ptr.To("ami-1"), "m6i.large", 0, nil
	c.CredentialsSecret = pick(g, nil, &corev1.LocalObjectReference{Name: "copy"}, &corev1.LocalObjectReference{Name: convert.DefaultCredentialsSecret})
	c.NetworkInterfaceType = pick[mapiv1.AWSNetworkInterfaceType](g, "", "ENA", "EFA")
	c.MetadataServiceOptions.Authentication = pick[mapiv1.MetadataServiceAuthentication](g, "", "Required", "Optional")
	c.SecurityGroups = append(c.SecurityGroups, mapiv1.AWSResourceReference{ID: ptr.To("sg-1")})
	if c.Subnet.Filters == nil || ptr.Deref(c.Subnet.ID, "") != "" {
		c.Subnet.ID = ptr.To("subnet-1")
	}
	if c.CPUOptions != nil {
		c.CPUOptions.ConfidentialCompute = pick(g, nil, ptr.To(mapiv1.AWSConfidentialComputePolicySEVSNP))
	}
	if c.MarketType = pick[mapiv1.MarketType](g, "", "", "Spot", "OnDemand", "CapacityBlock"); c.MarketType == "OnDemand" || c.MarketType == "CapacityBlock" {
		c.SpotMarketOptions, c.CapacityReservationID = nil, "cr-1"
	} else {
		c.CapacityReservationID = ""
	}
	g.correctPlacement(&c)
	g.correctDevices(c.BlockDevices)
	return c
}

func (g *generator) correctPlacement(c *mapiv1.AWSMachineProviderConfig) {
	if c.PlacementGroupPartition = nil; c.PlacementGroupName != "" {
		c.PlacementGroupPartition = pick(g, nil, ptr.To[int32](0), ptr.To[int32](7))
	}
	p := &c.Placement
	p.Region, p.AvailabilityZone = pick(g, "", "us-east-1"), pick(g, "", "us-east-1a")
	if p.Tenancy = pick[mapiv1.InstanceTenancy](g, "", "default", "dedicated", "host", "host"); p.Tenancy != "host" || p.Host == nil {
		p.Host = nil
		return
	}
	p.Host.Affinity = pick(g, nil, ptr.To(mapiv1.HostAffinityAnyAvailable))
	if host := p.Host.DedicatedHost; host != nil {
		host.ID, host.AllocationStrategy = "h-0123456789abcdef0", pick(g, nil, ptr.To(mapiv1.AllocationStrategyUserProvided))
		if g.chance(2) {
			p.Host.Affinity, host.AllocationStrategy = ptr.To(mapiv1.HostAffinityDedicatedHost), pick(g, nil, ptr.To(mapiv1.AllocationStrategyDynamic))
		}
	}
}

func (g *generator) correctDevices(devices []mapiv1.BlockDeviceMappingSpec) {
	root := g.Intn(len(devices) + 1)
	for i := range devices {
		device := &devices[i]
		if device.DeviceName = ptr.To(fmt.Sprint("/dev/sd", i)); i == root {
			device.DeviceName = pick(g, nil, ptr.To(""))
		}
		if ebs := device.EBS; ebs != nil {
			ebs.VolumeSize, ebs.VolumeType = ptr.To[int64](120), pick(g, nil, ptr.To("gp2"), ptr.To("gp3"), ptr.To("io2"))
			if ebs.ThroughputMib = pick(g, nil, ptr.To[int32](0), ptr.To[int32](250)); ptr.Deref(ebs.VolumeType, "") == "io2" {
				ebs.Iops = ptr.To[int64](9000)
			}
			if i != root {
				ebs.DeprecatedDeleteOnTermination = pick(g, nil, ptr.To(true)) //nolint:staticcheck // Manifests still have it.
			}
		}
	}
}

// asWritten gives a providerSpec the quirks of a person's: zero values left out or null, keys in the wrong case,
// unknown keys, and numbers for strings.
func (g *generator) asWritten(node any) any {
	switch node := node.(type) {
	case []any:
		for i := range node {
			node[i] = g.asWritten(node[i])
		}
	case string:
		if number, err := strconv.Atoi(node); err == nil && g.chance(30) {
			return number
		}
	case map[string]any:
		written := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(node)) {
			value := g.asWritten(node[key])
			if text := fmt.Sprint(value); (text == "" || text == "0" || text == "map[]") && g.chance(2) {
				if g.chance(4) {
					written[key] = nil
				}
			} else if g.chance(80) {
				written[strings.ToUpper(key[:1])+key[1:]] = value
			} else {
				written[key] = value
			}
		}
		if g.chance(50) {
			written["unknown"] = pick[any](g, nil, 0.05, "text", []any{}, []any{map[string]any{"a": nil}})
		}
		return written
	}
	return node
}
