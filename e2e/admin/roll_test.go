package admin

import (
	"maps"
	"net/http"
	"slices"
	"strconv"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/plugin/status"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

const newType = "c6i.large"

// fleetKinds are the three ways in which a set and its members can stand.
var fleetKinds = map[string]func(*f.T, int32) f.Set{
	"under MachineAPI": func(t *f.T, n int32) f.Set { return lo.T2(t.StartSet(f.MAPI, n, f.Autoscaled)).A },
	"under ClusterAPI": func(t *f.T, n int32) f.Set { return lo.T2(t.StartSet(f.CAPI, n, f.Autoscaled)).A },
	"mixed": func(t *f.T, n int32) f.Set {
		set, members := t.StartSet(f.MAPI, n, f.Autoscaled)
		t.HandOver(f.CAPI, set.Whole()[:1+len(members)/2]...)
		return set
	},
}

func setType(t *f.T, set f.Set, instanceType string) {
	if f.Authority(set) == f.MAPI {
		t.Patch(set.MAPI(), `{"spec":{"template":{"spec":{"providerSpec":{"value":{"instanceType":%q}}}}}}`, instanceType)
		return
	}
	own := &awsv1.AWSMachineTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.CAPINamespace, Name: t.Name + "." + instanceType}, Spec: set.Template().Spec}
	own.Spec.Template.Spec.InstanceType = instanceType
	t.Create(own)
	t.Patch(set.CAPI(), `{"spec":{"template":{"spec":{"infrastructureRef":{"name":%q}}}}}`, own.Name)
}

// rollSet gives a set a workload and another instance type, has it rolled, and checks all that a roll promises.
func rollSet(t *f.T, set f.Set, maxSurge int, roll func(args ...string)) {
	oc, size, limits := asOperator.Within(t), len(set.Members()), lo.PickByKeys(set.MAPI().Annotations, []string{keys.MAPIMinSize, keys.MAPIMaxSize})
	outdated := func() int { return f.Report[status.Status](oc, "status", set.Name).Rows[0].Outdated }
	t.Expect(outdated()).To(BeZero())
	oc.Handover(0, "migrate", set.Name, "--sets-only", "--to", string(f.Authority(set)), "--receipt", t.Name+".json", "--yes")
	setType(t, set, newType)
	t.Expect(outdated()).To(Equal(size))
	t.Expect(oc.Handover(0, "roll", set.Name, "--dry-run")).To(MatchRegexp(`(?s)instanceType.*Would replace %d Machines in 1 set`, size))
	generation := set.On(f.Authority(set)).GetGeneration()

	worst := t.RunService(size)
	roll("roll", set.Name, "--max-surge", strconv.Itoa(maxSurge), "--reason", "CHG-7", "--yes")
	set.AwaitMembers(size)

	t.Expect(worst()).To(Equal(f.Extremes{FewestNodes: size, FewestPods: size - 1, MostInstances: size + maxSurge}))
	t.ExpectEC2(2*size, size)
	t.Expect(sb.EC2.Running(t.Name)).To(HaveEach(HaveField("Type", newType)))
	t.Expect(set.On(f.Authority(set)).GetGeneration()).To(Equal(generation), "the count was never changed")
	t.Expect(lo.PickByKeys(set.MAPI().Annotations, []string{keys.MAPIMinSize, keys.MAPIMaxSize, keys.RollAnnotation})).To(Equal(limits))
	t.Expect(outdated()).To(BeZero())
	t.Eventually(func() []history.Entry { return f.Report[status.History](oc, "history", set.Name).Results }).Should(ContainElement(
		And(HaveField("Outcome", history.Rolled), HaveField("Reason", "CHG-7"), HaveField("Members", size))))
	t.Expect(oc.Handover(0, "verify", t.Name+".json")).To(HaveSuffix("No harm: 0 unchanged, 0 scaled away, %d replaced by roll.\n", size))
}

var _ = f.SideBySide(&env, "oc handover roll", func(c *f.Cases) {
	plainly := func(t *f.T) func(...string) {
		return func(args ...string) { asOperator.Within(t).Handover(0, args...) }
	}
	c.It("changes a set's instance type", func(t *f.T) { rollSet(t, fleetKinds["under MachineAPI"](t, 2), 1, plainly(t)) })

	for _, kind := range slices.Sorted(maps.Keys(fleetKinds)) {
		c.SlowIt("changes the instance type of a set of six "+kind+", killed after each of its writes", func(t *f.T) {
			rollSet(t, fleetKinds[kind](t, 6), 1, func(args ...string) {
				t.Expect(len(t.ThroughProxy(sb).KillAfterEach(args...))).To(BeNumerically(">=", 2+3*6))
			})
		})
	}

	for _, side := range f.BothSides {
		kind := "under " + string(side)
		c.SlowIt("replaces two at a time "+kind, func(t *f.T) { rollSet(t, fleetKinds[kind](t, 4), 2, plainly(t)) })

		c.SlowIt("removes nothing if the template cannot launch "+kind+", and resumes once it can", func(t *f.T) {
			set, oc := fleetKinds[kind](t, 2), asOperator.Within(t)
			old := set.Members()
			setType(t, set, newType)
			fault := sb.EC2.Fail(ec2proxy.Selector{Action: "RunInstances", Name: t.Name}, ec2proxy.Always,
				ec2proxy.Error(http.StatusInternalServerError, "InsufficientInstanceCapacity", "None of those left."))
			defer fault.Clear()

			t.Expect(oc.Handover(1, "roll", set.Name, "--yes")).To(MatchRegexp(`failed after replacing 0 Machines: .*None of those left`))
			t.Expect(f.Names(lo.Map(set.AwaitMembers(2), func(m f.Machine, _ int) client.Object { return m.MAPI() }))).To(ConsistOf(old[0].Name, old[1].Name))
			t.ExpectEC2(2, 0)
			t.Eventually(func() string { return oc.Handover(0, "history", set.Name) }).Should(MatchRegexp(`(?s)Stopped.*None of those left`))

			fault.Clear()
			t.Expect(oc.Handover(0, "roll", set.Name, "--max-surge", "2", "--yes")).To(ContainSubstring("is resumed"))
			t.ExpectEC2(4, 2)
		})

		c.SlowIt("works beside the autoscaler "+kind+", and with --every replaces what is up to date", func(t *f.T) {
			set, oc := fleetKinds[kind](t, 2), asOperator.Within(t)
			autoscalers, err := f.Autoscalers(sb)
			t.Expect(err).NotTo(HaveOccurred())
			autoscaler, old := autoscalers[len(autoscalers)-1], set.Members()
			t.Expect(oc.Handover(0, "roll", set.Name, "--yes")).To(ContainSubstring("up to date"))

			release := sb.Kubelet.Withhold(t.Name)
			defer release()
			t.Expect(oc.Handover(1, "roll", set.Name, "--every", "--timeout", "5s", "--yes")).To(ContainSubstring("unfinished"))
			t.Expect(oc.Run(0, "handover", "status", set.Name).Stderr).To(ContainSubstring("oc handover roll " + set.Name + " --every"))
			t.Eventually(autoscaler.ScaleDown).WithArguments(t.Ctx, set.Name, old[0].Name).Should(Succeed())
			t.AwaitGone(old[0])
			t.Eventually(autoscaler.ScaleUp).WithArguments(t.Ctx, set.Name).Should(Succeed())
			t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 4, Terminated: 1}))
			release()

			oc.Handover(0, "roll", set.Name, "--every", "--yes")
			set.AwaitMembers(2)
			t.ExpectEC2(4, 2)
			t.AwaitGone(old[1])
		})
	}

	c.SlowIt("and status tell of a set that was born without a mirror, which one command gives it", func(t *f.T) {
		native, template := t.NativeSet(1)
		native.Spec.Template.Spec.Deletion.NodeDrainTimeoutSeconds = new(int32(600))
		t.Create(template, native)
		t.Eventually(t.EC2).Should(Equal(f.Tally{Launched: 1}))
		oc, advice := asOperator.Within(t), ContainSubstring("run oc handover mirror "+native.Name)
		t.Expect(oc.Run(0, "handover", "status", native.Name).Stderr).To(advice)
		t.Expect(oc.Handover(0, "check", native.Name)).To(advice)
		oc.Handover(0, "roll", native.Name, "--every", "--yes")

		oc.Handover(0, "mirror", native.Name)
		t.Set(native.Name).AwaitMembers(1)
		t.Expect(oc.Run(0, "handover", "status", native.Name).Stderr).NotTo(advice)

		oc.Handover(0, "retire", native.Name, "--yes")
		t.Eventually(func() string { return oc.Run(0, "handover", "status", native.Name).Stderr }).ShouldNot(advice)
		t.ExpectEC2(2, 1)
	})
}, f.NeedsSandbox)
