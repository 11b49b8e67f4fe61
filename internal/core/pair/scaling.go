package pair

import (
	"fmt"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Replicas returns spec.replicas of a set of either API.
func Replicas(set client.Object) int32 {
	if ofMAPI, is := set.(*mapiv1.MachineSet); is {
		return ptr.Deref(ofMAPI.Spec.Replicas, 1)
	}
	return ptr.Deref(set.(*clusterv1.MachineSet).Spec.Replicas, 1)
}

// HasDeleteMark reports whether a Machine of either API is the first to go when its set shrinks.
func HasDeleteMark(machine client.Object) bool {
	if ofMAPI, is := machine.(*mapiv1.Machine); is {
		// Cluster API keeps a Node's annotations with the Machine's, so a mark among those counts there.
		return keys.HasMAPIDeleteMark(ofMAPI.Annotations) || keys.HasMAPIDeleteMark(ofMAPI.Spec.Annotations)
	}
	_, marked := machine.GetAnnotations()[keys.CAPIDeleteMark]
	return marked
}

// MarkInTransit returns one of Members whose delete mark is on one side only, or nil. While there is one, a lower count
// must not reach the set's controller, which would choose a Machine that the autoscaler has not drained.
func (p *Pair) MarkInTransit() *Pair {
	if set, exists := p.CAPI.(*clusterv1.MachineSet); exists && lo.HasKey(set.Spec.Template.Annotations, keys.CAPIDeleteMark) {
		return nil // The set marks them all.
	}
	member, _ := lo.Find(p.Members, func(m *Pair) bool {
		return Present(m.MAPI) && Present(m.CAPI) && HasDeleteMark(m.MAPI) != HasDeleteMark(m.CAPI)
	})
	return member
}

// ScaledBeforeRequest reports whether a set's target has a count that it had, unlike its source, when the request was
// made. Nobody saw which came first if known is false.
func (p *Pair) ScaledBeforeRequest() (before, known bool) {
	if p.Kind != MachineSet {
		return false, true
	}
	count, known := strings.CutPrefix(p.MAPI.GetAnnotations()[keys.EarlierScaleAnnotation], "v1/")
	return known && count == fmt.Sprint(Replicas(p.On(p.State().Requested))), known
}
