// Package drain empties a Node in short passes, none of which waits for a pod.
package drain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/kubernetes"
	kubectl "k8s.io/kubectl/pkg/drain"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/nodes"
)

var controlPlaneLabels = []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}

// maxNamed bounds how many pods a message names.
const maxNamed = 5

// Progress is what a pass has left to do. The zero value means that the Node is drained.
type Progress struct {
	// Ahead names the cordoned control-plane Node that this one must wait for.
	Ahead string
	// Refused lists the pods that could not be evicted, each with the cause.
	Refused []string
	// Leaving lists the pods that are on their way out.
	Leaving []string
}

// Done reports whether the Node is drained.
func (p Progress) Done() bool { return p.Ahead == "" && len(p.Refused)+len(p.Leaving) == 0 }

func (p Progress) String() string {
	if p.Ahead != "" {
		return fmt.Sprintf("control-plane Nodes drain one at a time, and %s is cordoned", p.Ahead)
	}
	var parts []string
	if len(p.Refused) > 0 {
		parts = append(parts, "cannot evict "+mapi.Abridge(p.Refused, maxNamed))
	}
	if len(p.Leaving) > 0 {
		parts = append(parts, "waiting for the end of "+mapi.Abridge(p.Leaving, maxNamed))
	}
	return strings.Join(parts, "; ")
}

// Drainer drains any number of Nodes side by side.
type Drainer struct {
	client kubernetes.Interface
	// controlPlane makes one step of finding no control-plane Node cordoned and cordoning one.
	controlPlane sync.Mutex
}

// New returns a Drainer.
func New(client kubernetes.Interface) *Drainer { return &Drainer{client: client} }

// IsControlPlane reports whether the Node has a control-plane role.
func IsControlPlane(node *corev1.Node) bool {
	return slices.ContainsFunc(controlPlaneLabels, func(label string) bool { return metav1.HasLabel(node.ObjectMeta, label) })
}

// Pass cordons the Node, which must be read live, and asks each of its pods to leave.
func (d *Drainer) Pass(ctx context.Context, node *corev1.Node) (Progress, error) {
	helper := &kubectl.Helper{
		Ctx: ctx, Client: d.client, Out: io.Discard, ErrOut: io.Discard,
		Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true,
	}
	var grace *int64
	if nodes.Ready(node).Status == corev1.ConditionUnknown {
		// No kubelet will confirm that the pods have ended.
		grace, helper.SkipWaitForDeleteTimeoutSeconds = new(int64(1)), 1
	}
	if ahead, err := d.cordon(ctx, helper, node); err != nil || ahead != "" {
		return Progress{Ahead: ahead}, err
	}
	list, errs := helper.GetPodsForDeletion(node.Name)
	if len(errs) > 0 {
		return Progress{}, fmt.Errorf("cannot list the pods: %w", utilerrors.NewAggregate(errs))
	}

	var progress Progress
	for _, pod := range list.Pods() {
		name := "pod " + pod.Namespace + "/" + pod.Name
		if err := d.evict(ctx, &pod, grace); err == nil {
			progress.Leaving = append(progress.Leaving, name)
		} else if !apierrors.IsNotFound(err) {
			progress.Refused = append(progress.Refused, fmt.Sprintf("%s (%s)", name, causeOf(err)))
		}
	}
	return progress, nil
}

func (d *Drainer) cordon(ctx context.Context, helper *kubectl.Helper, node *corev1.Node) (ahead string, err error) {
	if !node.Spec.Unschedulable && IsControlPlane(node) {
		d.controlPlane.Lock()
		defer d.controlPlane.Unlock()
		for _, label := range controlPlaneLabels {
			peers, err := d.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: label})
			if err != nil {
				return "", fmt.Errorf("cannot list the control-plane Nodes: %w", err)
			}
			for _, peer := range peers.Items {
				if peer.Spec.Unschedulable && peer.Name != node.Name {
					return peer.Name, nil
				}
			}
		}
	}
	return "", kubectl.RunCordonOrUncordon(helper, node, true)
}

// evict does not use kubectl's call, which sleeps for as long as a Retry-After header asks.
func (d *Drainer) evict(ctx context.Context, pod *corev1.Pod, grace *int64) error {
	if pod.DeletionTimestamp != nil && grace == nil {
		return nil
	}
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{GracePeriodSeconds: grace, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	return d.client.PolicyV1().RESTClient().Post().AbsPath("/api/v1").
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
}

// causeOf prefers the detail that names the disruption budget.
func causeOf(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		if cause, ok := apierrors.StatusCause(status, policyv1.DisruptionBudgetCause); ok {
			return cause.Message
		}
	}
	return err.Error()
}
