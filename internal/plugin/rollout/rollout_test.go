package rollout

import (
	"cmp"
	"context"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet/fleettest"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// staged is a rollout that takes one step at a time.
type staged struct {
	*Rollout
	*WithT
	t       *testing.T
	cluster *fleettest.Cluster
	output  strings.Builder
}

func stage(t *testing.T, cluster *fleettest.Cluster, options Options) *staged {
	options.Target, options.MaxParallel = cmp.Or(options.Target, pair.CAPI), cmp.Or(options.MaxParallel, 1)
	plan, err := Plan(t.Context(), cluster.Read(), options)
	s := &staged{Rollout: plan, WithT: NewWithT(t), t: t, cluster: cluster}
	s.Expect(err).NotTo(HaveOccurred())
	return s
}

// next takes a step, and returns the names of the objects whose request then stands.
func (s *staged) next() (requested []string) {
	s.fleet = s.cluster.Read()
	s.step(s.t.Context(), newProgress(s.Rollout, console.NewPrinter(&s.output)))
	s.InFlight = nil
	s.Expect(s.takeStock(s.t.Context())).To(Succeed())
	for _, request := range s.InFlight {
		requested = append(requested, request.Name)
	}
	return requested
}

func answer(reason, message string) func(client.Object) {
	return func(obj client.Object) { mapi.SetHandover(obj, reason, message) }
}

func requestCAPI(obj client.Object) { mapi.Request(obj, pair.CAPI) }

func TestTheSetMovesFirstThenAllItsMembers(t *testing.T) {
	cluster := fleettest.New(t, "a", "b", "c")
	s := stage(t, cluster, Options{MaxParallel: 2})
	s.Expect(s.Work()).To(Equal("3 sets and 6 Machines"))
	s.Expect(s.next()).To(ConsistOf("a", "b"))

	launching := fleettest.Machine("a-late", "a")
	launching.Status.NodeRef = nil
	cluster.Add(launching)
	cluster.Put(pair.CAPI, "a")
	s.Expect(s.next()).To(ConsistOf("a-0", "a-1", "b"))
	cluster.Put(pair.CAPI, "a-0", "a-1")
	s.Expect(s.next()).To(ConsistOf("b"))
	s.Expect(s.Groups[0].Detail).To(Equal("member a-late: the Machine has no Node yet"))

	cluster.Edit("a-late", func(obj client.Object) { obj.(*mapiv1.Machine).Status.NodeRef = &corev1.ObjectReference{Name: "late"} })
	s.Expect(s.next()).To(ConsistOf("a-late", "b"))
	cluster.Put(pair.CAPI, "a-late")
	s.Expect(s.next()).To(ConsistOf("b", "c"))
	s.Expect(s.Groups[0].Outcome).To(Equal(Moved))
}

func TestAnObjectIsNotRequestedBeforeItHasAnAuthority(t *testing.T) {
	cluster := fleettest.New(t, "a")
	cluster.Edit("a", func(set client.Object) { mapi.SetAuthority(set, "", "") })
	s := stage(t, cluster, Options{})
	s.next()
	s.Expect(mapi.StateOf(cluster.Object("a")).Requested).To(Equal(pair.MAPI))
	cluster.Put(pair.MAPI, "a")
	s.Expect(s.next()).To(ConsistOf("a"))
}

func TestSetsOnlyLeavesEveryMachine(t *testing.T) {
	cluster := fleettest.New(t, "a")
	cluster.Add(fleettest.Machine("bastion", ""))
	s := stage(t, cluster, Options{SetsOnly: true, MaxParallel: 5})
	s.Expect(s.next()).To(ConsistOf("a"))
	cluster.Put(pair.CAPI, "a")
	s.Expect(s.next()).To(BeEmpty())
	s.Expect(s.Succeeded()).To(BeTrue())
}

func TestAFailureStopsTheRunUnlessItKeepsGoing(t *testing.T) {
	for keepGoing, requested := range map[bool][]string{false: {"a"}, true: {"a", "b"}} {
		cluster := fleettest.New(t, "a", "b")
		s := stage(t, cluster, Options{KeepGoing: keepGoing})
		s.next()
		cluster.Edit("a", answer(mapi.ReasonRolledBack, "no \x1b[2J answer"))
		s.Expect(s.next()).To(ConsistOf(requested))
		s.Expect(s.output.String()).To(ContainSubstring("a: failed: RolledBack: no \\x1b[2J answer\n"))
		s.Expect(s.Succeeded()).To(BeFalse())
	}
}

func TestAnEarlierRunsFailureIsNotThisRuns(t *testing.T) {
	cluster := fleettest.New(t, "a")
	cluster.Edit("a", requestCAPI)
	s := stage(t, cluster, Options{})
	for _, step := range []struct {
		reason string
		want   Outcome
	}{{mapi.ReasonRolledBack, Unfinished}, {mapi.ReasonInProgress, Unfinished}, {mapi.ReasonRolledBack, Failed}} {
		cluster.Edit("a", answer(step.reason, step.reason))
		s.next()
		s.Expect(s.Groups[0].Outcome).To(Equal(step.want))
	}
}

func TestARequestThatIsUndoneFailsAndIsNotMadeAgain(t *testing.T) {
	cluster := fleettest.New(t, "a")
	cluster.Edit("a", func(obj client.Object) { obj.SetAnnotations(map[string]string{"argocd.argoproj.io/tracking-id": "x"}) })
	s := stage(t, cluster, Options{})
	s.Expect(s.warnings).To(ContainElement(ContainSubstring("a (Argo CD)")))
	s.next()
	cluster.Put(pair.MAPI, "a")
	s.Expect(s.next()).To(BeEmpty())
	s.Expect(s.Groups[0]).To(And(HaveField("Outcome", Failed), HaveField("Detail", ContainSubstring("withdrawn"))))
}

func TestGoingBackAlsoTakesTheTemplateBack(t *testing.T) {
	cluster := fleettest.New(t, "a")
	template := func(set client.Object) *mapiv1.MachineSpec { return &set.(*mapiv1.MachineSet).Spec.Template.Spec }
	cluster.Edit("a", func(set client.Object) { template(set).AuthoritativeAPI = pair.CAPI })
	s := stage(t, cluster, Options{Target: pair.MAPI})
	s.next()
	s.Expect(template(cluster.Object("a")).AuthoritativeAPI).To(Equal(pair.MAPI))
}

func TestThePlanForeseesWhatTheSetsMoveDoesToAMember(t *testing.T) {
	cluster := fleettest.New(t, "a")
	cluster.Edit("a", func(set client.Object) {
		set.(*mapiv1.MachineSet).Spec.Template.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	})
	s := stage(t, cluster, Options{})
	s.Expect(s.Groups[0]).To(And(HaveField("Outcome", Blocked), HaveField("Findings", ContainElement(HaveField("Message", ContainSubstring("taint gpu"))))))
	s.Expect(s.next()).To(BeEmpty())
}

func TestTheControlPlaneIsLeftOutUnlessNamed(t *testing.T) {
	cluster := fleettest.New(t, "a")
	master := fleettest.Machine("master-0", "")
	master.Labels["machine.openshift.io/cluster-api-machine-role"] = "master"
	cluster.Add(master)
	s := stage(t, cluster, Options{})
	s.Expect(s.Groups).To(ConsistOf(HaveField("Name", "a")))
	s.Expect(s.Notes).To(ConsistOf(ContainSubstring("1 control-plane Machine")))
	s.Expect(stage(t, cluster, Options{Scope: fleet.Scope{Names: []string{"master-0"}}}).Count(Blocked)).To(Equal(1))
}

func TestCancelDoesNotTurnACommitIntoARequestForTheWayBack(t *testing.T) {
	g := NewWithT(t)
	cluster := fleettest.New(t, "a", "b")
	for _, name := range []string{"a", "a-0", "b"} {
		cluster.Edit(name, requestCAPI)
	}
	cluster.Edit("a", func(obj client.Object) { mapi.SetAuthority(obj, mapi.Migrating, pair.MAPI) })
	cluster.Intercept.Patch = func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, options ...client.PatchOption) error {
		if obj.GetName() == "b" {
			cluster.Put(pair.CAPI, "b")
		}
		return c.Patch(ctx, obj, patch, options...)
	}

	report, err := Cancel(t.Context(), cluster.Read(), fleet.Scope{}, false)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(report.Results).To(Equal([]Withdrawal{
		{Kind: pair.MachineSet, Name: "a", Withdrawn: true, InCharge: pair.MAPI},
		{Kind: pair.Machine, Name: "a-0", Withdrawn: true, InCharge: pair.MAPI},
		{Kind: pair.MachineSet, Name: "b", InCharge: pair.CAPI},
	}))
	g.Expect(report.Succeeded()).To(BeFalse())
	g.Expect(mapi.StateOf(cluster.Object("a")).Requested).To(Equal(pair.MAPI))
	g.Expect(mapi.StateOf(cluster.Object("b")).Requested).To(Equal(pair.CAPI))
}

func TestAWaveWaitsForTheLastAndStopsWhenAnInstanceChanges(t *testing.T) {
	cluster := fleettest.New(t, "a", "b", "c", "d")
	handOver := func(set string) {
		cluster.Put(pair.CAPI, set, set+"-0", set+"-1")
		for _, name := range []string{set + "-0", set + "-1"} {
			cluster.Add(&clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: keys.DefaultCAPINamespace, Name: name}})
		}
	}
	s := stage(t, cluster, Options{Wave: 1, MaxParallel: 5, KeepGoing: true, Scope: fleet.Scope{Exclude: []string{"b"}}})
	s.Expect(s.next()).To(ConsistOf("a"))
	handOver("a")
	s.next()
	s.Expect(s.next()).To(ConsistOf("c"))
	handOver("c")
	s.next()
	cluster.Edit("a-1", func(obj client.Object) { obj.(*mapiv1.Machine).Spec.ProviderID = new("aws:///z/i-0") })
	s.Expect(s.next()).To(BeEmpty())
	s.Expect(s.Harm).To(ContainElement(HaveField("Machine", "a-1")))
	s.Expect(s.Succeeded()).To(BeFalse())
}
