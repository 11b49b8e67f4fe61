package conversion

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/pkg/release"
	"github.com/machine-handover/machine-handover/sandbox"
)

var _ = f.SideBySide(&env, "Conversion makes CAPA launch what mapi-machine does", func(cases *f.Cases) {
	for _, c := range []struct{ name, patch, shows string }{
		{"for the installer's worker", `{}`, "IamInstanceProfile.Name"},
		{"for volumes of several kinds", `{"blockDevices": [
			{"deviceName": "/dev/sdf", "ebs": {"volumeSize": 50, "volumeType": "gp3", "iops": 5000}},
			{"ebs": {"volumeSize": 200, "volumeType": "gp3", "iops": 4000, "throughputMib": 250, "encrypted": true, "kmsKey": {"id": "alias/nodes"}}},
			{"deviceName": "/dev/sdg", "ebs": {"volumeSize": 20, "volumeType": "gp2", "iops": 3000}}]}`, "BlockDeviceMapping[/dev/sdf].Ebs.Iops"},
		{"for spot, with tags and no volumes", `{"blockDevices": null, "spotMarketOptions": {"maxPrice": 0.05},
			"tags": [{"name": "team", "value": "a"}, {"name": "team", "value": "b"}, {"name": "Name", "value": "mine"}]}`, "InstanceMarketOptions.SpotOptions.MaxPrice"},
		{"for IDs, IMDSv2, EFA and a key pair", `{"subnet": {"id": "$subnet", "filters": null}, "securityGroups": [{"id": "$group"}], "publicIp": false,
			"metadataServiceOptions": {"authentication": "Required"}, "networkInterfaceType": "EFA", "keyName": "ops"}`, "MetadataOptions.HttpTokens"},
		{"for a capacity block in a partition, with confidential computing", `{"marketType": "CapacityBlock", "capacityReservationId": "cr-0123456789abcdef0",
			"placementGroupName": "spread", "placementGroupPartition": 2, "placement": {"tenancy": "dedicated"},
			"cpuOptions": {"confidentialCompute": "AMDEncryptedVirtualizationNestedPaging"}}`, "Placement.PartitionNumber"},
		{"for a dedicated host", `{"placement": {"tenancy": "host", "host": {"affinity": "DedicatedHost", "dedicatedHost": {"id": "h-0123456789abcdef0"}}}}`, "Placement.HostId"},
	} {
		cases.It(c.name, func(t *f.T) { t.Expect(launchWithBoth(t, c.patch)).To(HaveKey(c.shows)) })
	}
}, f.NeedsSandbox)

var _ = Describe("Conversion makes CAPA launch what mapi-machine does", f.NeedsSandbox, func() {
	It("for a dual-stack cluster with tags of its own", func() {
		f.SkipUnless(env, release.MetadataIPv6)
		t := f.New(env)
		infrastructure := &configv1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}}
		// The schema lets neither field change, so the Infrastructure is replaced.
		replace := func(change func(*configv1.AWSPlatformStatus)) {
			t.Delete(infrastructure)
			next := &configv1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Name: infrastructure.Name}, Spec: infrastructure.Spec}
			t.Expect(t.Client.Create(t.Ctx, next)).To(Succeed())
			next.Status = *infrastructure.Status.DeepCopy()
			change(next.Status.PlatformStatus.AWS)
			t.Expect(t.Client.Status().Update(t.Ctx, next)).To(Succeed())
		}
		t.Expect(t.Client.Get(t.Ctx, client.ObjectKeyFromObject(infrastructure), infrastructure)).To(Succeed())
		DeferCleanup(func() {
			replace(func(*configv1.AWSPlatformStatus) {})
			// sync never takes a tag off the AWSCluster, and puts it back until it has seen the new Infrastructure.
			cluster := &awsv1.AWSCluster{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.CAPINamespace, Name: sandbox.ClusterName}}
			t.Until(func(g Gomega) {
				t.Patch(cluster, `{"spec":{"additionalTags":{"cost":null}}}`)
				g.Consistently(func() awsv1.Tags {
					return f.Get(t, cluster.Namespace, cluster.Name, &awsv1.AWSCluster{}).Spec.AdditionalTags
				}, f.Moment).ShouldNot(HaveKey("cost"))
			})
		})
		replace(func(aws *configv1.AWSPlatformStatus) {
			aws.IPFamily, aws.ResourceTags = configv1.DualStackIPv4Primary, []configv1.AWSResourceTag{{Key: "cost", Value: "shared"}}
		})

		t.Expect(launchWithBoth(t, `{}`)).To(And(HaveKeyWithValue("Tag[volume][cost]", "shared"), HaveKeyWithValue("MetadataOptions.HttpProtocolIpv6", "enabled")))
	})
})

// launchWithBoth has each API launch the patched worker, and checks that EC2 was asked for the same but for the
// differences that docs/differences.md lists. It returns what mapi-machine asked for.
func launchWithBoth(t *f.T, patch string) map[string]string {
	patch = strings.NewReplacer("$subnet", sb.Account.Subnet, "$group", sb.Account.SecurityGroup).Replace(patch)
	sides := []f.Side{f.MAPI, f.CAPI}
	nameOn := func(side f.Side) string { return t.Name + "-" + strings.ToLower(string(side)) }
	for _, side := range sides {
		machine := t.Worker(strings.TrimPrefix(nameOn(side), t.Name), side)
		value := machine.Spec.ProviderSpec.Value
		var err error
		value.Raw, err = jsonpatch.MergePatch(value.Raw, []byte(patch))
		t.Expect(err).NotTo(HaveOccurred())
		t.Create(machine)
	}

	requests := map[f.Side]map[string]string{}
	for _, side := range sides {
		name := nameOn(side)
		t.Until(func(g Gomega) { f.Running(g, t.Machine(name)) })
		request := byName(sb.EC2.Instances(name)[0].Launch.Params)
		for _, resource := range []string{"instance", "volume"} {
			key := "Tag[" + resource + "][Name]"
			t.Expect(request).To(HaveKeyWithValue(key, name))
			delete(request, key)
		}
		// These two may be left to a later call or to the subnet, so it is the instance that is compared.
		maps.DeleteFunc(request, func(key, _ string) bool { return strings.Contains(key, ".SecurityGroupId.") })
		t.Until(func(g Gomega) {
			instance := describeInstance(t, name)
			request["Placement.AvailabilityZone"] = *instance.Placement.AvailabilityZone
			g.Expect(instance.NetworkInterfaces[0].Groups).To(ConsistOf(HaveField("GroupId", HaveValue(Equal(sb.Account.SecurityGroup)))), name)
		})
		delete(request, "ClientToken")
		requests[side] = request
	}

	ofMAPI, ofCAPA := requests[f.MAPI], requests[f.CAPI]
	maps.DeleteFunc(ofCAPA, func(key, value string) bool {
		_, inBoth := ofMAPI[key]
		return !inBoth && onlyFromCAPA.MatchString(key+"="+value)
	})
	t.Expect(ofCAPA).To(BeComparableTo(ofMAPI))
	return ofMAPI
}

var onlyFromCAPA = regexp.MustCompile(`^(` + strings.Join([]string{
	`Tag\[\S+\]\[(sigs\.k8s\.io/cluster-api-provider-aws/\S+|MachineName)\]=.*`,
	`Tag\[network-interface\].*`,
	`MetadataOptions\.(HttpEndpoint=enabled|HttpTokens=optional|HttpPutResponseHopLimit=1|HttpProtocolIpv6=disabled|InstanceMetadataTags=disabled)`,
}, "|") + `)$`)

var (
	deviceParameter = regexp.MustCompile(`^(BlockDeviceMapping\.\d+)(\..*)`)
	tagParameter    = regexp.MustCompile(`^(TagSpecification\.\d+)\.(Tag\.\d+)\.Key`)
)

// byName flattens a RunInstances request, with devices and tags under their names and not their positions.
func byName(params url.Values) map[string]string {
	flat := map[string]string{}
	for key := range params {
		if m := deviceParameter.FindStringSubmatch(key); m != nil {
			flat[fmt.Sprintf("BlockDeviceMapping[%s]%s", params.Get(m[1]+".DeviceName"), m[2])] = params.Get(key)
		} else if m := tagParameter.FindStringSubmatch(key); m != nil {
			flat[fmt.Sprintf("Tag[%s][%s]", params.Get(m[1]+".ResourceType"), params.Get(key))] = params.Get(m[1] + "." + m[2] + ".Value")
		} else if !strings.HasPrefix(key, "TagSpecification.") {
			flat[key] = params.Get(key)
		}
	}
	return flat
}
