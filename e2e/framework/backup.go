package framework

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/internal/plugin/export"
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

// RestoreOrders are ways to bring the parts back.
var RestoreOrders = map[string][]Part{
	"Machine API first":   {MAPIMachines, MAPISets, AWSObjects, CAPIMachines, CAPISets},
	"Cluster API first":   {AWSObjects, CAPIMachines, CAPISets, MAPIMachines, MAPISets},
	"by name, as Velero":  {AWSObjects, CAPIMachines, MAPIMachines, CAPISets, MAPISets},
	"all Machines first":  {MAPIMachines, CAPIMachines, AWSObjects, CAPISets, MAPISets},
	"sets first":          {MAPISets, CAPISets, MAPIMachines, CAPIMachines, AWSObjects},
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

// Keeping says what a restore brings back beside the spec, labels and annotations.
type Keeping struct{ Status, Owners bool }

// Restore brings back all that is missing. The controllers get time to react to each part, and EC2 must see nothing.
func (t *T) Restore(backup Backup, order []Part, keeping Keeping) {
	tally := t.EC2()
	for _, part := range order {
		for _, saved := range backup[part] {
			t.Expect(client.IgnoreAlreadyExists(t.BringBack(saved, keeping))).To(Succeed())
		}
		t.Consistently(t.EC2).WithTimeout(Moment/3).Should(Equal(tally), "after the restore of %s", part)
	}
}

// Exported returns a saved object without what the API server would reject.
func Exported(saved client.Object, withOwners bool) client.Object {
	obj := saved.DeepCopyObject().(client.Object)
	obj.SetUID("")
	obj.SetResourceVersion("")
	obj.SetGeneration(0)
	obj.SetCreationTimestamp(metav1.Time{})
	obj.SetManagedFields(nil)
	statusOf(obj).SetZero()
	if !withOwners {
		obj.SetOwnerReferences(nil)
	}
	return obj
}

// BringBack creates one object as backup tools do. The status follows in a second write, which may be refused.
func (t *T) BringBack(saved client.Object, keeping Keeping) error {
	obj := Exported(saved, keeping.Owners)
	err := t.Client.Create(t.Ctx, obj)
	if err == nil && keeping.Status {
		t.restoreStatus(saved, obj)
	}
	return err
}

// Manifest returns a saved object as it would be kept in Git.
func Manifest(saved client.Object) client.Object {
	obj := export.Clean(aws.Platform{}, Exported(saved, false))
	obj.GetObjectKind().SetGroupVersionKind(lo.Must(apiutil.GVKForObject(obj, sandbox.Scheme)))
	return obj
}

// Way is how a whole object is written.
type Way string

// The ways, by the field managers that oc gives them.
const (
	Created         Way = "kubectl-create"
	Applied         Way = "kubectl-client-side-apply"
	AppliedOnServer Way = "kubectl"
	Replaced        Way = "kubectl-replace"
)

// Ways lists them all.
var Ways = []Way{Created, Applied, AppliedOnServer, Replaced}

// Write sends an object that has no UID or version, as oc does.
func (t *T) Write(written client.Object, way Way) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(written)
	t.Expect(err).NotTo(HaveOccurred())
	delete(content, "status")
	obj, c := &unstructured.Unstructured{Object: content}, client.WithFieldOwner(t.Client, string(way))
	obj.SetGroupVersionKind(lo.Must(apiutil.GVKForObject(written, sandbox.Scheme)))
	switch way {
	case AppliedOnServer:
		return c.Apply(t.Ctx, client.ApplyConfigurationFromUnstructured(obj), client.ForceOwnership)
	case Replaced:
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			live := obj.DeepCopy()
			if err := c.Get(t.Ctx, client.ObjectKeyFromObject(obj), live); err != nil {
				return err
			}
			obj.SetResourceVersion(live.GetResourceVersion())
			return c.Update(t.Ctx, obj)
		})
	case Applied:
		if err := c.Patch(t.Ctx, obj, client.Merge); !apierrors.IsNotFound(err) {
			return err
		}
	case Created:
	}
	return c.Create(t.Ctx, obj)
}

func statusOf(obj client.Object) reflect.Value {
	return reflect.ValueOf(obj).Elem().FieldByName("Status")
}

func (t *T) restoreStatus(saved, obj client.Object) {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := t.Client.Get(t.Ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		statusOf(obj).Set(statusOf(saved))
		return t.Client.Status().Update(t.Ctx, obj)
	})
	tolerated := []func(error) bool{apierrors.IsInvalid, apierrors.IsNotFound, apierrors.IsConflict}
	if !slices.ContainsFunc(tolerated, func(is func(error) bool) bool { return is(err) }) {
		t.Expect(err).To(Succeed())
	}
}

// Abandon terminates the test's instances that have lost their Machine, which clean-up would take for leaks.
func (t *T) Abandon(sb *sandbox.Sandbox, names ...string) {
	for _, instance := range sb.EC2.Instances(t.Name) {
		if !instance.Terminated && (len(names) == 0 || slices.Contains(names, instance.Name)) {
			t.Expect(ec2.NewFromConfig(sb.AWS).TerminateInstances(t.Ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{instance.ID}})).NotTo(BeNil())
		}
	}
}

// RestoreWait is how long restored sets wait after Impatient.
const RestoreWait = 20 * time.Second

// Impatient shortens the wait of restored sets for the rest of the suite.
func Impatient(ctx context.Context, sb *sandbox.Sandbox) {
	for _, p := range []*sandbox.Process{sb.Sync, sb.MAPIMachine} {
		p.Args = append(p.Args, "--restore-wait="+RestoreWait.String())
		Expect(p.Restart(ctx)).To(Succeed())
	}
}
