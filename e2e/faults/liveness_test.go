package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/e2e/faults/history"
	"github.com/machine-handover/machine-handover/e2e/faults/proxy"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

// commit is migrate's second write to the status of a set, after Announce.
var commit = write{"migrate", "machinesets.machine.openshift.io/status", 2}

var _ = Describe("Handovers end:", func() {
	It("a set whose pause Cluster API never acknowledges delays no other, and rolls back at its deadline", func(ctx SpecContext) {
		const deadline = 10 * time.Second
		sets := takeAll(ctx, slices.Repeat([]flow{{history.MachineSet, capi}}, 4))
		stalled, others := sets[0], sets[1:]
		restartForSpec(ctx, migrator, "--concurrency=1", "--handover-deadline="+deadline.String())
		allow := denyStatusWrites(ctx, stalled)

		settled := stalled.state().Revision
		Expect(stalled.request(ctx, mapi)).To(Succeed())
		announced := awaitChange(ctx, stalled, settled, func(o history.Object) bool { return o.Authority == history.Migrating })
		Expect(inParallel(others, func(p pair) error { return p.handOver(ctx, mapi) })).To(Succeed())
		Expect(stalled.state().MAPI.Authority).To(Equal(history.Migrating), "the others had to wait for it")
		othersTook := time.Since(announced.Time)

		ended := awaitChange(ctx, stalled, announced.Revision, func(o history.Object) bool { return o.Side == mapi && o.Authority != history.Migrating })
		Expect(ended.Authority).To(Equal(capi))
		Expect(ended.Handover.Reason).To(Equal("RolledBack"))
		Expect(ended.Handover.Message).To(ContainSubstring("did not finish within %s: Cluster API has not acknowledged the pause", deadline))
		took := ended.Time.Sub(announced.Time)
		Expect(took).To(BeNumerically("~", deadline, deadline/3))
		report("A stalled set rolled back after %.1f s, with a deadline of %s. On the same worker, %d others settled in %.1f s.",
			took.Seconds(), deadline, len(others), othersTook.Seconds())

		allow()
		Expect(inParallel(sets, func(p pair) error { return errors.Join(p.settle(ctx), idle.put(ctx, p)) })).To(Succeed())
	})

	It("a request beyond --max-leases is not announced until a Lease is free, and then completes", func(ctx SpecContext) {
		sets := takeAll(ctx, slices.Repeat([]flow{{history.MachineSet, capi}}, 2))
		stalled, next := sets[0], sets[1]
		restartForSpec(ctx, migrator, "--max-leases=1", "--handover-deadline=5s")
		allow := denyStatusWrites(ctx, stalled)
		migrating := func(o history.Object) bool { return o.Authority == history.Migrating }

		settled := stalled.state().Revision
		Expect(stalled.request(ctx, mapi)).To(Succeed())
		announced := awaitChange(ctx, stalled, settled, migrating)
		Expect(next.handOver(ctx, mapi)).To(Succeed())
		ended := awaitChange(ctx, stalled, announced.Revision, func(o history.Object) bool { return o.Side == mapi && !migrating(o) })
		Expect(awaitChange(ctx, next, announced.Revision, migrating).Revision).To(BeNumerically(">", ended.Revision))

		allow()
		Expect(inParallel(sets, func(p pair) error { return errors.Join(p.settle(ctx), idle.put(ctx, p)) })).To(Succeed())
	})

	It("a request waits while migrate's writes do not come back by watch, and then completes", func(ctx SpecContext) {
		machines := takeAll(ctx, slices.Repeat([]flow{{history.Machine, mapi}}, 2))
		first, next := machines[0], machines[1]
		catchUp := wire.Lag(func(r proxy.Request) bool {
			return r.Actor == migrator.name && r.Resource == "machines.cluster.x-k8s.io"
		})
		defer catchUp()
		Expect(first.handOver(ctx, capi)).To(Succeed())
		letReact(ctx)

		ended := recorder.History(first.subject()).Writes
		Expect(next.request(ctx, capi)).To(Succeed())
		letReact(ctx)
		// sync may still write: it mirrors Cluster API's status, which comes when that gets round to the Machine.
		Expect(recorder.History(first.subject()).Writes[len(ended):]).NotTo(ContainElement(HaveField("Request", HavePrefix(migrator.name+":"))),
			"a stale cache is no ground to take the Lease again")
		Expect(next.state().MAPI.Authority).To(Equal(mapi))

		catchUp()
		Expect(inParallel(machines, func(p pair) error { return errors.Join(p.settle(ctx), idle.put(ctx, p)) })).To(Succeed())
		Expect(next.state().MAPI.Authority).To(Equal(capi))
	})

	It("after kill -9 of migrate, a successor completes them within two lease durations", func(ctx SpecContext) {
		// The successor has another name, as after the loss of a node, so it waits for the leader's Lease as well.
		defaults := []string{
			"--leader-elect=true", "--lease-duration=" + lease.DefaultDuration.String(),
			"--leader-elect-lease-duration=15s", "--leader-elect-renew-deadline=10s", "--leader-elect-retry-period=2s",
		}
		restartForSpec(ctx, migrator, defaults...)
		r, err := newRound(ctx, []point{
			{flow{history.MachineSet, mapi}, commit}, {flow{history.MachineSet, capi}, commit},
			{flow{history.Machine, mapi}, write{"migrate", "machines.cluster.x-k8s.io", 2}},
			{flow{history.Machine, capi}, write{"migrate", "machines.cluster.x-k8s.io", 1}},
		}, unwatched, discard)
		Expect(err).NotTo(HaveOccurred())
		Expect(r.hold(migrator.Kill)).To(Succeed())
		Expect(r.trials).To(HaveEach(Satisfy((*trial).hasSprung)))

		started := time.Now()
		Expect(migrator.start(ctx, defaults...)).To(Succeed())
		Expect(r.finish()).To(Succeed())
		took := time.Since(started)
		Expect(took).To(BeNumerically("<", 2*lease.DefaultDuration))
		report("After kill -9, %d handovers had settled %.1f s after the successor's start, with a lease duration of %s.",
			len(r.trials), took.Seconds(), lease.DefaultDuration)
	})

	It("with sync and migrate dead in mid-handover, Machine API takes a set back, launches and terminates", func(ctx SpecContext) {
		r, err := newRound(ctx, []point{{flow{history.MachineSet, mapi}, commit}}, unwatched, discard)
		Expect(err).NotTo(HaveOccurred())
		set := r.trials[0].pair
		Expect(r.hold(func() { syncer.Kill(); migrator.Kill() })).To(Succeed())
		restart := func(ctx context.Context) error { return errors.Join(syncer.replace(ctx), migrator.replace(ctx)) }
		DeferCleanup(func(ctx SpecContext) error {
			if migrator.Running() {
				return nil
			}
			return restart(ctx)
		})
		Expect(set.state().MAPI.Authority).To(Equal(history.Migrating))

		before := len(sb.EC2.Instances(set.Name))
		doomed := pair{history.Machine, sb.EC2.Running(set.Name)[0].Name}
		Expect(doomed.delete(ctx, mapi)).To(Succeed())
		h, err := set.await(ctx, func(h *history.History) error { return h.Check(history.MachineAPIWorks) })
		Expect(withEvidence(set.Name, h, err)).To(Succeed())
		Expect(doomed.state().MAPI).To(BeNil())
		Expect(h.Instances).To(HaveLen(before + 1))
		Expect(h.Instances).To(ContainElement(And(HaveField("Machine", doomed.Name), HaveField("Terminated", true))))

		Expect(restart(ctx)).To(Succeed())
		Expect(r.finish()).To(Succeed())
	})
})

func takeAll(ctx context.Context, flows []flow) (subjects []pair) {
	GinkgoHelper()
	for _, f := range flows {
		p, err := idle.take(ctx, f)
		Expect(err).NotTo(HaveOccurred())
		subjects = append(subjects, p)
	}
	return subjects
}

func restartForSpec(ctx context.Context, c *controller, flags ...string) {
	GinkgoHelper()
	DeferCleanup(func(ctx SpecContext) error { return c.replace(ctx) })
	Expect(c.replace(ctx, flags...)).To(Succeed())
}

// awaitChange returns the first matching change to the pair after a revision.
func awaitChange(ctx context.Context, p pair, after int64, match func(history.Object) bool) (found history.Object) {
	GinkgoHelper()
	h, err := p.await(ctx, func(h *history.History) error {
		i := slices.IndexFunc(h.Changes, func(o history.Object) bool { return o.Revision > after && pair(o.Key) == p && match(o) })
		if i < 0 {
			return fmt.Errorf("%s has not made the expected change", p)
		}
		found = h.Changes[i]
		return nil
	})
	Expect(withEvidence(p.subject(), h, err)).To(Succeed())
	return found
}

// denyStatusWrites keeps Cluster API from acknowledging anything for this one set.
func denyStatusWrites(ctx context.Context, set pair) (allow func()) {
	GinkgoHelper()
	meta := metav1.ObjectMeta{Name: "stall-" + set.Name}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
			ResourceNames: []string{set.Name},
			RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{clusterv1.GroupVersion.Group}, APIVersions: []string{"*"}, Resources: []string{"machinesets/status"}},
			},
		}}},
		Validations: []admissionv1.Validation{{Expression: "false"}},
	}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	Expect(errors.Join(user.Create(ctx, policy), user.Create(ctx, binding))).To(Succeed())
	Eventually(ctx, func() error {
		return user.Status().Patch(ctx, set.object(capi), client.RawPatch(types.MergePatchType, []byte(`{}`)), client.DryRunAll)
	}, patience(), pollInterval).Should(MatchError(ContainSubstring(meta.Name)))
	return func() { Expect(user.Delete(ctx, binding)).To(Succeed()) }
}
