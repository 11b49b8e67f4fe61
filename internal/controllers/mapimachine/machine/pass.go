package machine

import (
	"context"
	"errors"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/authority"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/metrics"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/store"
)

// pass is one look at one Machine. Its steps return errors of the cluster only: what goes wrong on AWS is reported
// on the Machine, and tried again at its own pace.
type pass struct {
	*Reconciler
	key   client.ObjectKey
	again store.Timer

	// stored is the Machine as last read or written. machine is that, with the changes of status yet to be saved.
	stored, machine *mapiv1.Machine

	// aws is nil if the Machine's configuration gives no way to reach AWS, and unreachable says why.
	aws         *cloud.Client
	unreachable error
}

func (p *pass) run(ctx context.Context) error {
	again, err := p.gate.Decide(ctx, p.machine)
	p.again.After(again)
	if err != nil || !authority.Active(p.machine) {
		return errors.Join(err, p.whilePaused(ctx))
	}
	p.forget(pauseAsked)
	p.aws, p.unreachable = p.provider.Connect(ctx, p.machine, p.machine.Spec.ProviderSpec)
	mapi.ReportHooks(p.machine)
	if (p.phase() == "" || p.phase() == mapiv1.PhaseFailed) && p.instanceID() == "" {
		p.noteFresh()
	}
	if p.machine.DeletionTimestamp != nil {
		return p.tearDown(ctx)
	}

	if p.phase() == "" && p.aws != nil && p.instanceID() == "" {
		p.setPhase(mapiv1.PhaseProvisioning)
		p.setFalse(mapiv1.InstanceExistsCondition, mapiv1.InstanceNotCreatedReason, "The instance has not been launched yet")
	}
	if err := p.saveStatus(ctx); err != nil { // Paused=False and Provisioning are stored before any action.
		return err
	}
	edit := p.edit // Nothing is launched without the finalizer.
	if p.instanceID() != "" {
		edit = p.editIfAllowed
	}
	if err := edit(ctx, func(m *mapiv1.Machine) { controllerutil.AddFinalizer(m, mapiv1.MachineFinalizer) }); err != nil {
		return err
	}
	if err := p.followInstance(ctx); err != nil {
		return err
	}
	err = p.linkNode(ctx)
	if p.phase() == mapiv1.PhaseProvisioned && p.machine.Status.NodeRef != nil {
		p.setPhase(mapiv1.PhaseRunning)
	}
	return err
}

// edit stores a change of spec or metadata at once.
func (p *pass) edit(ctx context.Context, change func(*mapiv1.Machine)) error {
	edited := p.stored.DeepCopy()
	change(edited)
	if err := p.store.Save(ctx, p.stored, edited); err != nil {
		return err
	}
	p.stored = edited
	p.machine.TypeMeta, p.machine.ObjectMeta, p.machine.Spec = edited.TypeMeta, edited.ObjectMeta, edited.Spec
	return nil
}

var editPace = pace{"Edit", 10 * time.Second, 10 * time.Minute}

// editIfAllowed is edit for what the rest of the pass can do without. Machine API's webhook denies any change to an old
// Machine whose providerSpec it would no longer accept. It does not see the status, or the Node.
func (p *pass) editIfAllowed(ctx context.Context, change func(*mapiv1.Machine)) error {
	if !p.due(editPace) {
		return nil
	}
	err := p.edit(ctx, change)
	if mapi.Rejected(err) {
		p.store.Event(p.machine, corev1.EventTypeWarning, "FailedUpdate", "The instance cannot be recorded on the Machine until its spec is corrected: "+err.Error())
		p.postpone(editPace)
		return nil
	}
	return err
}

func (p *pass) saveStatus(ctx context.Context) error {
	if equality.Semantic.DeepEqual(p.stored.Status, p.machine.Status) {
		return nil
	}
	if status := &p.machine.Status; authority.Active(p.machine) {
		if now := metav1.NewTime(p.clock.Now()).Rfc3339Copy(); status.LastUpdated == nil || status.LastUpdated.Before(&now) {
			status.LastUpdated = &now
		}
	}
	saved := p.machine.DeepCopy()
	if err := p.store.SaveStatus(ctx, p.stored, saved); err != nil {
		return err
	}
	if phase := phaseOf(saved); phase != phaseOf(p.stored) {
		log.FromContext(ctx).Info("Entered a new phase", "phase", phase)
		if phase != mapiv1.PhaseDeleting {
			metrics.PhaseTransitions.WithLabelValues(phase).Observe(p.clock.Since(saved.CreationTimestamp.Time).Seconds())
		}
	}
	p.stored, p.machine = saved, saved.DeepCopy()
	return nil
}

// confirm comes before what cannot be undone: a cache may have missed a new hook, a deletion or a handover.
func (p *pass) confirm(ctx context.Context) error {
	if err := p.saveStatus(ctx); err != nil {
		return err
	}
	live, err := p.readLive(ctx)
	if errors.Is(err, errGone) || (err == nil && live.ResourceVersion != p.stored.ResourceVersion) {
		return store.ErrOutdated
	}
	return err
}

var errGone = errors.New("the Machine is gone")

func (p *pass) readLive(ctx context.Context) (*mapiv1.Machine, error) {
	live := &mapiv1.Machine{}
	err := p.store.Live.Get(ctx, p.key, live)
	if apierrors.IsNotFound(err) || (err == nil && live.UID != p.stored.UID) {
		return nil, errGone
	}
	return live, err
}
