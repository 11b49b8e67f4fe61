package framework

import (
	"context"
	"errors"
	"fmt"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
	"github.com/machine-handover/machine-handover/sandbox"
)

// Autoscaler makes the calls of OpenShift's cluster autoscaler, whose fork is not published as a program or a module.
type Autoscaler struct {
	// Client has the autoscaler's own rights.
	Client client.Client
	// Put replaces the scale, as up to OpenShift 4.19. Later ones patch it, with no precondition.
	Put bool
	// KnowsClusterAPI goes by spec.authoritativeAPI, as from 5.0 on. Earlier ones always use Machine API.
	KnowsClusterAPI bool
}

// Autoscalers returns each form that the sandbox's release can meet, during an upgrade too.
func Autoscalers(sb *sandbox.Sandbox) ([]Autoscaler, error) {
	c, err := sb.As(sandbox.AutoscalerUser)
	forms := []Autoscaler{{Client: c, Put: true}, {Client: c}}
	if sb.Release == release.Newest {
		forms = append(forms, Autoscaler{Client: c, KnowsClusterAPI: true})
	}
	return forms, err
}

func (a Autoscaler) String() string {
	return lo.Ternary(a.Put, "PUT", "PATCH") + lo.Ternary(a.KnowsClusterAPI, " by authority", " on Machine API")
}

// Autoscaled gives a set the annotations of a MachineAutoscaler.
func Autoscaled(set *mapiv1.MachineSet) {
	set.Annotations = labels.Merge(set.Annotations, map[string]string{
		keys.MAPIMinSize: "0", keys.MAPIMaxSize: "9", "autoscaling.openshift.io/machineautoscaler": set.Namespace + "/" + set.Name,
	})
}

// ScaleUp asks for one more Machine. After an error it has changed nothing, and the autoscaler would come again.
func (a Autoscaler) ScaleUp(ctx context.Context, name string) error {
	set, scale, err := a.group(ctx, name)
	if err != nil {
		return err
	}
	return a.resize(ctx, set, scale.Spec.Replicas+1)
}

// ScaleDown removes a Machine whose Node has been drained. After an error the autoscaler would come again.
func (a Autoscaler) ScaleDown(ctx context.Context, name, drained string) error {
	set, scale, err := a.group(ctx, name)
	if err != nil {
		return err
	}
	machine, marks := client.Object(&mapiv1.Machine{}), []string{keys.MAPIDeleteMark, keys.LegacyDeleteMark}
	if _, ofCAPI := set.(*clusterv1.MachineSet); ofCAPI {
		machine, marks = &clusterv1.Machine{}, []string{keys.CAPIDeleteMark}
	}
	annotate := func(change func(map[string]string) map[string]string) error {
		if err := a.Client.Get(ctx, client.ObjectKey{Namespace: set.GetNamespace(), Name: drained}, machine); err != nil {
			return err
		}
		machine.SetAnnotations(change(machine.GetAnnotations()))
		return a.Client.Update(ctx, machine)
	}
	if err := annotate(func(old map[string]string) map[string]string {
		return labels.Merge(old, lo.Associate(marks, func(key string) (string, string) { return key, time.Now().String() }))
	}); err != nil {
		return err
	}
	if err := a.resize(ctx, set, scale.Spec.Replicas-1); err != nil {
		return errors.Join(err, annotate(func(old map[string]string) map[string]string { return lo.OmitByKeys(old, marks) }))
	}
	return nil
}

// group returns the set that the autoscaler takes for the node group, and its scale.
func (a Autoscaler) group(ctx context.Context, name string) (set client.Object, scale *autoscalingv1.Scale, err error) {
	set, scale = &mapiv1.MachineSet{}, &autoscalingv1.Scale{}
	err = a.Client.Get(ctx, client.ObjectKey{Namespace: sandbox.MAPINamespace, Name: name}, set)
	if err == nil && a.KnowsClusterAPI && mapi.StateOf(set).Requested == CAPI {
		set = &clusterv1.MachineSet{}
		err = a.Client.Get(ctx, client.ObjectKey{Namespace: sandbox.CAPINamespace, Name: name}, set)
	}
	if err == nil && (lo.HasKey(set.GetAnnotations(), clusterv1.PausedAnnotation) || !keys.Autoscaled(set.GetAnnotations())) {
		err = fmt.Errorf("%T %s is paused or has no limits, and so is no node group", set, name)
	}
	if err != nil {
		return nil, nil, err
	}
	return set, scale, a.Client.SubResource("scale").Get(ctx, set, scale)
}

func (a Autoscaler) resize(ctx context.Context, set client.Object, replicas int32) error {
	scales, scale := a.Client.SubResource("scale"), &autoscalingv1.Scale{}
	if !a.Put {
		return scales.Patch(ctx, set, MergePatch(`{"spec":{"replicas":%d}}`, replicas), client.WithSubResourceBody(scale))
	}
	if err := scales.Get(ctx, set, scale); err != nil {
		return err
	}
	scale.Spec.Replicas = replicas
	return scales.Update(ctx, set, client.WithSubResourceBody(scale))
}
