package framework

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Settled asserts all that is true of a pair at rest under that side.
func Settled(g Gomega, p Pair, side Side) {
	obj, authority, mirror := p.On(MAPI), p.On(side), p.On(mapi.Other(side))
	g.Expect(mapi.StateOf(obj)).To(And(HaveField("Requested", side), HaveField("Authority", side)), obj.GetName())
	kind, from, to := "Machine", "MAPI", "CAPI"
	if _, isSet := p.(Set); isSet {
		kind = "MachineSet"
	}
	mapiPause, capiPause := "False AuthoritativeAPIMachineAPI", "True"
	if side == CAPI {
		from, to, mapiPause, capiPause = to, from, "True AuthoritativeAPINotMachineAPI", "False"
	}
	g.Expect(Condition(p, mapi.SynchronizedCondition)).To(Equal(fmt.Sprintf("True ResourceSynchronized: Successfully synchronized %s %s to %s", from, kind, to)))
	g.Expect(mapi.StateOf(obj).SynchronizedGeneration).To(Equal(authority.GetGeneration()), "synchronizedGeneration")
	g.Expect(Condition(p, mapi.PausedCondition)).To(And(HavePrefix(mapiPause), MatchRegexp(": .*%s", side)))
	g.Expect(mapi.Condition(obj, mapi.SourceCondition)).To(BeNil())
	for _, part := range p.CAPIParts() {
		_, paused := part.GetAnnotations()[clusterv1.PausedAnnotation]
		g.Expect(paused).To(Equal(side == MAPI), "the pause of %T %s", part, part.GetName())
		g.Expect(pauseAcknowledged(part)).To(BeEquivalentTo(capiPause), "Paused of %T %s", part, part.GetName())
	}
	g.Expect(mirror.GetAnnotations()).To(HaveKey(keys.MarkerAnnotation))
	g.Expect(mirror.GetFinalizers()).To(ContainElement(keys.SyncFinalizer))
	g.Expect(authority.GetAnnotations()).NotTo(HaveKey(keys.MarkerAnnotation))
	g.Expect(authority.GetFinalizers()).NotTo(ContainElement(keys.SyncFinalizer))
}

// AwaitSettled waits until the pairs are at rest under that side.
func (t *T) AwaitSettled(side Side, pairs ...Pair) {
	t.await(func(g Gomega) {
		for _, p := range pairs {
			Settled(g, p, side)
		}
	})
}

// Running asserts that both sides show the Machine running, and that it is at rest under whichever side has it.
func Running(g Gomega, m Machine) {
	g.Expect(m.MAPI().Status.Phase).To(HaveValue(Equal(mapiv1.PhaseRunning)), m.Name)
	g.Expect(m.CAPI().Status.Phase).To(BeEquivalentTo(clusterv1.MachinePhaseRunning), m.Name)
	g.Expect(m.MAPI().Spec.ProviderID).To(HaveValue(Equal(m.CAPI().Spec.ProviderID)))
	g.Expect(m.AWS().Spec.ProviderID).To(HaveValue(Equal(m.CAPI().Spec.ProviderID)))
	Settled(g, m, mapi.StateOf(m.MAPI()).Requested)
}

// AwaitMembers waits until the set has that many Machines, all Running, and both sides count them as ready.
func (s Set) AwaitMembers(count int) (members []Machine) {
	s.t.await(func(g Gomega) {
		members = s.Members()
		found := len(members) // Printing them all would bury the message.
		g.Expect(found).To(Equal(count), "members of "+s.Name)
		for _, m := range members {
			Running(g, m)
		}
		g.Expect(s.Replicas()).To(HaveEach(BeEquivalentTo(count)))
		g.Expect(s.MAPI().Status.ReadyReplicas).To(BeEquivalentTo(count), "ready in MAPI")
		g.Expect(s.CAPI().Status.ReadyReplicas).To(HaveValue(BeEquivalentTo(count)), "ready in CAPI")
	})
	return members
}

// AwaitCondition waits until the pair's Condition matches the regular expression.
func (t *T) AwaitCondition(p Pair, kind mapiv1.ConditionType, pattern string) {
	t.await(func(g Gomega) { g.Expect(Condition(p, kind)).To(MatchRegexp(pattern), string(kind)) })
}

// AwaitWarning waits until one of Warnings matches the regular expression.
func (t *T) AwaitWarning(pattern string) {
	t.await(func(g Gomega) { g.Expect(t.Warnings()).To(ContainElement(MatchRegexp(pattern))) })
}

// AwaitGone waits until nothing is left of the pairs.
func (t *T) AwaitGone(pairs ...Pair) {
	t.await(func(g Gomega) {
		for _, p := range pairs {
			for _, part := range append(p.CAPIParts(), p.On(MAPI)) {
				g.Expect(Exists(part)).To(BeFalse(), "%T %s is still there", part, part.GetName())
			}
		}
	})
}

// Tally is how many instances EC2 has launched for a test, and how many of those it has terminated.
type Tally struct{ Launched, Terminated int }

// EC2 returns the test's Tally.
func (t *T) EC2() (tally Tally) {
	instances, err := t.Env.Instances(t.Ctx, t.Name)
	t.Expect(err).NotTo(HaveOccurred())
	for _, instance := range instances {
		tally.Launched++
		if instance.Terminated {
			tally.Terminated++
		}
	}
	return tally
}

// ExpectEC2 checks that the Tally is this one, and stays so. A termination can trail its Machine's deletion by longer
// than that is watched, so deletions under way must also end without changing it.
func (t *T) ExpectEC2(launched, terminated int) {
	want := Equal(Tally{launched, terminated})
	t.ConsistentlyWithOffset(1, t.EC2).WithPolling(Moment / 2).Should(want)
	t.await(func(g Gomega) { g.Expect(t.deletingMachines()).To(BeEmpty(), "Machines being deleted") })
	t.ExpectWithOffset(1, t.EC2()).To(want)
}

// ExpectDeletionHeld checks that a Machine is being deleted, and that all the launched instances stay all the same.
func (t *T) ExpectDeletionHeld(launched int) {
	t.ConsistentlyWithOffset(1, t.EC2).WithPolling(Moment / 2).Should(Equal(Tally{Launched: launched}))
	t.ExpectWithOffset(1, t.deletingMachines()).NotTo(BeEmpty(), "Machines being deleted")
}

func (t *T) deletingMachines() []string {
	machines := t.Own(&mapiv1.MachineList{}, &clusterv1.MachineList{})
	return Names(slices.DeleteFunc(machines, func(m client.Object) bool { return m.GetDeletionTimestamp() == nil }))
}

// await is Until for helpers: a failure is blamed on the helper's caller.
func (t *T) await(assert func(g Gomega)) {
	t.EventuallyWithOffset(2, assert).WithContext(t.Ctx).WithTimeout(t.Env.Patience()).Should(Succeed())
}

// Fleet returns the test's sets, Machines, AWSMachines and templates.
func (t *T) Fleet() []client.Object {
	return t.Own(&mapiv1.MachineSetList{}, &clusterv1.MachineSetList{}, &mapiv1.MachineList{}, &clusterv1.MachineList{},
		&awsv1.AWSMachineList{}, &awsv1.AWSMachineTemplateList{})
}

// describe says in a few lines where each of the test's objects stands.
func (t *T) describe() (text string) {
	for _, obj := range t.Fleet() {
		_, marked := obj.GetAnnotations()[keys.MarkerAnnotation]
		text += fmt.Sprintf("%T %s generation=%d marked=%t deleting=%t finalizers=%v", obj, obj.GetName(), obj.GetGeneration(), marked, obj.GetDeletionTimestamp() != nil, obj.GetFinalizers())
		if pause, paused := obj.GetAnnotations()[clusterv1.PausedAnnotation]; paused {
			text += fmt.Sprintf(" pause=%q", pause)
		}
		switch o := obj.(type) {
		case *mapiv1.Machine, *mapiv1.MachineSet:
			text += fmt.Sprintf(" %+v", mapi.StateOf(obj))
			for _, kind := range []mapiv1.ConditionType{mapi.SynchronizedCondition, mapi.HandoverCondition} {
				if c := mapi.Condition(obj, kind); c != nil && c.Reason != mapi.ReasonSynchronized {
					text += fmt.Sprintf("\n    %s %s: %s", kind, c.Reason, c.Message)
				}
			}
		case *clusterv1.Machine:
			if c := meta.FindStatusCondition(o.Status.Conditions, clusterv1.DeletingCondition); c != nil && c.Message != "" {
				text += "\n    " + c.Message
			}
		}
		text += "\n"
	}
	for _, warning := range slices.Compact(slices.Sorted(slices.Values(t.Warnings()))) {
		text += "Warning " + warning + "\n"
	}
	return text
}

// Versions changes whenever one of the test's objects is written, created or deleted.
func (t *T) Versions() map[string]string {
	all := map[string]string{}
	for _, obj := range append(t.Fleet(), t.Own(&corev1.EventList{})...) {
		all[fmt.Sprintf("%T %s", obj, obj.GetName())] = obj.GetResourceVersion()
	}
	return all
}

// AwaitQuiet waits until the test's objects have not been written for a Moment, and returns their Versions.
func (t *T) AwaitQuiet() (last map[string]string) {
	t.Eventually(func() bool {
		previous := last
		last = t.Versions()
		return maps.Equal(previous, last)
	}).WithPolling(Moment).Should(BeTrue())
	return last
}

// Matching returns the lines that match the regular expression.
func Matching(lines []string, pattern string) []string {
	return slices.DeleteFunc(lines, func(line string) bool { return !regexp.MustCompile(pattern).MatchString(line) })
}
