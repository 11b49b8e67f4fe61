package releases

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/sandbox"
)

var _ = Describe("An upgrade from 4.21 to 4.22 to 5.0 under running controllers", Ordered, func() {
	var (
		sb *sandbox.Sandbox
		t  *f.T
		oc f.Shell
		// Each of the first two has a member under each side.
		underMAPI, underCAPI, caught, ownTemplate, gpu f.Set
		fleet                                          map[string]string
		pids                                           []int
	)
	controllerPIDs := func() (pids []int) {
		for _, p := range sb.Controllers() {
			Expect(p.Running()).To(BeTrue(), p.Name)
			pids = append(pids, p.PID())
		}
		return pids
	}
	BeforeAll(func(ctx SpecContext) {
		if !*withManagers {
			Skip("it needs every release's managers: run make test-releases")
		}
		sb = f.StartSandbox(ctx, "cluster-upgrade", sandbox.Options{Release: "4.21"})
		t, oc.Kubeconfig, pids = f.New(f.InSandbox(sb)), sb.Kubeconfig, controllerPIDs()
		create := func(suffix string, side f.Side, replicas int32, change func(*mapiv1.MachineSet) *mapiv1.MachineSet) f.Set {
			set := t.WorkerSet(suffix, side, replicas)
			t.Configure(&set.Spec.Template.Spec, func(config *mapiv1.AWSMachineProviderConfig) {
				config.MetadataServiceOptions.Authentication = mapiv1.MetadataServiceAuthenticationRequired
			})
			if change != nil {
				change(set)
			}
			t.Create(set)
			return t.Set(set.Name)
		}
		underMAPI, underCAPI, caught = create("-m", f.MAPI, 2, nil), create("-c", f.CAPI, 2, nil), create("-x", f.CAPI, 1, nil)
		ownTemplate, gpu = create("-o", f.CAPI, 0, nil), create("-gpu", f.MAPI, 1, tainted)
		t.HandOver(f.CAPI, underMAPI.AwaitMembers(2)[0])
		t.HandOver(f.MAPI, underCAPI.AwaitMembers(2)[0])
		caught.AwaitMembers(1)

		By("giving a set a template as an admin would write it, which leaves hostAffinity to the release's default")
		t.AwaitSettled(f.CAPI, ownTemplate)
		own := &awsv1.AWSMachineTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.CAPINamespace, Name: t.Name + "-own"}, Spec: ownTemplate.Template().Spec}
		own.Spec.Template.Spec.HostAffinity = nil
		t.Create(own)
		t.Patch(ownTemplate.CAPI(), `{"spec":{"template":{"spec":{"infrastructureRef":{"name":%q}}}}}`, own.Name)
		t.HandOver(f.MAPI, ownTemplate)
		Expect(ownTemplate.Template().UID).To(Equal(own.UID))

		t.Request(f.CAPI, gpu)
		t.AwaitCondition(gpu, mapi.HandoverCondition, `^False Refused.*taints before OpenShift 5\.0`)
		t.Until(func(g Gomega) {
			g.Expect(gpu.MAPI().Status.ReadyReplicas).To(BeEquivalentTo(1))
			g.Expect(underMAPI.Members()[0].AWS().Annotations).To(HaveKey(ContainSubstring("last-applied")), "CAPA has yet to adopt the instance")
		})
		fleet = instancesAndNodes(ctx, sb)
	})

	// upgrade has a set's handover wait at its pause throughout.
	upgrade := func(ctx SpecContext, to string, target f.Side, silent *sandbox.Process, halfway func()) {
		silent.Freeze()
		t.Request(target, caught)
		t.Eventually(f.Authority).WithArguments(caught).Should(Equal(mapi.Migrating))
		Expect(sb.UpgradeCRDs(ctx, to)).To(Succeed())
		halfway()
		Expect(f.Authority(caught)).To(Equal(mapi.Migrating))
		Expect(sb.UpgradeManagers(ctx)).To(Succeed())
		silent.Thaw()
		t.AwaitSettled(target, caught)
		Expect(f.Condition(caught, mapi.HandoverCondition)).To(HavePrefix("True Completed"))
	}
	staysBlocked := func() {
		t.Stays(func(g Gomega) { g.Expect(f.Exists(gpu.CAPI())).To(BeFalse()) })
		Expect(oc.Handover(1, "check", gpu.Name)).To(ContainSubstring("NeedsNewerRelease"))
	}

	It("finishes a handover that 4.21 had no field to record, and still blocks taints on 4.22", func(ctx SpecContext) {
		upgrade(ctx, "4.22", f.MAPI, sb.CAPI, staysBlocked)
		Expect(caught.MAPI().Status.SynchronizedAPI).To(BeEquivalentTo(f.MAPI))
		staysBlocked()
	})

	It("finishes another on the way to 5.0, where the tainted set becomes ready and moves", func(ctx SpecContext) {
		upgrade(ctx, "5.0", f.CAPI, sb.MAPIMachine, staysBlocked)
		t.AwaitSettled(f.CAPI, gpu)
		Expect(oc.Handover(0, "check", gpu.Name)).To(HaveSuffix("1 ready.\n"))
		t.HandOver(f.CAPI, gpu.AwaitMembers(1)[0])
	})

	It("has changed no instance and no Node, reported no edit, and restarted none of our controllers", func(ctx SpecContext) {
		underMAPI.AwaitMembers(2)
		underCAPI.AwaitMembers(2)
		t.AwaitSettled(f.MAPI, underMAPI, ownTemplate)
		t.ExpectEC2(6, 0)
		now := instancesAndNodes(ctx, sb)
		// Cluster API has adopted these two since.
		for _, moved := range []string{gpu.Members()[0].Node().Name, sb.EC2.Instances(gpu.Name)[0].ID} {
			Expect(now).To(HaveKey(moved))
			now[moved] = fleet[moved]
		}
		Expect(now).To(BeComparableTo(fleet))
		Expect(gpu.Members()[0].Node().Spec.Taints).To(HaveExactElements(HaveField("Key", "example.com/gpu")))
		Expect(t.Warnings()).NotTo(ContainElement(Or(HavePrefix("Edit"), HavePrefix("HandoverRolledBack"))))
		Expect(controllerPIDs()).To(Equal(pids))
		Expect(underMAPI.MAPI().Status.LabelSelector).NotTo(BeEmpty())
	})

	It("leaves a fleet that is at rest, and that either side can scale", func() {
		var writes []string
		Eventually(func() (quiet bool) {
			before := len(writes)
			writes, _ = sb.Writes()
			return len(writes) == before
		}).WithPolling(2 * f.Moment).Should(BeTrue())
		Consistently(sb.Writes, time.Minute, 5*time.Second).Should(HaveLen(len(writes)))
		t.HandOver(f.CAPI, ownTemplate)
		ownTemplate.Scale(f.CAPI, 1)
		underCAPI.Scale(f.CAPI, 3)
		underMAPI.Scale(f.MAPI, 3)
		ownTemplate.AwaitMembers(1)
		underCAPI.AwaitMembers(3)
		underMAPI.AwaitMembers(3)
	})
})

// instancesAndNodes describes each of them, by its name.
func instancesAndNodes(ctx context.Context, sb *sandbox.Sandbox) map[string]string {
	GinkgoHelper()
	all := map[string]string{}
	described, err := ec2.NewFromConfig(sb.AWS).DescribeInstances(ctx, &ec2.DescribeInstancesInput{})
	Expect(err).NotTo(HaveOccurred())
	for _, reservation := range described.Reservations {
		for _, instance := range reservation.Instances {
			text, err := json.MarshalIndent(instance, "", " ")
			Expect(err).NotTo(HaveOccurred())
			all[*instance.InstanceId] = string(text)
		}
	}
	var nodes corev1.NodeList
	Expect(sb.Client.List(ctx, &nodes)).To(Succeed())
	for _, node := range nodes.Items {
		if node.Annotations[clusterv1.TaintsFromMachineAnnotation] == "" {
			delete(node.Annotations, clusterv1.TaintsFromMachineAnnotation) // 5.0's Cluster API notes there that it has set none.
		}
		all[node.Name] = fmt.Sprint(node.UID, "\n", node.Labels, "\n", node.Annotations, "\n", node.Spec.Taints)
	}
	return all
}
