package admin

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

// rehearsalsOf returns the Machines, AWSMachines and Nodes of the test's rehearsals.
func rehearsalsOf(t *f.T) []client.Object {
	nodes := &corev1.NodeList{}
	t.Expect(t.Client.List(t.Ctx, nodes, client.HasLabels{keys.RehearsalLabel})).To(Succeed())
	found := lo.Filter(t.Fleet(), func(obj client.Object, _ int) bool { return strings.Contains(obj.GetName(), "-rehearsal-") })
	for _, node := range nodes.Items {
		if strings.HasPrefix(node.Annotations[clusterv1.MachineAnnotation], t.Name) {
			found = append(found, &node)
		}
	}
	return found
}

func awaitNoRehearsal(t *f.T, members int) {
	t.Until(func(g Gomega) {
		g.Expect(f.Names(rehearsalsOf(t))).To(BeEmpty())
		g.Expect(t.EC2().Launched - t.EC2().Terminated).To(Equal(members))
	})
}

func launchesOf(t *f.T) ec2proxy.Selector {
	return ec2proxy.Selector{Action: "RunInstances", AccessKey: sandbox.CAPAAccessKey, Name: t.Name}
}

// killedRehearsal kills the plugin once the moment has come.
func killedRehearsal(t *f.T, moment func(Gomega)) {
	plugin := exec.CommandContext(t.Ctx, sb.Binary("kubectl-handover"), "rehearse", t.Name, "--yes", "--timeout", "15s", "--as", operator, "--kubeconfig", sb.Kubeconfig)
	t.Expect(plugin.Start()).To(Succeed())
	t.Until(moment)
	t.Expect(plugin.Process.Kill()).To(Succeed())
	t.Expect(plugin.Wait()).To(MatchError(ContainSubstring("killed")))
}

var _ = f.SideBySide(&env, "A rehearsal", func(c *f.Cases) {
	c.SlowIt("shows AWS's error when CAPA alone may not launch, and migrate then moves nothing", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 1)
		defer sb.EC2.Fail(launchesOf(t), ec2proxy.Always, ec2proxy.Error(http.StatusForbidden, "UnauthorizedOperation", "no kms:CreateGrant \u202e for you")).Clear()
		t.Expect(asOperator.Within(t).Handover(1, "rehearse", set.Name, "--yes")).To(MatchRegexp(`failed: CAPA says: .*UnauthorizedOperation: no kms:CreateGrant \\u202e for you`))
		t.Expect(asOperator.Within(t).Handover(1, "migrate", set.Name, "--to", "ClusterAPI", "--rehearse", "--yes")).To(And(
			ContainSubstring("UnauthorizedOperation"), HaveSuffix("Nothing was moved.\n")))
		for _, p := range set.Whole() {
			t.Expect(mapi.Condition(p.On(f.MAPI), mapi.HandoverCondition)).To(BeNil())
			t.Expect(mapi.StateOf(p.On(f.MAPI)).Requested).To(Equal(f.MAPI))
		}
		awaitNoRehearsal(t, 1)
	})

	c.SlowIt("asks first, and reports how the template has left its members behind", func(t *f.T) {
		set, _ := t.StartSet(f.MAPI, 1)
		f.Edit(t, set.MAPI(), func(set *mapiv1.MachineSet) {
			t.Configure(&set.Spec.Template.Spec, func(c *mapiv1.AWSMachineProviderConfig) { c.InstanceType = "c5.large" })
		})
		asOperator.Within(t).Feeding("n\n").Handover(1, "rehearse", set.Name)
		t.Expect(t.EC2().Launched).To(Equal(1))
		t.Expect(asOperator.Within(t).Feeding("y\ny\n").Handover(0, "migrate", set.Name, "--to", "ClusterAPI", "--rehearse")).To(And(
			MatchRegexp(`instance type +m6i.xlarge +c5.large`), MatchRegexp(`Node label node.kubernetes.io/instance-type +"m6i.xlarge" +"c5.large"`),
			ContainSubstring("1 moved")))
		t.Expect(t.EC2()).To(Equal(f.Tally{Launched: 2, Terminated: 1}))
	})

	c.SlowIt("says what it waited for when no Node joins", func(t *f.T) {
		set, _ := t.StartSet(f.CAPI, 0)
		defer sb.Kubelet.Withhold(t.Name + "-rehearsal")()
		t.Expect(asOperator.Within(t).Handover(1, "rehearse", set.Name, "--yes", "--timeout", "20s")).To(MatchRegexp(`waited for the Node of i-\w+ to join`))
		awaitNoRehearsal(t, 0)
	})

	c.SlowIt("that is killed before its launch is answered leaves nothing", func(t *f.T) {
		t.StartSet(f.MAPI, 0)
		held := sb.EC2.HoldReply(launchesOf(t))
		defer held.Clear()
		killedRehearsal(t, func(g Gomega) { g.Expect(held.Hits()).NotTo(BeZero()) })
		t.Until(func(g Gomega) { g.Expect(rehearsalsOf(t)).To(ContainElement(Satisfy(pair.Deleting))) })
		held.Clear()
		awaitNoRehearsal(t, 0)
		t.Expect(t.EC2().Launched).To(Equal(1))
	})

	c.SlowIt("that is killed after its first write leaves nothing", func(t *f.T) {
		t.StartSet(f.MAPI, 0)
		machine, _ := t.NativeMachine()
		machine.Name += "-rehearsal-x"
		machine.Spec.InfrastructureRef.Name, machine.Labels[keys.RehearsalLabel] = machine.Name, "true"
		keys.SetLifetime(machine, 2*time.Second)
		t.Create(machine)
		awaitNoRehearsal(t, 0)
	})

	for _, side := range []f.Side{f.MAPI, f.CAPI} {
		c.SlowIt(fmt.Sprintf("that is killed before its Node joins takes no work, is no member of a %s set, and leaves nothing", side), func(t *f.T) {
			set, members := t.StartSet(side, 1, func(set *mapiv1.MachineSet) {
				set.Spec.Template.Labels["pool"], set.Spec.Selector.MatchLabels = t.Name, map[string]string{"pool": t.Name}
				set.Spec.Template.Spec.LifecycleHooks.PreTerminate = []mapiv1.LifecycleHook{{Name: "Never", Owner: "nobody"}}
			})
			join := sb.Kubelet.Withhold(t.Name + "-rehearsal")
			defer join()
			killedRehearsal(t, func(g Gomega) { g.Expect(t.EC2().Launched).To(Equal(2)) })
			join()
			t.Until(func(g Gomega) {
				nodes := lo.FilterMap(rehearsalsOf(t), func(obj client.Object, _ int) (*corev1.Node, bool) {
					node, is := obj.(*corev1.Node)
					return node, is
				})
				g.Expect(nodes).To(ConsistOf(HaveField("Spec.Taints", ContainElement(HaveField("Key", keys.RehearsalLabel)))))
			})
			awaitNoRehearsal(t, 1)
			t.Expect(set.AwaitMembers(1)).To(ConsistOf(HaveField("Name", members[0].Name)))
			t.Expect(t.EC2().Launched).To(Equal(2))
		})
	}
})

var _ = It("removes a rehearsal after Ctrl-C, and after a kill although sync restarts", f.Slow, func(ctx SpecContext) {
	t := f.New(env)
	set, _ := t.StartSet(f.MAPI, 0)
	defer sb.Kubelet.Withhold(t.Name)()
	plugin := asOperator.Start("handover", "rehearse", set.Name, "--yes")
	t.Until(func(g Gomega) { g.Expect(t.EC2().Launched).To(Equal(1)) })
	Expect(f.Ended(plugin.Interrupt())).To(And(HaveField("Code", 1), HaveField("Stdout", ContainSubstring("is being deleted"))))
	awaitNoRehearsal(t, 0)

	killedRehearsal(t, func(g Gomega) { g.Expect(t.EC2().Launched).To(Equal(2)) })
	Expect(sb.Sync.Stop(ctx)).To(Succeed())
	Expect(asOperator.Handover(1, "rehearse", set.Name, "--yes")).To(ContainSubstring("sync is not running"))
	Expect(sb.Sync.Start(ctx)).To(Succeed())
	awaitNoRehearsal(t, 0)
})

var _ = It("fails a rehearsal whose Node Cluster API may not drain, and leaves nothing", f.Slow, func() {
	if sb.Release != "5.0" {
		Skip("Cluster API may do anything on this release")
	}
	t := f.New(env)
	set, _ := t.StartSet(f.MAPI, 0)
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "machine-handover-drain"}}
	f.Edit(t, role, func(role *rbacv1.ClusterRole) { role.Rules[0].Verbs = []string{"watch"} })
	defer f.Edit(t, role, func(role *rbacv1.ClusterRole) { role.Rules[0].Verbs = []string{"list"} })
	Expect(asOperator.Handover(1, "rehearse", set.Name, "--yes", "--timeout", "20s")).To(ContainSubstring("the drain of its Node did not end"))
	awaitNoRehearsal(t, 0)
})
