package main

import (
	"cmp"
	"context"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/sandbox"
)

// script makes only the writes that the APIs force, with no Lease, marker, acknowledgement, live read or check.
// It is unsafe, and shows what Cluster API itself needs to adopt a fleet.
type script struct {
	*fleet
	facts *cluster.Facts
	// client is exempt from the policies, which would take its mirrors for a restore.
	client client.Client
}

func (s *script) prepare(ctx context.Context) (err error) {
	if s.client, err = client.New(sandbox.Exempt(s.sandbox.Config), client.Options{Scheme: sandbox.Scheme}); err != nil {
		return err
	}
	source := cluster.Source{Platform: aws.Platform{}, Reader: s.client, MAPINamespace: sandbox.MAPINamespace, CAPINamespace: sandbox.CAPINamespace}
	if s.facts, err = source.Load(ctx); err == nil {
		s.facts = s.facts.Within(s.sandbox.Limits())
	}
	return err
}

func (s *script) mirror(ctx context.Context) error {
	for _, step := range []func(context.Context, *pair.Pair) error{s.create, s.copyStatus} {
		for _, kind := range pair.Kinds {
			if err := s.each(ctx, kind, func(name string) error {
				return retry.RetryOnConflict(wait.Backoff{Steps: 100, Duration: 50 * time.Millisecond}, func() error {
					p, err := pair.Observe(ctx, s.cache, s.facts, kind, name)
					if err != nil {
						return err
					}
					return step(ctx, p)
				})
			}); err != nil {
				return err
			}
			if err := s.await(ctx, kind, capiSide, safety.PauseAcknowledged); err != nil {
				return err
			}
		}
	}
	return s.awaitInStep(ctx, mapiSide)
}

func (s *script) create(ctx context.Context, p *pair.Pair) error {
	converted, err := p.Convert(capiSide)
	if err != nil || p.CAPI != nil {
		return err
	}
	create := func(obj, owner client.Object, finalizer string) error {
		if finalizer != "" {
			safety.SetPause(obj, "")
			obj.SetFinalizers([]string{finalizer})
		}
		own := lo.Ternary(p.Kind == pair.Machine, controllerutil.SetControllerReference, controllerutil.SetOwnerReference)
		return cmp.Or(own(owner, obj, sandbox.Scheme), s.client.Create(ctx, obj))
	}
	if p.Kind == pair.MachineSet {
		return cmp.Or(create(converted.Infra, s.facts.Cluster, ""), create(converted.Object, s.facts.Cluster, clusterv1.MachineSetFinalizer))
	}
	return cmp.Or(create(converted.Object, p.Set.CAPI, clusterv1.MachineFinalizer), create(converted.Infra, converted.Object, s.facts.Provider().Finalizer))
}

func (s *script) copyStatus(ctx context.Context, p *pair.Pair) error {
	object, infra := p.WithStatusCopied(capiSide)
	synchronized := pair.Copy(p.MAPI)
	mapi.SetCondition(synchronized, mapiv1.Condition{Type: mapi.SynchronizedCondition, Status: corev1.ConditionTrue})
	for _, change := range [][2]client.Object{{p.CAPI, object}, {p.Infra, infra}, {p.MAPI, synchronized}} {
		if change[1] != nil {
			if err := mapi.PatchStatus(ctx, s.client, s.facts.Limits, change[0], change[1]); err != nil {
				return err
			}
		}
	}
	return nil
}

// handOver follows a request. The CRD lets authority change only by way of Migrating.
func (s *script) handOver(ctx context.Context, kind pair.Kind, name string, to pair.Side) error {
	p, err := pair.Observe(ctx, s.cache, s.facts, kind, name)
	if err != nil {
		return err
	}
	for _, authority := range []pair.Side{mapi.Migrating, to} {
		err = cmp.Or(err, s.client.Status().Patch(ctx, pair.Copy(p.MAPI), mergePatch(`{"status":{"authoritativeAPI":%q}}`, authority)))
	}
	for _, part := range p.Parts(capiSide) {
		pause := mergePatch(`{"metadata":{"annotations":{%q:%s}}}`, clusterv1.PausedAnnotation, lo.Ternary(to == capiSide, "null", `""`))
		err = cmp.Or(err, s.client.Patch(ctx, pair.Copy(part), pause))
	}
	return err
}
