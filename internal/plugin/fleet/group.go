package fleet

import (
	"cmp"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
)

// Group is what an admin moves as one: a set with its members, or a single Machine.
type Group struct {
	Root    *pair.Pair
	Members []*pair.Pair
}

// Name returns the group's name as a command line takes it.
func (g *Group) Name() string { return Name(g.Root.Kind, g.Root.Name) }

// Name returns a set's name, or kind/NAME.
func Name(kind pair.Kind, name string) string {
	if kind != pair.MachineSet {
		return strings.ToLower(string(kind)) + "/" + name
	}
	return name
}

// Exists reports whether either API has the set or Machine.
func (g *Group) Exists() bool { return Object(g.Root) != nil }

// LeaseName returns the name of the Lease that covers the group, or "" if Machine API does not have it.
func (g *Group) LeaseName() string {
	if g.Root.MAPI == nil {
		return ""
	}
	return mapi.LeaseKey(g.Root.MAPI).Name
}

// Pairs returns the root and then the members.
func (g *Group) Pairs() []*pair.Pair { return slices.Concat([]*pair.Pair{g.Root}, g.Members) }

// Machines returns a set's members, or the single Machine.
func (g *Group) Machines() []*pair.Pair {
	if g.Root.Kind == pair.Machine {
		return []*pair.Pair{g.Root}
	}
	return g.Members
}

// Object returns the pair's Machine API object, or else its Cluster API one, or else nil.
func Object(p *pair.Pair) client.Object { return cmp.Or(p.MAPI, p.CAPI) }

// InCharge returns the side that runs the pair, also where status does not say: before the feature gate is on, and
// after retirement.
func InCharge(p *pair.Pair) pair.Side {
	switch {
	case p.MAPI == nil:
		return pair.CAPI
	case p.Leader() != "":
		return p.Leader()
	case p.State().Authority == mapi.Migrating:
		return mapi.Other(p.State().Requested)
	}
	return p.State().Requested
}

// HasRequest reports whether a request stands, or a handover has yet to commit or roll back.
func HasRequest(p *pair.Pair) bool { return p.MAPI != nil && p.State().HasRequest() }

// Arrived reports whether the pair is at rest under that side.
func Arrived(p *pair.Pair, side pair.Side) bool {
	if InCharge(p) != side || HasRequest(p) || p.UnderWay() {
		return false
	}
	synchronized := Synchronized(p)
	return synchronized == nil || synchronized.Reason != mapi.ReasonAuthorityChanged
}

// Leaving reports whether the pair is being deleted.
func Leaving(p *pair.Pair) bool { return pair.Deleting(p.MAPI) || pair.Deleting(p.CAPI) }

// Synchronized returns that condition, or nil.
func Synchronized(p *pair.Pair) *mapiv1.Condition {
	if p.MAPI == nil {
		return nil
	}
	return mapi.Condition(p.MAPI, mapi.SynchronizedCondition)
}

// Unanswered is the message of a request that the controllers have not answered.
const Unanswered = "migrate has yet to answer the request"

// Answer returns what the controllers say about the present request: a reason of the Handover condition and its
// message. The reason is empty if they have not answered it.
func Answer(p *pair.Pair) (reason, message string) {
	condition := mapi.CurrentHandover(p.MAPI)
	if condition == nil {
		return "", Unanswered
	}
	return condition.Reason, mapi.HandoverMessage(condition)
}

// Describe counts objects by their kinds, as in "2 sets and 1 Machine".
func Describe(kinds []pair.Kind) string {
	sets, machines := lo.Count(kinds, pair.MachineSet), lo.Count(kinds, pair.Machine)
	counts := []string{lo.Ternary(sets > 0, console.Count(sets, "set"), ""), lo.Ternary(machines > 0 || sets == 0, console.Count(machines, "Machine"), "")}
	return strings.Join(lo.Compact(counts), " and ")
}

// MachineOf returns a Machine API Machine, or what a Machine API set makes its own from. It is empty for anything else.
func MachineOf(obj client.Object) *mapiv1.Machine {
	if set, isSet := obj.(*mapiv1.MachineSet); isSet {
		return &mapiv1.Machine{ObjectMeta: metav1.ObjectMeta{Labels: set.Spec.Template.Labels}, Spec: set.Spec.Template.Spec}
	}
	machine, _ := obj.(*mapiv1.Machine)
	return cmp.Or(machine, &mapiv1.Machine{})
}
