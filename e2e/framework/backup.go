package framework

import (
	"reflect"
	"slices"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/sandbox"
)

// Part is one kind's share of a Backup.
type Part string

// The parts.
const (
	MAPIMachines Part = "Machine API's Machines"
	MAPISets     Part = "Machine API's sets"
	AWSObjects   Part = "AWSMachines and templates"
	CAPIMachines Part = "Cluster API's Machines"
	CAPISets     Part = "Cluster API's sets"
)

// RestoreOrders are ways to interleave the two APIs. In each API the Machines come before their sets, as they must
// without any handover too.
var RestoreOrders = map[string][]Part{
	"Machine API first":   {MAPIMachines, MAPISets, AWSObjects, CAPIMachines, CAPISets},
	"Cluster API first":   {AWSObjects, CAPIMachines, CAPISets, MAPIMachines, MAPISets},
	"by name, as Velero":  {AWSObjects, CAPIMachines, MAPIMachines, CAPISets, MAPISets},
	"all Machines first":  {MAPIMachines, CAPIMachines, AWSObjects, CAPISets, MAPISets},
	"Cluster API between": {AWSObjects, MAPIMachines, CAPIMachines, MAPISets, CAPISets},
}

// Backup holds a test's objects.
type Backup map[Part][]client.Object

// BackUp saves the test's Machines, sets and AWS objects.
func (t *T) BackUp() Backup {
	return Backup{
		MAPIMachines: t.Own(&mapiv1.MachineList{}), MAPISets: t.Own(&mapiv1.MachineSetList{}),
		AWSObjects:   t.Own(&awsv1.AWSMachineList{}, &awsv1.AWSMachineTemplateList{}),
		CAPIMachines: t.Own(&clusterv1.MachineList{}), CAPISets: t.Own(&clusterv1.MachineSetList{}),
	}
}

// Lose makes them vanish while their instances run on.
func (t *T) Lose(sb *sandbox.Sandbox) {
	// Cluster API's caches learn of the loss one by one, and it would act on half of the news.
	for _, obj := range t.Own(&clusterv1.MachineSetList{}, &clusterv1.MachineList{}, &awsv1.AWSMachineList{}) {
		if _, paused := obj.GetAnnotations()[clusterv1.PausedAnnotation]; !paused {
			t.Patch(obj, `{"metadata":{"annotations":{%q:"true"}}}`, clusterv1.PausedAnnotation)
		}
	}
	t.await(func(g Gomega) {
		for _, obj := range t.Own(&clusterv1.MachineSetList{}, &clusterv1.MachineList{}, &awsv1.AWSMachineList{}) {
			g.Expect(pauseAcknowledged(obj)).To(BeEquivalentTo("True"), obj.GetName())
		}
	})
	t.await(func(g Gomega) {
		g.Expect(sb.Lose(t.Ctx, t.Name)).To(Succeed()) // Again, should a write have been on its way.
		g.Expect(Names(t.Fleet())).To(BeEmpty())
	})
}

// Restore creates the objects as backup tools do: without UIDs and owners, skipping what exists, and with the status in
// a second write, which may be refused. The controllers get time to react to each part.
func (t *T) Restore(backup Backup, order []Part, withStatus bool) {
	tally := t.EC2()
	for _, part := range order {
		for _, saved := range backup[part] {
			obj := saved.DeepCopyObject().(client.Object)
			obj.SetUID("")
			obj.SetResourceVersion("")
			obj.SetGenerateName("")
			obj.SetOwnerReferences(nil)
			err := t.Client.Create(t.Ctx, obj)
			t.Expect(client.IgnoreAlreadyExists(err)).To(Succeed())
			if err == nil && withStatus {
				t.restoreStatus(saved, obj)
			}
		}
		t.Consistently(t.EC2).WithTimeout(Moment/3).Should(Equal(tally), "after the restore of %s", part)
	}
}

func (t *T) restoreStatus(saved, obj client.Object) {
	status := func(obj client.Object) reflect.Value { return reflect.ValueOf(obj).Elem().FieldByName("Status") }
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := t.Client.Get(t.Ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		status(obj).Set(status(saved))
		return t.Client.Status().Update(t.Ctx, obj)
	})
	tolerated := []func(error) bool{apierrors.IsInvalid, apierrors.IsNotFound, apierrors.IsConflict}
	if !slices.ContainsFunc(tolerated, func(is func(error) bool) bool { return is(err) }) {
		t.Expect(err).To(Succeed())
	}
}
