package mirror

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// mirroredMember returns a running member of the fixture's set, with both parts of its mirror.
func (f *fixture) mirroredMember() *pair.Pair {
	facts, err := cluster.Source{Platform: aws.Platform{}, Reader: f.live, MAPINamespace: "mapi", CAPINamespace: "capi"}.Load(f.ctx)
	f.Expect(err).NotTo(HaveOccurred())
	set, err := pair.Observe(f.ctx, f.live, facts, pair.MachineSet, setName)
	f.Expect(err).NotTo(HaveOccurred())

	template := f.mapi().Spec.Template
	machine := &mapiv1.Machine{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: "mapi", Name: "member", UID: "member", Labels: template.Labels,
		Annotations:     map[string]string{keys.MetadataOptionsAnnotation: `{"version":1,"httpEndpoint":"enabled","httpPutResponseHopLimit":1,"httpTokens":"optional","instanceMetadataTags":"disabled"}`},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set.MAPI, mapiv1.GroupVersion.WithKind("MachineSet"))},
	}}
	machine.Spec.ProviderID, machine.Status.NodeRef = new("aws:///eu-west-1a/i-1"), &corev1.ObjectReference{Name: "node"}
	mapi.InitAuthority(machine)

	p := &pair.Pair{Kind: pair.Machine, Name: machine.Name, Facts: facts, MAPI: machine, Set: set}
	for i, part := range []*client.Object{&p.CAPI, &p.Infra} {
		step, err := plan.Carry(p, pair.CAPI, false)
		f.Expect(err).NotTo(HaveOccurred())
		f.Expect(step.Writes).To(ConsistOf(HaveField("Verb", plan.Create)))
		*part = step.Writes[0].After
		(*part).SetUID(types.UID(fmt.Sprint("part-", i)))
	}
	return p
}

func deleting(obj client.Object) client.Object {
	obj = pair.Copy(obj)
	obj.SetDeletionTimestamp(new(metav1.Now()))
	return obj
}

// A replacement leaves this behind if it is cut short between its delete and the removal of the finalizers.
func TestDeletingAWSMachineOfAMemberIsRemoved(t *testing.T) {
	f := newFixture(t)
	p := f.mirroredMember()
	p.Infra = deleting(p.Infra)
	step, err := next(p, leaseState{}, patience{})
	f.Expect(err).NotTo(HaveOccurred())
	f.Expect(step.Writes).To(ConsistOf(SatisfyAll(HaveField("Verb", plan.Remove), HaveField("Before", BeIdenticalTo(p.Infra)))))
}

// A set's handover holds the Lease and waits for such a mirror to go, so sync must not wait for the Lease in turn.
func TestUnderALeaseOnlyAMemberThatIsAboutToMoveIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	p := f.mirroredMember()
	safety.Mark(p.MAPI, p.MAPI.GetUID(), p.CAPI.GetUID(), nil, "")
	mapi.SetAuthority(p.MAPI, pair.CAPI, pair.CAPI)
	p.CAPI, p.Infra = nil, nil
	f.Expect(next(p, leaseState{held: true}, patience{})).To(HaveField("WaitingFor", "the Lease"))

	for _, reason := range []string{mapi.ReasonWaiting, mapi.ReasonRefused, mapi.ReasonRolledBack} {
		mapi.SetHandover(p.MAPI, reason, "")
		f.Expect(next(p, leaseState{held: true}, patience{})).To(HaveField("Name", "RemoveMirror"), reason)
	}
}

// everyState calls visit with each object of a member and of its set present, deleting or absent.
func everyState(whole *pair.Pair, visit func(name string, p *pair.Pair)) {
	objects := []client.Object{whole.MAPI, whole.CAPI, whole.Infra, whole.Set.MAPI, whole.Set.CAPI}
	var choose func(name string, chosen []client.Object)
	choose = func(name string, chosen []client.Object) {
		if len(chosen) < len(objects) {
			obj := objects[len(chosen)]
			for state, variant := range map[string]client.Object{"present": obj, "deleting": deleting(obj), "absent": nil} {
				choose(fmt.Sprintf("%s %T %s;", name, obj, state), append(slices.Clip(chosen), variant))
			}
			return
		}
		p := &pair.Pair{Kind: pair.Machine, Name: whole.Name, Facts: whole.Facts, MAPI: chosen[0], CAPI: chosen[1], Infra: chosen[2]}
		if p.SetName() != "" {
			p.Set = &pair.Pair{Kind: pair.MachineSet, Name: setName, Facts: whole.Facts, MAPI: chosen[3], CAPI: chosen[4]}
		}
		visit(name, p)
	}
	choose("", nil)
}

func TestEveryStateOfAMemberHasANextStep(t *testing.T) {
	f := newFixture(t)
	whole := f.mirroredMember()
	machine := whole.MAPI
	for _, requested := range pair.Sides {
		for _, source := range pair.Sides {
			for _, authority := range []pair.Side{source, mapi.Migrating} {
				whole.MAPI = pair.Copy(machine)
				mapi.Request(whole.MAPI, requested)
				mapi.SetAuthority(whole.MAPI, authority, source)
				mapi.SetCondition(whole.MAPI, mapiv1.Condition{Type: mapi.PausedCondition, Status: corev1.ConditionTrue})
				everyState(whole, func(name string, p *pair.Pair) {
					f.Expect(func() {
						_, err := next(p, leaseState{}, patience{})
						f.Expect(err).NotTo(HaveOccurred())
						if p.MAPI != nil {
							_, err = handover.Next(p, handover.Attempt{Pause: safety.NewAttemptPause()})
							f.Expect(err).NotTo(HaveOccurred())
						}
					}).NotTo(Panic(), "%s from %s, %s requested:%s", authority, source, requested, name)
				})
			}
		}
	}
}
