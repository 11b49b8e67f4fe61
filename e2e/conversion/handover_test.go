package conversion

import (
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/release"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

var _ = It("Conversion of a case for every field gives what the schemas and the webhooks store unchanged", f.NeedsSandbox, func(ctx SpecContext) {
	f.ExpectCasesStored(ctx, sb.Client, sb.Limits())
})

var _ = f.SideBySide(&env, "Conversion in a handover and back", func(cases *f.Cases) {
	cases.It("leaves a hand-written set and its member as the admin wrote them", func(t *f.T) {
		set, members := t.StartSet(f.MAPI, 1, func(set *mapiv1.MachineSet) {
			spec := &set.Spec.Template.Spec
			set.Spec.MinReadySeconds = 1
			set.Spec.Selector.MatchLabels[sandbox.RoleLabel] = "worker"
			set.Spec.Template.Labels["for"] = "the-machine"
			spec.Labels = map[string]string{"node-role.kubernetes.io/infra": ""}
			if !env.Limits().Lacks(release.Taints) {
				spec.Taints = []corev1.Taint{{Key: "z", Effect: corev1.TaintEffectNoSchedule}, {Key: "a", Value: "1", Effect: corev1.TaintEffectPreferNoSchedule}}
			}
			spec.LifecycleHooks.PreTerminate = []mapiv1.LifecycleHook{{Name: "zzz", Owner: "one"}, {Name: "example.com/aaa", Owner: "two"}}
			spec.ProviderSpec.Value.Raw = []byte(`{
				"apiVersion": "awsproviderconfig.openshift.io/v1beta1", "ami": {"id": "` + sb.Account.AMI + `"}, "InstanceType": "m6i.large",
				"publicIp": null, "placement": {"region": "` + sandbox.Region + `"},
				"subnet": {"id": "` + sb.Account.Subnet + `"}, "securityGroups": [{"id": "` + sb.Account.SecurityGroup + `"}],
				"credentialsSecret": {"name": "aws-cloud-credentials"}, "userDataSecret": {"name": "worker-user-data", "namespace": "none"},
				"tags": [{"name": "z", "value": "1"}, {"name": "Name", "value": "dropped"}, {"name": "a", "value": "2"}],
				"blockDevices": [{"deviceName": "/dev/sdf", "ebs": {"volumeSize": 20}}, {"ebs": {"volumeSize": 120, "volumeType": "gp2", "iops": 3000}}]}`)
		})
		t.Until(func(g Gomega) { g.Expect(set.MAPI().Annotations).To(HaveKey("machine.openshift.io/vCPU")) })
		before := [][]byte{f.ConvertedPart(set.MAPI()), f.ConvertedPart(members[0].MAPI())}

		t.HandOver(f.CAPI, set.Whole()...)
		t.Until(func(g Gomega) {
			g.Expect(members[0].AWS().Annotations).To(HaveKey(ContainSubstring("last-applied")), "CAPA has yet to adopt the instance")
		})
		t.HandOver(f.MAPI, set.Whole()...)
		t.Stays(func(g Gomega) {
			g.Expect(f.ConvertedPart(set.MAPI())).To(MatchJSON(before[0]))
			g.Expect(f.ConvertedPart(members[0].MAPI())).To(MatchJSON(before[1]))
		})
		t.Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")))
	})

	cases.It("changes nothing on an instance that enforces IMDSv2 without the spec saying so", func(t *f.T) {
		// The instance is hardened before mapi-machine first sees it, as by an account's defaults.
		launch, machine := sb.EC2.HoldReply(ec2proxy.Selector{Action: "RunInstances", Name: t.Name}), t.Machine(t.Name)
		defer launch.Clear()
		t.Create(t.Worker("", f.MAPI))
		t.Until(func(g Gomega) { g.Expect(sb.EC2.Instances(t.Name)).To(HaveLen(1)) })
		_, err := ec2.NewFromConfig(sb.AWS).ModifyInstanceMetadataOptions(t.Ctx, &ec2.ModifyInstanceMetadataOptionsInput{
			InstanceId: &sb.EC2.Instances(t.Name)[0].ID, HttpTokens: ec2types.HttpTokensStateRequired, HttpPutResponseHopLimit: new(int32(2)),
			HttpEndpoint: "enabled", HttpProtocolIpv6: "disabled", InstanceMetadataTags: "disabled", // moto blanks what a call leaves out.
		})
		t.Expect(err).NotTo(HaveOccurred())
		launch.Clear()
		t.Until(func(g Gomega) { f.Running(g, machine) })
		before := describeInstance(t, t.Name)
		t.Expect(before.MetadataOptions.HttpTokens).To(Equal(ec2types.HttpTokensStateRequired))

		t.HandOver(f.CAPI, machine)
		t.Until(func(g Gomega) {
			g.Expect(machine.AWS().Annotations).To(HaveKey(ContainSubstring("last-applied")), "CAPA has yet to adopt the instance")
		})
		t.Stays(func(g Gomega) {
			g.Expect(sb.EC2.Calls(ec2proxy.Selector{Action: "ModifyInstanceMetadataOptions", Name: t.Name})).To(HaveLen(1), "only the test's own call")
		})
		t.Expect(describeInstance(t, t.Name)).To(Equal(before))

		t.HandOver(f.MAPI, machine)
		t.Expect(f.ProviderConfig(machine.MAPI().Spec).MetadataServiceOptions).To(BeZero())
	})

	cases.It("keeps a custom credentials Secret that equals the default, and refuses it once it differs", func(t *f.T) {
		credentials := &corev1.Secret{}
		t.Expect(t.Client.Get(t.Ctx, client.ObjectKey{Namespace: sandbox.MAPINamespace, Name: sandbox.CredentialsSecret}, credentials)).To(Succeed())
		credentials.ObjectMeta = metav1.ObjectMeta{Namespace: sandbox.MAPINamespace, Name: t.Name}
		t.Create(credentials)
		set, _ := t.StartSet(f.MAPI, 0, func(set *mapiv1.MachineSet) {
			t.Configure(&set.Spec.Template.Spec, func(c *mapiv1.AWSMachineProviderConfig) { c.CredentialsSecret.Name = t.Name })
		})
		t.HandOver(f.CAPI, set)
		t.HandOver(f.MAPI, set)
		t.Expect(f.ProviderConfig(set.MAPI().Spec.Template.Spec).CredentialsSecret.Name).To(Equal(t.Name))

		f.Edit(t, credentials, func(s *corev1.Secret) {
			s.Data = map[string][]byte{"aws_access_key_id": []byte("another"), "aws_secret_access_key": []byte("account")}
		})
		t.AwaitCondition(set, mapi.SynchronizedCondition, `^False .*credentialsSecret\.name.*CredentialsDiffer`)
	})

	cases.It("names a template's setting that Machine API lacks, and goes back only with consent", func(t *f.T) {
		set, _ := t.StartSet(f.CAPI, 0)
		tuned := set.Template()
		tuned.ObjectMeta = metav1.ObjectMeta{Namespace: tuned.Namespace, Name: t.Name + "-tuned"}
		tuned.Spec.Template.Spec.InstanceMetadataOptions = &awsv1.InstanceMetadataOptions{HTTPTokens: awsv1.HTTPTokensStateRequired, HTTPPutResponseHopLimit: 2}
		t.Create(tuned)
		t.Patch(set.CAPI(), `{"spec":{"template":{"spec":{"infrastructureRef":{"name":%q}}}}}`, tuned.Name)
		t.Request(f.MAPI, set)
		t.AwaitCondition(set, mapi.HandoverCondition, `^False Refused.*httpPutResponseHopLimit.*`+convert.AcceptLossAnnotation)

		t.Patch(set.CAPI(), `{"metadata":{"annotations":{%q:"httpPutResponseHopLimit"}}}`, convert.AcceptLossAnnotation)
		t.AwaitSettled(f.MAPI, set)
		t.Expect(set.Template().Name).To(Equal(tuned.Name), "the setting is kept for the next handover")
	})
}, f.NeedsSandbox)

func describeInstance(t *f.T, name string) ec2types.Instance {
	out, err := ec2.NewFromConfig(sb.AWS).DescribeInstances(t.Ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{sb.EC2.Instances(name)[0].ID}})
	t.ExpectWithOffset(1, err).NotTo(HaveOccurred())
	return out.Reservations[0].Instances[0]
}
