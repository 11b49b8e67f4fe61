package lifecycle

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

func launchesOf(t *f.T) ec2proxy.Selector {
	return ec2proxy.Selector{Action: "RunInstances", Name: t.Name}
}

func inPhase(phase string) OmegaMatcher { return HaveField("Status.Phase", HaveValue(Equal(phase))) }

// launchWorker creates a Machine under Machine API, with these JSON fields replacing those of its providerSpec.
func launchWorker(t *f.T, suffix, fields string) f.Machine {
	machine := t.Worker(suffix, f.MAPI)
	spec := map[string]json.RawMessage{}
	t.Expect(json.Unmarshal(machine.Spec.ProviderSpec.Value.Raw, &spec)).To(Succeed())
	t.Expect(json.Unmarshal([]byte(fields), &spec)).To(Succeed())
	raw, err := json.Marshal(spec)
	t.Expect(err).NotTo(HaveOccurred())
	machine.Spec.ProviderSpec.Value.Raw = raw
	t.Create(machine)
	return t.Machine(machine.Name)
}

// expectOneInstance waits until the Machine runs, on the only instance ever launched for it.
func expectOneInstance(t *f.T, machine f.Machine) {
	t.Eventually(machine.MAPI).Should(inPhase("Running"))
	t.Expect(sb.EC2.Instances(machine.Name)).To(ConsistOf(HaveField("ProviderID()", *machine.MAPI().Spec.ProviderID)))
}

var _ = f.SideBySide(&env, "A launch", func(cases *f.Cases) {
	cases.It("whose replies are lost, while EC2 hides the instance, gives one instance", func(t *f.T) {
		hidden, lost := sb.EC2.Hide(t.Name), sb.EC2.LoseReply(launchesOf(t), 2)
		defer hidden.Clear()
		machine := launchWorker(t, "", `{}`)
		t.Eventually(f.Condition).WithArguments(machine, mapiv1.InstanceExistsCondition).Should(HavePrefix("True"))
		t.Expect(lost.Hits()).To(Equal(2))
		t.Expect(sb.EC2.Calls(launchesOf(t))).To(HaveLen(3))
		hidden.Clear()
		expectOneInstance(t, machine)
	})

	cases.It("whose reply is lost finds its instance by tags", func(t *f.T) {
		lost := sb.EC2.LoseReply(launchesOf(t), ec2proxy.Always)
		expectOneInstance(t, launchWorker(t, "", `{}`))
		t.Expect(lost.Hits()).NotTo(BeZero())
	})

	cases.It("that is throttled waits, and none is sent after a failed search", func(t *f.T) {
		searches := sb.EC2.Throttle(ec2proxy.Selector{Action: "DescribeInstances", Name: t.Name}, ec2proxy.Always)
		defer searches.Clear()
		launches := sb.EC2.Throttle(launchesOf(t), 2)
		machine := launchWorker(t, "", `{}`)
		t.AwaitCondition(machine, mapiv1.InstanceExistsCondition, "^Unknown .*RequestLimitExceeded")
		t.Eventually(searches.Hits).Should(BeNumerically(">=", 2))
		t.Expect(sb.EC2.Calls(launchesOf(t))).To(BeEmpty())
		searches.Clear()
		expectOneInstance(t, machine)
		t.Expect(launches.Hits()).To(Equal(2))
	})

	cases.It("that EC2 does not list for a while is neither repeated nor failed", func(t *f.T) {
		hidden := sb.EC2.Hide(t.Name)
		defer hidden.Clear()
		machine := launchWorker(t, "", `{}`)
		t.Eventually(func() int { return len(sb.EC2.Calls(ec2proxy.Selector{Action: "DescribeInstances", Name: t.Name})) }).Should(BeNumerically(">=", 5))
		t.Expect(machine.MAPI()).To(inPhase("Provisioning"))
		hidden.Clear()
		expectOneInstance(t, machine)
		t.Expect(sb.EC2.Calls(launchesOf(t))).To(HaveLen(1))
	})

	cases.It("that is misconfigured names the cause, shows no secret and holds up no other", func(t *f.T) {
		const key, userData = "do-not-show-this-key", "do-not-show-this-data"
		t.Create(&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.MAPINamespace, Name: t.Name},
			StringData: map[string]string{"aws_access_key_id": t.Name, "aws_secret_access_key": key, "userData": userData},
		})
		own := `"credentialsSecret": {"name": "` + t.Name + `"}, "userDataSecret": {"name": "` + t.Name + `"}`
		noKeys := launchWorker(t, "-keys", `{"credentialsSecret": {"name": "absent-keys"}}`)
		noData := launchWorker(t, "-data", `{"userDataSecret": {"name": "absent-data"}}`)
		noImage := launchWorker(t, "-image", `{"ami": {"id": "ami-0000000000000dead"}, `+own+`}`)
		badType := launchWorker(t, "-type", `{"instanceType": "m0.imaginary", `+own+`}`)
		expectOneInstance(t, launchWorker(t, "-good", `{`+own+`}`))

		t.AwaitCondition(noKeys, mapiv1.InstanceExistsCondition, "Secret openshift-machine-api/absent-keys does not exist")
		t.AwaitCondition(noData, mapiv1.InstanceExistsCondition, "Secret openshift-machine-api/absent-data does not exist")
		for machine, cause := range map[f.Machine]string{noImage: "ami-0000000000000dead", badType: "m0.imaginary"} {
			t.Eventually(machine.MAPI).Should(And(inPhase("Failed"), HaveField("Status.ErrorMessage", HaveValue(ContainSubstring(cause)))))
			t.AwaitWarning("^FailedCreate: .*" + cause)
		}
		t.Expect(t.EC2().Launched).To(Equal(1))
		t.Expect(sb.EC2.Instances(t.Name)[0].Launch.AccessKey).To(Equal(t.Name))

		shown, err := json.Marshal([]any{t.Own(&mapiv1.MachineList{}, &corev1.EventList{}), sb.MAPIMachine.Log()})
		t.Expect(err).NotTo(HaveOccurred())
		t.Expect(string(shown)).To(ContainSubstring("m0.imaginary"))
		for _, secret := range []string{key, userData, base64.StdEncoding.EncodeToString([]byte(userData)), sandbox.SecretKey} {
			t.Expect(string(shown)).NotTo(ContainSubstring(secret))
		}
	})

	cases.It("joins its load balancers, and leaves a target group of addresses when deleted", func(t *f.T) {
		classic, network := elb.NewFromConfig(sb.AWS), elbv2.NewFromConfig(sb.AWS)
		subnets := []string{sb.Account.Subnet}
		t.Expect(classic.CreateLoadBalancer(t.Ctx, &elb.CreateLoadBalancerInput{
			LoadBalancerName: &t.Name, Subnets: subnets, Listeners: []elbtypes.Listener{{Protocol: new("TCP"), LoadBalancerPort: 80, InstancePort: new(int32(80))}},
		})).Error().NotTo(HaveOccurred())
		balancer, err := network.CreateLoadBalancer(t.Ctx, &elbv2.CreateLoadBalancerInput{Name: &t.Name, Subnets: subnets, Type: "network"})
		t.Expect(err).NotTo(HaveOccurred())
		groups, err := network.CreateTargetGroup(t.Ctx, &elbv2.CreateTargetGroupInput{Name: &t.Name, TargetType: "ip", Protocol: "TCP", Port: new(int32(80)), VpcId: &sb.Account.VPC})
		t.Expect(err).NotTo(HaveOccurred())
		group := groups.TargetGroups[0].TargetGroupArn
		t.Expect(network.CreateListener(t.Ctx, &elbv2.CreateListenerInput{
			LoadBalancerArn: balancer.LoadBalancers[0].LoadBalancerArn, Protocol: "TCP", Port: new(int32(80)),
			DefaultActions: []elbv2types.Action{{Type: "forward", TargetGroupArn: group}},
		})).Error().NotTo(HaveOccurred())
		targets := func() (*elbv2.DescribeTargetHealthOutput, error) {
			return network.DescribeTargetHealth(t.Ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: group})
		}

		machine := launchWorker(t, "", `{"loadBalancers": [{"name": "`+t.Name+`", "type": "classic"}, {"name": "`+t.Name+`", "type": "network"}]}`)
		expectOneInstance(t, machine)
		instance := sb.EC2.Instances(t.Name)[0]
		t.Expect(targets()).To(HaveField("TargetHealthDescriptions", ConsistOf(HaveField("Target.Id", &instance.PrivateIP))))
		t.Expect(classic.DescribeLoadBalancers(t.Ctx, &elb.DescribeLoadBalancersInput{LoadBalancerNames: []string{t.Name}})).
			To(HaveField("LoadBalancerDescriptions", ConsistOf(HaveField("Instances", ConsistOf(HaveField("InstanceId", &instance.ID))))))

		t.Delete(machine.MAPI())
		t.AwaitGone(machine)
		t.Expect(targets()).To(HaveField("TargetHealthDescriptions", Not(ContainElement(HaveField("TargetHealth.State", Not(BeEquivalentTo("draining")))))))
	})

	cases.It("from zero is made possible by annotations on the set", func(t *f.T) {
		t.Create(t.WorkerSet("", f.MAPI, 0))
		t.Eventually(t.Set(t.Name).MAPI).Should(HaveField("Annotations", And(
			HaveKeyWithValue("machine.openshift.io/vCPU", "4"), HaveKeyWithValue("machine.openshift.io/memoryMb", "16384"),
			HaveKeyWithValue("machine.openshift.io/GPU", "0"),
			HaveKeyWithValue("capacity.cluster-autoscaler.kubernetes.io/labels", "kubernetes.io/arch=amd64"))))
	})
}, f.NeedsSandbox)

var _ = Describe("mapi-machine", f.NeedsSandbox, func() {
	It("killed right after its launches leaks no instance and launches none twice", func(ctx SpecContext) {
		t := f.New(env)
		hidden, unanswered := sb.EC2.Hide(t.Name), sb.EC2.HoldReply(launchesOf(t))
		kept, deleted := launchWorker(t, "-kept", `{}`), launchWorker(t, "-deleted", `{}`)
		t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 2}))
		sb.MAPIMachine.Kill()
		unanswered.Clear()
		t.Expect(kept.MAPI().Status.ProviderStatus).To(BeNil())
		t.Delete(deleted.MAPI())

		t.Expect(sb.MAPIMachine.Start(ctx)).To(Succeed())
		t.AwaitCondition(kept, mapiv1.InstanceExistsCondition, "^True")
		t.AwaitCondition(deleted, mapiv1.InstanceExistsCondition, "Waiting to see")
		hidden.Clear()
		expectOneInstance(t, kept)
		t.AwaitGone(deleted)
		t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 2, Terminated: 1}))
	})

	It("launches a Machine in at most 10 writes and 4 EC2 calls, and then rests", func(ctx SpecContext) {
		const machines = 10
		t := f.New(env)
		t.Expect(sb.Sync.Stop(ctx)).To(Succeed())
		writes := countChanges(t, &mapiv1.MachineSetList{}, &mapiv1.MachineList{}, &corev1.NodeList{}, &corev1.EventList{})
		calls := func() int { return len(sb.EC2.Calls(ec2proxy.Selector{AccessKey: sandbox.MAPIAccessKey})) }
		callsBefore := calls()

		// As on AWS, the Nodes come after Provisioned, which costs a write more.
		join := sb.Kubelet.Withhold(t.Name)
		t.Create(t.WorkerSet("", f.MAPI, machines))
		t.Eventually(func() []client.Object { return t.Own(&mapiv1.MachineList{}) }).Should(And(HaveLen(machines), HaveEach(inPhase("Provisioned"))))
		join()
		t.Eventually(t.Set(t.Name).MAPI).Should(HaveField("Status.ReadyReplicas", BeEquivalentTo(machines)))
		t.Eventually(func() []client.Object { return t.Own(&corev1.EventList{}) }).Should(HaveLen(machines))
		t.Expect(t.Own(&mapiv1.MachineList{})).To(HaveEach(And(inPhase("Running"), HaveField("Annotations", HaveKey(keys.MetadataOptionsAnnotation)))))
		versions := t.Fleet()
		t.Consistently(t.Fleet).Should(ConsistOf(versions))

		// The test created the set, and the kubelets their Nodes.
		ours, sent := writes.Load()-1-machines, calls()-callsBefore
		AddReportEntry("per Machine", fmt.Sprintf("%.1f writes, %.1f EC2 calls", float64(ours)/machines, float64(sent)/machines))
		t.Expect(ours).To(BeNumerically("~", 8*machines, 2*machines))
		t.Expect(sent).To(BeNumerically("<=", 4*machines))
	})
})

// countChanges counts, from now on, what the API server stores of these kinds for the test.
func countChanges(t *f.T, lists ...client.ObjectList) *atomic.Int32 {
	var count atomic.Int32
	for _, list := range lists {
		t.Expect(t.Client.List(t.Ctx, list, client.Limit(1))).To(Succeed())
		changes, err := t.Client.Watch(t.Ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}})
		t.Expect(err).NotTo(HaveOccurred())
		DeferCleanup(changes.Stop)
		go func() {
			for change := range changes.ResultChan() {
				obj, isObject := change.Object.(client.Object)
				if _, isNode := obj.(*corev1.Node); isObject && change.Type != watch.Deleted && (isNode || strings.HasPrefix(obj.GetName(), t.Name)) {
					count.Add(1)
				}
			}
		}()
	}
	return &count
}
