package driver_test

import (
	"context"
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/driver"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet/fleettest"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// always is a Decider with one answer.
type always func(*pair.Pair) plan.Step

func (a always) Next(_ context.Context, p *pair.Pair) (plan.Step, error) { return a(p), nil }
func (always) Done(*pair.Pair, plan.Step)                                {}

func drive(t *testing.T, c *fleettest.Cluster, secretErr error, decide always) error {
	d := &driver.Driver{Client: c, Live: c, Cluster: cluster.Source{
		Platform: aws.Platform{}, Reader: c, MAPINamespace: keys.DefaultMAPINamespace, CAPINamespace: keys.DefaultCAPINamespace,
		Secret: func(context.Context, client.ObjectKey) (*corev1.Secret, error) { return nil, secretErr },
	}}
	p, err := d.Observe(t.Context(), pair.MachineSet, "web")
	if err == nil {
		_, err = d.Drive(t.Context(), p, decide)
	}
	return err
}

func TestAStepThatOmitsASafeguardIsNotPerformed(t *testing.T) {
	for want, step := range map[string]plan.Step{
		"names no side":  {Writes: []plan.Write{{Verb: plan.Patch}}},
		"may only write": {Confirm: pair.OwningSet, Writes: []plan.Write{{Verb: plan.PatchStatus}}},
		"unknown verb":   {Side: pair.MAPI, Writes: []plan.Write{{}}},
	} {
		NewWithT(t).Expect(drive(t, fleettest.New(t, "web"), nil, func(*pair.Pair) plan.Step { return step })).To(MatchError(ContainSubstring(want)))
	}
}

func TestOnlyAMissingOrForbiddenSecretIsABlocker(t *testing.T) {
	g, c := NewWithT(t), fleettest.New(t, "web")
	c.Edit("web", func(obj client.Object) {
		value := obj.(*mapiv1.MachineSet).Spec.Template.Spec.ProviderSpec.Value
		value.Raw = append([]byte(`{"credentialsSecret":{"name":"own"},`), value.Raw[1:]...)
	})
	converts := func(p *pair.Pair) plan.Step {
		_, err := p.Convert(pair.CAPI)
		g.Expect(err).To(MatchError(ContainSubstring("CredentialsUnverified")))
		return plan.Step{}
	}
	secrets := corev1.Resource("secrets")
	g.Expect(drive(t, c, apierrors.NewNotFound(secrets, "own"), converts)).To(Succeed())
	g.Expect(drive(t, c, apierrors.NewForbidden(secrets, "own", errors.New("no")), converts)).To(Succeed())
	g.Expect(drive(t, c, context.DeadlineExceeded, converts)).To(MatchError(context.DeadlineExceeded))
}

func TestARestoredPauseDoesNotMakeAMirror(t *testing.T) {
	g, source := NewWithT(t), &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{UID: "first"}}
	safety.SetAttemptPause(source, safety.NewAttemptPause())
	p := &pair.Pair{Kind: pair.Machine, CAPI: source}
	g.Expect(p.IsMirror(pair.CAPI)).To(BeTrue())
	source.UID = "restored"
	g.Expect(p.IsMirror(pair.CAPI)).To(BeFalse())
}
