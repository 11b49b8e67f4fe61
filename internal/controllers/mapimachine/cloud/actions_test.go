package cloud

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus/testutil"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/metrics"
)

func TestOnlyAConfigurationErrorIsPermanent(t *testing.T) {
	for _, c := range []struct {
		action, code            string
		status                  int
		permanent, mayHaveBegun bool
	}{
		{action: "RunInstances", status: 400, code: "InvalidParameterValue", permanent: true},
		{action: "RunInstances", status: 403, code: "UnauthorizedOperation", permanent: true},
		{action: "DescribeImages", status: 400, code: "InvalidAMIID.NotFound", permanent: true},
		{action: "RunInstances", status: 503, code: "RequestLimitExceeded"},
		{action: "RunInstances", status: 400, code: "Throttling"},
		{action: "RunInstances", status: 401, code: "AuthFailure"},
		{action: "RunInstances", status: 400, code: "RequestExpired"},
		{action: "RunInstances", status: 500, code: "InsufficientInstanceCapacity"},
		{action: "DescribeImages", status: 500, code: "InternalError"},
		{action: "DescribeImages", status: 400, code: "RequestLimitExceeded"},
		{action: "RunInstances", status: 500, code: "InternalError", mayHaveBegun: true},
		{action: "RunInstances", status: 400, code: "IdempotentParameterMismatch"},
		{action: "RunInstances", status: 400, code: "InsufficientFreeAddressesInSubnet"},
		{action: "RunInstances", status: 400, code: "InsufficientCapacityOnHost"},
		{action: "RunInstances", status: 400, code: "ReservationCapacityExceeded"},
		{action: "RunInstances", status: 400, code: "VcpuLimitExceeded"},
		{action: "RunInstances", status: 400, code: "InstanceLimitExceeded"},
		{action: "RunInstances", status: 400, code: "MaxSpotInstanceCountExceeded"},
		{action: "RunInstances", status: 403, mayHaveBegun: true}, // A proxy's own refusal.
	} {
		t.Run(c.action+" "+c.code, func(t *testing.T) {
			f := newFixture(t)
			f.on(c.action, refuse(c.status, c.code))
			err := f.launch(f.fields(`{}`))
			f.Expect(err).To(HaveOccurred())
			f.Expect(IsPermanent(err)).To(Equal(c.permanent))
			f.Expect(Unanswered(err)).To(Equal(c.mayHaveBegun))
			f.Expect(f.sent(c.action)).To(HaveLen(1), "the SDK must not retry, for it would sleep")
			if c.code != "" {
				f.Expect(err).To(MatchError(c.action + ": " + c.code + ": AWS explains"))
			}
		})
	}
}

func TestRequestsAndErrorsAreCounted(t *testing.T) {
	f := newFixture(t)
	requests := metrics.AWSRequests.WithLabelValues("EC2", "RunInstances")
	before := testutil.ToFloat64(requests)
	f.Expect(f.launch(f.fields(`{}`))).To(Succeed())
	f.on("RunInstances", refuse(500, "Counted"))
	f.Expect(f.launch(f.fields(`{}`))).NotTo(Succeed())
	f.Expect(testutil.ToFloat64(requests) - before).To(Equal(2.0))
	f.Expect(metrics.AWSErrors.DeleteLabelValues("EC2", "RunInstances", "Counted")).To(BeTrue())
}

func TestANetworkErrorIsNotPermanent(t *testing.T) {
	f := newFixture(t)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	f.useEndpoint(server.URL)
	err := f.launch(f.fields(`{}`))
	f.Expect(err).To(MatchError(HavePrefix("DescribeImages: ")))
	f.Expect(IsPermanent(err)).To(BeFalse())
}

func TestAFilterThatMatchesNothingIsNamed(t *testing.T) {
	for action, field := range map[string]string{"DescribeImages": "ami", "DescribeSubnets": "subnet", "DescribeSecurityGroups": "securityGroups"} {
		f := newFixture(t)
		f.on(action, always(""))
		const reference = `{filters: [{name: "tag:Name", values: [typo]}]}`
		err := f.launch(f.fields(`{ami: ` + reference + `, subnet: ` + reference + `, securityGroups: [` + reference + `]}`))
		f.Expect(err).To(MatchError(And(HavePrefix("spec.providerSpec.value."+field+": "), ContainSubstring(`tag:Name=["typo"]`))))
		f.Expect(IsPermanent(err)).To(BeTrue())
		f.Expect(f.sent("RunInstances")).To(BeEmpty())
	}
}

func TestLookupsAreSharedButNeverFailAMachineWhenOutdated(t *testing.T) {
	f := newFixture(t)
	spec := f.fields(`{securityGroups: [{filters: [{name: "tag:Name", values: [node]}]}]}`)
	f.on("DescribeSecurityGroups", always(`<securityGroupInfo><item><groupId>sg-old</groupId></item></securityGroupInfo>`))
	for range 3 {
		f.Expect(f.launch(spec)).To(Succeed())
	}
	f.Expect(f.sent("DescribeSecurityGroups")).To(HaveLen(1))
	f.Expect(f.sent("DescribeImages")).To(HaveLen(1))

	f.on("DescribeSecurityGroups", always(`<securityGroupInfo><item><groupId>sg-new</groupId></item></securityGroupInfo>`))
	f.on("RunInstances", func(r url.Values) reply {
		if r.Get("NetworkInterface.1.SecurityGroupId.1") == "sg-old" {
			return reply{400, "InvalidGroup.NotFound"}
		}
		return reply{body: `<instancesSet><item><instanceId>i-1</instanceId></item></instancesSet>`}
	})
	err := f.launch(spec)
	f.Expect(err).To(HaveOccurred())
	f.Expect(IsPermanent(err)).To(BeFalse())
	f.Expect(f.launch(spec)).To(Succeed())
}

func TestMaintainChangesOnlyWhatIsWrong(t *testing.T) {
	f := newFixture(t)
	c := f.client(`{tags: [{name: team, value: red}], loadBalancers: [{name: api, type: network}]}`)
	instance := Instance{ID: "i-1", privateIP: "10.0.0.7", tags: map[string]string{
		"Name": "worker-1", "kubernetes.io/cluster/demo": "owned", "team": "blue", "foreign": "stays",
	}}
	f.on("DescribeTargetHealth", always(`<TargetHealthDescriptions><member><Target><Id>i-1</Id></Target></member>
		<member><Target><Id>10.0.0.7</Id></Target></member></TargetHealthDescriptions>`))

	f.Expect(c.Maintain(f.ctx, instance)).To(BeTrue())
	f.expectSent("CreateTags Tag.1.Key=team", "CreateTags Tag.1.Value=red", "no CreateTags Tag.2", "no DeleteTags ", "no RegisterTargets ")
	instance.tags["team"] = "red"
	f.Expect(c.Maintain(f.ctx, instance)).To(BeFalse())
	f.expectSent("no CreateTags ")
}

func TestADrainingTargetIsRegisteredAgain(t *testing.T) {
	f := newFixture(t)
	f.on("DescribeTargetHealth", always(`<TargetHealthDescriptions><member><Target><Id>i-1</Id></Target></member>
		<member><Target><Id>10.0.0.7</Id></Target><TargetHealth><State>draining</State></TargetHealth></member></TargetHealthDescriptions>`))
	f.Expect(f.client(`{loadBalancers: [{name: api, type: network}]}`).register(f.ctx, Instance{ID: "i-1", privateIP: "10.0.0.7"})).To(BeTrue())
	f.expectSent("RegisterTargets Targets.member.1.Id=10.0.0.7", "no RegisterTargets TargetGroupArn=arn:by-id")
}

func TestTerminateDeregistersAddressesFirst(t *testing.T) {
	const spec = `{loadBalancers: [{name: old, type: classic}, {name: api, type: network}]}`
	instance := Instance{ID: "i-1", privateIP: "10.0.0.7"}
	f := newFixture(t)
	f.Expect(f.client(spec).Terminate(f.ctx, instance)).To(Succeed())
	f.expectSent("DeregisterTargets TargetGroupArn=arn:by-ip", "DeregisterTargets Targets.member.1.Id=10.0.0.7",
		"no DeregisterTargets TargetGroupArn=arn:by-id", "TerminateInstances InstanceId.1=i-1")

	for code, action := range map[string]string{
		"InvalidTarget": "DeregisterTargets", "TargetGroupNotFound": "DeregisterTargets", "LoadBalancerNotFound": "DescribeLoadBalancers",
	} {
		f = newFixture(t)
		f.on(action, refuse(400, code))
		f.Expect(f.client(spec).Terminate(f.ctx, instance)).To(Succeed())
		f.expectSent("TerminateInstances InstanceId.1=i-1")
	}

	f = newFixture(t)
	f.on("DeregisterTargets", refuse(403, "AccessDenied"))
	f.Expect(f.client(spec).Terminate(f.ctx, instance)).To(MatchError("load balancer api: DeregisterTargets: AccessDenied: AWS explains"))
	f.expectSent("no TerminateInstances ")
}

func TestReleaseHost(t *testing.T) {
	f := newFixture(t)
	c := f.client(`{placement: {tenancy: host, host: {dedicatedHost: {id: h-1234abcd}}}}`)
	f.Expect(c.ReleaseHost(f.ctx, "h-1234abcd")).To(Succeed())
	f.expectSent("no ReleaseHosts ")
	f.Expect(c.ReleaseHost(f.ctx, "h-0000aaaa")).To(Succeed())
	f.expectSent("ReleaseHosts HostId.1=h-0000aaaa")

	f.on("ReleaseHosts", always(`<unsuccessful><item><error><code>Client.InvalidHost.Occupied</code></error></item></unsuccessful>`))
	f.Expect(c.ReleaseHost(f.ctx, "h-0000aaaa")).To(MatchError(ContainSubstring("InvalidHost.Occupied")))
	f.on("ReleaseHosts", always(`<unsuccessful><item><error><code>Client.InvalidHostID.NotFound</code></error></item></unsuccessful>`))
	f.Expect(c.ReleaseHost(f.ctx, "h-0000aaaa")).To(Succeed())
}

func TestAMalformedSpecDoesNotStopADeletion(t *testing.T) {
	f := newFixture(t)
	spec := f.fields(`{tags: {team: red}, placement: {region: eu-west-1}, credentialsSecret: {name: other-keys}}`)
	f.Expect(f.connect(spec)).Error().To(MatchError(MatchRegexp("malformed.*tags")))

	f.machine.DeletionTimestamp = &metav1.Time{}
	c, err := f.connect(spec)
	f.Expect(err).NotTo(HaveOccurred())
	f.Expect(c.Terminate(f.ctx, Instance{ID: "i-1"})).To(Succeed())
	f.expectSent("TerminateInstances Scope=OTHER/eu-west-1")

	// Asking the wrong region or account would find no instance, and leak the real one.
	f.Expect(f.connect(f.fields(`{placement: {region: [eu-west-1]}}`))).Error().To(MatchError(ContainSubstring("malformed")))
	f.Expect(f.connect(f.fields(`{tags: {team: red}, credentialsSecret: other-keys}`))).Error().To(MatchError(ContainSubstring("malformed")))
}

func TestCapacity(t *testing.T) {
	f := newFixture(t)
	f.on("DescribeInstanceTypes", always(`<instanceTypeSet><item><vCpuInfo><defaultVCpus>64</defaultVCpus></vCpuInfo>
		<memoryInfo><sizeInMiB>131072</sizeInMiB></memoryInfo><gpuInfo><gpus><item><count>2</count></item><item><count>1</count></item></gpus></gpuInfo>
		<processorInfo><supportedArchitectures><item>arm64</item></supportedArchitectures></processorInfo></item></instanceTypeSet>`))
	for range 2 {
		f.Expect(f.client(`{instanceType: g5g.metal}`).Capacity(f.ctx)).To(Equal(Capacity{VCPUs: 64, MemoryMiB: 131072, GPUs: 3, Architecture: "arm64"}))
	}
	f.Expect(f.sent("DescribeInstanceTypes")).To(ConsistOf(HaveKeyWithValue("InstanceType.1", []string{"g5g.metal"})))
}
