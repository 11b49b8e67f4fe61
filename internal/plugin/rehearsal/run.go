package rehearsal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

const (
	pollInterval   = 500 * time.Millisecond
	writeTimeout   = 30 * time.Second
	removalTimeout = 10 * time.Minute
)

var errGone = errors.New("its Machine has expired, or someone deleted it")

// Run rehearses the planned sets, and starts no more once one has failed.
func (r *Rehearsal) Run(ctx context.Context, out *console.Printer) {
	var group errgroup.Group
	var failed atomic.Bool
	var printing sync.Mutex
	group.SetLimit(r.options.MaxParallel)
	for _, result := range r.Results {
		group.Go(func() error {
			if ctx.Err() != nil || failed.Load() {
				return nil
			}
			out.Printf("%s: launching %s", result.Name, result.Machine)
			err := r.try(ctx, result)
			if err == nil {
				err = r.drain(ctx, result)
			}
			if result.Outcome = Passed; err != nil {
				result.Outcome, result.Detail = Failed, err.Error()
				failed.Store(true)
			}
			printing.Lock()
			result.print(out)
			printing.Unlock()
			r.remove(ctx, result, out)
			return nil
		})
	}
	_ = group.Wait() // Failures are in the results.
}

// try launches the Machine and waits for it.
func (r *Rehearsal) try(ctx context.Context, result *Result) error {
	ctx, cancel := context.WithTimeout(ctx, r.options.Lifetime)
	defer cancel()
	waitingFor, err := "the API server", r.launch(ctx, result)
	if err == nil {
		err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
			next, err := r.look(ctx, result)
			if ctx.Err() != nil {
				return false, nil
			}
			waitingFor = cmp.Or(next, waitingFor)
			return next == "", err
		})
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("it expired after %s, while it waited for %s", r.options.Lifetime, waitingFor)
	case errors.Is(err, errGone):
		return fmt.Errorf("%w, while it waited for %s", err, waitingFor)
	case errors.Is(err, context.Canceled):
		return errors.New("it was interrupted while it waited for " + waitingFor)
	}
	return err
}

// launch creates the Machine first, since that is what expires. No instance is launched until both objects exist.
func (r *Rehearsal) launch(ctx context.Context, result *Result) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if err := r.fleet.Client.Create(ctx, result.machine); err != nil {
		return err
	}
	owner := metav1.NewControllerRef(result.machine, clusterv1.GroupVersion.WithKind(string(pair.Machine)))
	owner.BlockOwnerDeletion = nil // That would take a further right.
	result.infra.SetOwnerReferences([]metav1.OwnerReference{*owner})
	return r.fleet.Client.Create(ctx, result.infra)
}

// look returns what the rehearsal waits for. Once that is nothing, it has made the comparison.
func (r *Rehearsal) look(ctx context.Context, result *Result) (waitingFor string, err error) {
	c, provider := r.fleet.Client, r.fleet.Platform.Provider().Name
	p := &pair.Pair{Kind: pair.Machine, Name: result.Machine, Facts: r.fleet.Facts}
	if err := p.ReadSide(ctx, c, pair.CAPI); cluster.IsPassing(err) {
		return "the API server: " + err.Error(), nil
	} else if err != nil {
		return "", err
	} else if !pair.Present(p.CAPI) || p.Infra == nil {
		return "", errGone
	}
	result.Instance, result.Node = fleet.InstanceID(p), p.NodeName()
	switch launched, err := r.fleet.Platform.Launched(p.Infra); {
	case err != nil:
		return "", fmt.Errorf("%s says: %w", provider, err)
	case !launched:
		return provider + " to launch the instance; see oc handover doctor", nil
	case result.Node == "":
		return fmt.Sprintf("the Node of %s to join; check its user data, its network and oc get csr", result.Instance), nil
	}
	node := &corev1.Node{}
	switch err := c.Get(ctx, client.ObjectKey{Name: result.Node}, node); {
	case apierrors.IsForbidden(err):
		return "", err
	case err != nil:
		return "the API server: " + err.Error(), nil
	case !fleet.IsReady(node):
		return fmt.Sprintf("the Node %s to become ready", node.Name), nil
	case !slices.Contains(fleet.LastingTaints(node), keys.RehearsalTaint.ToString()):
		return "the Node's labels and taints", nil
	case result.Member != "" && !lo.HasKey(node.Annotations, keys.ComparisonAnnotation):
		return "mapi-machine to compare the instances", nil
	case result.Member != "":
		result.compare(node)
	}
	return "", nil
}

// remove deletes the Machine even after Ctrl-C, but then does not wait.
func (r *Rehearsal) remove(ctx context.Context, result *Result, out *console.Printer) {
	c := r.fleet.Client
	warn := func(format string, args ...any) {
		result.Warnings = append(result.Warnings, fmt.Sprintf(format, args...))
		out.Warn(result.Warnings[len(result.Warnings)-1])
	}
	deleting, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if result.Outcome == Failed {
		r.cutShort(deleting, result.machine)
	}
	if err := client.IgnoreNotFound(c.Delete(deleting, result.machine)); err != nil {
		warn("%s could not be deleted (%v). If it exists, sync deletes it %s after its creation", result.Machine, err, r.options.Lifetime)
		return
	}
	isGone := func(ctx context.Context, obj client.Object) bool {
		return apierrors.IsNotFound(c.Get(ctx, client.ObjectKeyFromObject(obj), obj))
	}
	result.Removed = nil == wait.PollUntilContextTimeout(ctx, pollInterval, removalTimeout, true, func(ctx context.Context) (bool, error) {
		return isGone(ctx, result.machine) && isGone(ctx, result.infra), nil
	})
	if !result.Removed {
		warn("%s is being deleted, and Cluster API carries on with that", result.Machine)
		return
	}
	out.Printf("%s: removed %s", result.Name, result.Machine)
	if result.Node != "" && !isGone(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: result.Node}}) {
		warn("the Node %s has outlived its instance. The cloud controller removes it, or oc delete node does", result.Node)
	}
}
