package badday

import (
	"bytes"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

// expectRefusal checks that check and migrate give one answer, in that order.
func expectRefusal(t *f.T, p f.Pair, cause string) {
	t.Eventually(func() f.Result { return admin.Within(t).Try("handover", "check", p.On(f.MAPI).GetName()) }).
		Should(And(HaveField("Code", 1), HaveField("Stdout", MatchRegexp(cause))))
	t.Request(f.CAPI, p)
	t.AwaitCondition(p, mapi.HandoverCondition, "^False Refused: .*"+cause)
}

func byName(name string) mapiv1.AWSResourceReference {
	return mapiv1.AWSResourceReference{Filters: []mapiv1.Filter{{Name: "tag:Name", Values: []string{name}}}}
}

func named(kind ec2types.ResourceType, name string) []ec2types.TagSpecification {
	return []ec2types.TagSpecification{{ResourceType: kind, Tags: []ec2types.Tag{{Key: new("Name"), Value: &name}}}}
}

func startSet(t *f.T, change func(*mapiv1.AWSMachineProviderConfig)) f.Set {
	set, _ := t.StartSet(f.MAPI, 0, func(set *mapiv1.MachineSet) { t.Configure(&set.Spec.Template.Spec, change) })
	return set
}

var _ = f.SideBySide(&env, "Nothing goes to a Cluster API that would do otherwise:", func(c *f.Cases) {
	c.It("a set whose subnet is in another zone waits until that is corrected", func(t *f.T) {
		set := startSet(t, func(c *mapiv1.AWSMachineProviderConfig) {
			c.Subnet, c.Placement.AvailabilityZone = mapiv1.AWSResourceReference{ID: &sb.Account.Subnet}, "us-east-1b"
		})
		expectRefusal(t, set, "is in the zone "+sandbox.Zone)
		t.Patch(set.MAPI(), `{"spec":{"template":{"spec":{"providerSpec":{"value":{"placement":{"availabilityZone":%q}}}}}}}`, sandbox.Zone)
		t.AwaitSettled(f.CAPI, set)
	})

	c.It("a set whose security groups match nothing", func(t *f.T) {
		expectRefusal(t, startSet(t, func(c *mapiv1.AWSMachineProviderConfig) {
			c.SecurityGroups = []mapiv1.AWSResourceReference{byName(t.Name)}
		}), "default security group")
	})

	c.It("a set whose security group has only just gone", func(t *f.T) {
		aws := ec2.NewFromConfig(sb.AWS)
		group, err := aws.CreateSecurityGroup(t.Ctx, &ec2.CreateSecurityGroupInput{
			VpcId: &sb.Account.VPC, GroupName: &t.Name, Description: &t.Name, TagSpecifications: named(ec2types.ResourceTypeSecurityGroup, t.Name),
		})
		t.Expect(err).NotTo(HaveOccurred())
		set := startSet(t, func(c *mapiv1.AWSMachineProviderConfig) {
			c.SecurityGroups = []mapiv1.AWSResourceReference{byName(t.Name)}
		})
		t.AwaitQuiet()
		t.Expect(aws.DeleteSecurityGroup(t.Ctx, &ec2.DeleteSecurityGroupInput{GroupId: group.GroupId})).NotTo(BeNil())
		t.Request(f.CAPI, set)
		t.AwaitCondition(set, mapi.HandoverCondition, "^False Refused: .*default security group")
	})

	c.It("a set whose filter matches two subnets", func(t *f.T) {
		for _, block := range []string{"10.0.200.0/24", "10.0.201.0/24"} {
			t.Expect(ec2.NewFromConfig(sb.AWS).CreateSubnet(t.Ctx, &ec2.CreateSubnetInput{
				VpcId: &sb.Account.VPC, CidrBlock: &block, AvailabilityZone: new(sandbox.Zone), TagSpecifications: named(ec2types.ResourceTypeSubnet, t.Name),
			})).NotTo(BeNil())
		}
		expectRefusal(t, startSet(t, func(c *mapiv1.AWSMachineProviderConfig) { c.Subnet = byName(t.Name) }), "matches 2 subnets")
	})

	c.It("an instance that has only just come to require IMDSv2 keeps that", func(t *f.T) {
		machine, aws := t.StartMachine(f.MAPI), ec2.NewFromConfig(sb.AWS)
		id := machine.AWS().Spec.InstanceID
		t.Expect(machine.AWS().Spec.InstanceMetadataOptions.HTTPTokens).To(BeEquivalentTo("optional"))
		t.Expect(aws.ModifyInstanceMetadataOptions(t.Ctx, &ec2.ModifyInstanceMetadataOptionsInput{
			InstanceId: id, HttpTokens: ec2types.HttpTokensStateRequired, HttpPutResponseHopLimit: new(int32(1)),
		})).NotTo(BeNil())
		admin.Within(t).Handover(0, "migrate", machine.Name, "--to", "ClusterAPI", "--yes")
		t.Stays(func(g Gomega) {
			described, err := aws.DescribeInstances(t.Ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{*id}})
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(described.Reservations[0].Instances[0].MetadataOptions.HttpTokens).To(Equal(ec2types.HttpTokensStateRequired))
		})
	})

	c.It("a Machine that the site's policy would not let us seal", func(t *f.T) {
		machine := t.StartMachine(f.MAPI)
		defer t.Forbid(machine.MAPI(), `'machine-handover.io/mirror' in object.metadata.annotations`, `{"metadata":{"annotations":{"machine-handover.io/mirror":""}}}`)()
		expectRefusal(t, machine, "step Seal: .*"+f.SiteRule)
	})
})

var _ = Describe("Nothing goes to a Cluster API that cannot do the job:", func() {
	var t *f.T
	var set f.Set
	BeforeEach(func() {
		t = f.New(env)
		set, _ = t.StartSet(f.MAPI, 0)
		awaitHealth()
	})
	forgetVerdict := func() { Expect(sb.Migrate.Restart(t.Ctx)).To(Succeed()) }

	It("CAPA cannot reach AWS", func() {
		fault := sb.EC2.Fail(ec2proxy.Selector{AccessKey: sandbox.CAPAAccessKey}, ec2proxy.Always, ec2proxy.Error(http.StatusUnauthorized, "AuthFailure", "Bad keys."))
		forgetVerdict()
		t.Delete(t.Anchor()) // As after an install, which sends the first probe.
		expectRefusal(t, set, "CAPA cannot reach AWS.*failed to describe")
		Expect(blamedByDoctor()).To(ConsistOf("CAPA"))
		Expect(blamedByStatus()).To(ConsistOf("CAPA"))
		fault.Clear()
		t.AwaitSettled(f.CAPI, set)
		t.Until(func(g Gomega) { g.Expect(f.Exists(t.Machine(keys.ProbeName).AWS())).To(BeFalse()) })
	})

	It("CAPA's credentials name a token that it lacks", f.Slow, func() {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.CAPINamespace, Name: "capa-manager-bootstrap-credentials"},
			StringData: map[string]string{"credentials": "[default]\nrole_arn = arn:aws:iam::1:role/capa\nweb_identity_token_file = /var/run/secrets/openshift/serviceaccount/token\n"},
		}
		t.Create(secret)
		forgetVerdict()
		expectRefusal(t, set, "names the token file")
		t.Delete(secret)
		t.AwaitSettled(f.CAPI, set)
	})

	It("CAPI's token for the Nodes is no longer valid, though it says that it is connected", f.Slow, func() {
		secret := f.Get(t, sandbox.CAPINamespace, sandbox.ClusterName+"-kubeconfig", &corev1.Secret{})
		working := secret.Data["value"]
		f.Edit(t, secret, func(s *corev1.Secret) {
			s.Data["value"] = bytes.ReplaceAll(working, []byte("token: "), []byte("token: x"))
		})
		forgetVerdict()
		expectRefusal(t, set, "does not accept the token")
		f.Edit(t, secret, func(s *corev1.Secret) { s.Data["value"] = working })
		t.AwaitSettled(f.CAPI, set)
	})

	It("CAPI may not drain", f.Slow, func() {
		if sb.Release != "5.0" {
			Skip("before 5.0 its account has these rights from OpenShift")
		}
		role := f.Get(t, "", "machine-handover-drain", &rbacv1.ClusterRole{})
		rules := role.Rules
		f.Edit(t, role, func(r *rbacv1.ClusterRole) { r.Rules = nil })
		forgetVerdict()
		expectRefusal(t, set, "may not list pods")
		f.Edit(t, role, func(r *rbacv1.ClusterRole) { r.Rules = rules })
		t.AwaitSettled(f.CAPI, set)
	})

	It("mapi-machine cannot take its last look", f.Slow, func() {
		machine := t.Machine(t.Name + "-alone")
		t.Create(t.Worker("-alone", f.MAPI))
		t.Until(func(g Gomega) { f.Running(g, machine) })
		fault := sb.EC2.Throttle(ec2proxy.Selector{AccessKey: sandbox.MAPIAccessKey}, ec2proxy.Always)
		t.Request(f.CAPI, set, machine)
		for _, p := range []f.Pair{set, machine} {
			t.AwaitCondition(p, mapi.HandoverCondition, "^False (RolledBack|Waiting): .*cannot see in EC2")
		}
		fault.Clear()
		t.Eventually(f.Authority).WithArguments(machine).WithTimeout(2 * env.Patience()).Should(Equal(f.CAPI))
		t.AwaitSettled(f.CAPI, set)
	})

	It("migrate does not call a Machine moved while CAPA fails on its instance", f.Slow, func() {
		machine := t.Machine(t.Name + "-alone")
		t.Create(t.Worker("-alone", f.MAPI))
		t.Until(func(g Gomega) { f.Running(g, machine) })
		sb.EC2.Fail(ec2proxy.Selector{AccessKey: sandbox.CAPAAccessKey, Name: machine.Name}, ec2proxy.Always, ec2proxy.Error(http.StatusForbidden, "UnauthorizedOperation", "Not this one."))
		Expect(admin.Handover(1, "migrate", machine.Name, "--to", "ClusterAPI", "--yes")).To(MatchRegexp("cannot look after its instance.*failed to describe"))
		admin.Handover(0, "migrate", machine.Name, "--to", "MachineAPI", "--yes")
	})
})
