package history

import (
	"cmp"
	"strconv"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

const markerAnnotation = "machine-handover.io/mirror"

// summarize returns an Object without a Side for a kind that is not recorded.
func summarize(stored metav1.Object) Object {
	annotations := stored.GetAnnotations()
	o := Object{
		Key: Key{Machine, stored.GetName()}, UID: stored.GetUID(), Deleting: stored.GetDeletionTimestamp() != nil,
		Fields: map[Field]string{Note: annotations[string(Note)], OtherNote: annotations[string(OtherNote)]},
	}
	o.Generation = stored.GetGeneration()
	_, o.Marked = annotations[markerAnnotation]
	_, o.PauseAsked = annotations[clusterv1.PausedAnnotation]
	if owner := metav1.GetControllerOfNoCopy(stored); owner != nil && owner.Kind == MachineSet {
		o.Set = owner.Name
	}

	switch s := stored.(type) {
	case *mapiv1.Machine:
		o.readMAPI(s.Spec.AuthoritativeAPI, s.Status.AuthoritativeAPI, s.Status.SynchronizedAPI, s.Status.Conditions)
		o.SynchronizedGeneration = s.Status.SynchronizedGeneration
		o.Phase, o.Fields[Unconvertible] = ptr.Deref(s.Status.Phase, ""), s.Spec.Annotations[string(Unconvertible)]
	case *mapiv1.MachineSet:
		o.readMAPI(s.Spec.AuthoritativeAPI, s.Status.AuthoritativeAPI, s.Status.SynchronizedAPI, s.Status.Conditions)
		o.readSet(s.Spec.Replicas)
		o.SynchronizedGeneration = s.Status.SynchronizedGeneration
		o.Fields[Unconvertible] = s.Spec.Template.Spec.Annotations[string(Unconvertible)]
	case *clusterv1.Machine:
		o.readCAPI(s.Status.Conditions)
		o.Phase = s.Status.Phase
	case *clusterv1.MachineSet:
		o.readCAPI(s.Status.Conditions)
		o.readSet(s.Spec.Replicas)
	case *awsv1.AWSMachine:
		o.Side, o.Fields = Infra, nil
		for _, c := range s.Status.Conditions {
			o.readCondition(string(c.Type), Condition{Status: string(c.Status)})
		}
	case *coordinationv1.Lease:
		o.Side, o.Holder = Lease, ptr.Deref(s.Spec.HolderIdentity, "")
		kind, name, _ := strings.Cut(s.Name, "-")
		if o.Key.Name = name; kind == "machineset" {
			o.Key.Kind = MachineSet
		}
	}
	return o
}

func (o *Object) readMAPI(requested, authority mapiv1.MachineAuthority, source mapiv1.SynchronizedAPI, conditions []mapiv1.Condition) {
	o.Side, o.Requested, o.Authority, o.Source = MAPI, cmp.Or(Side(requested), MAPI), Side(authority), Side(source)
	for _, c := range conditions {
		if c.Type == "HandoverSource" {
			o.Source = Side(c.Reason)
		}
		o.readCondition(string(c.Type), Condition{string(c.Status), c.Reason, c.Message})
	}
}

func (o *Object) readCAPI(conditions []metav1.Condition) {
	o.Side = CAPI
	for _, c := range conditions {
		o.readCondition(c.Type, Condition{Status: string(c.Status)})
	}
}

func (o *Object) readSet(replicas *int32) {
	o.Key.Kind, o.Fields[Replicas] = MachineSet, strconv.Itoa(int(ptr.Deref(replicas, 1)))
}

func (o *Object) readCondition(kind string, c Condition) {
	switch kind {
	case "Paused":
		o.Paused = c
	case "Synchronized":
		o.Synchronized = c
	case "Handover":
		o.Handover = c
	}
}
