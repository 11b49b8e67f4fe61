package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/sandbox/openshift"
)

const (
	controlPlaneNode = "control-plane"
	// MissingImage cannot be pulled. Any other can.
	MissingImage = "example.com/missing:v1"
)

// podRunner stands in for the scheduler and the kubelet of the control plane, under the real Deployment controller.
type podRunner struct {
	*Sandbox
	cache   client.Reader
	running map[types.UID]workload
}

// workload is what runs for a pod.
type workload struct {
	ready func(context.Context) bool
	stop  func(context.Context)
}

// startPods returns once stock, if it is wanted, is all there.
func (s *Sandbox) startPods(ctx context.Context) error {
	if s.hasRealNode() {
		if err := s.startRealNode(ctx); err != nil {
			return err
		}
	}
	if s.options.Stock {
		s.progress("Starting the stand-ins for OpenShift's own controllers")
		leases, err := coordinationclient.NewForConfig(s.Config)
		if err != nil {
			return err
		}
		operator, err := s.installMachineAPIOperator(ctx)
		if err != nil {
			return err
		}
		s.stock = openshift.New(s.Release, operator, s.Client, leases)
	}
	if err := s.startPodRunner(); err != nil || s.stock == nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, func(ctx context.Context) (bool, error) {
		return openshift.Complete(ctx, s.Client, s.Release), nil
	})
}

func (s *Sandbox) startPodRunner() error {
	informers, err := cache.New(s.Config, cache.Options{Scheme: Scheme, DefaultNamespaces: map[string]cache.Config{
		MAPINamespace: {}, CAPINamespace: {}, openshift.OperatorNamespace: {},
	}})
	if err != nil {
		return err
	}
	log, err := openLog(s.logPath("pods"))
	if err != nil {
		return err
	}
	runner := &podRunner{Sandbox: s, cache: informers, running: map[types.UID]workload{}}
	ctx, cancel := context.WithCancel(context.Background())
	var loops wait.Group
	s.stopPods = func() {
		cancel()
		loops.Wait()
		_ = log.Close()
	}
	loops.Start(func() { _ = informers.Start(ctx) })
	loops.Start(func() {
		informers.WaitForCacheSync(ctx)
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := runner.pass(ctx); err != nil && ctx.Err() == nil {
				fmt.Fprintln(log, err) // The next pass tries again.
			}
		}, 100*time.Millisecond)
	})
	return nil
}

// pass also lets the operators act, so that none does once its pod has ended.
func (r *podRunner) pass(ctx context.Context) error {
	var pods corev1.PodList
	errs := []error{r.cache.List(ctx, &pods)}
	for _, pod := range pods.Items {
		isReal := r.hasRealNode() && pod.Labels["app.kubernetes.io/part-of"] == "machine-handover"
		if owner := metav1.GetControllerOf(&pod); owner != nil && owner.Kind == "ReplicaSet" && !isReal {
			errs = append(errs, client.IgnoreNotFound(r.tend(ctx, &pod)))
		}
	}
	if r.stock != nil {
		errs = append(errs, r.stock.Restore(ctx, r.cache))
	}
	return errors.Join(errs...)
}

func (r *podRunner) tend(ctx context.Context, pod *corev1.Pod) (err error) {
	w, started := r.running[pod.UID]
	status := corev1.PodStatus{Phase: corev1.PodRunning}
	switch {
	case pod.DeletionTimestamp != nil:
		if delete(r.running, pod.UID); started {
			w.stop(ctx)
		}
		return r.Client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
	case pod.Spec.NodeName == "":
		return r.Client.SubResource("binding").Create(ctx, pod, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: controlPlaneNode},
		})
	case pod.Spec.Containers[0].Image == MissingImage:
		status.Phase = corev1.PodPending
		status.ContainerStatuses = []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{
			Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "Back-off pulling image " + MissingImage},
		}}}
	case !started:
		if w, err = r.start(ctx, pod); err != nil {
			return err
		}
		r.running[pod.UID] = w
		fallthrough
	default:
		if w.ready(ctx) {
			status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
	}
	if pod.Status.Phase == status.Phase && len(pod.Status.Conditions) == len(status.Conditions) && pod.Status.StartTime != nil {
		return nil
	}
	status.StartTime, status.QOSClass = &pod.CreationTimestamp, pod.Status.QOSClass
	pod.Status = status
	return r.Client.Status().Update(ctx, pod)
}

func (r *podRunner) start(ctx context.Context, pod *corev1.Pod) (workload, error) {
	for _, p := range r.Processes() {
		ours := pod.Labels["app.kubernetes.io/name"] == "machine-handover-"+p.Name
		switch {
		case ours && r.stock != nil:
			return r.launch(ctx, p.Replica(), pod)
		case p.gate != nil && strings.HasPrefix(pod.Name, p.Name+"-controller-manager-"):
			return p.runManager(ctx)
		case ours:
			// Tests start and stop these. The pod only shows how they are.
			return workload{ready: p.servesItsPod, stop: func(context.Context) {}}, nil
		}
	}
	if r.stock == nil {
		return workload{}, fmt.Errorf("nothing can run the pod %s", pod.Name)
	}
	if pod.Spec.ServiceAccountName == machineAPIOperator {
		return r.runMachineAPIOperator(ctx, pod)
	}
	stop := r.stock.Run(ctx, pod)
	return workload{ready: func(context.Context) bool { return true }, stop: func(context.Context) { stop() }}, nil
}

// launch does not restart a process that ends, so that tests see it.
func (r *podRunner) launch(ctx context.Context, p *Process, pod *corev1.Pod) (workload, error) {
	if err := r.runAsDeployed(ctx, p, pod.Spec); err != nil {
		return workload{}, err
	}
	return workload{ready: p.Ready, stop: func(ctx context.Context) { _ = p.Stop(ctx) }}, p.Launch(ctx)
}

// servesItsPod counts a replica too, which is how tests replace a controller.
func (p *Process) servesItsPod(context.Context) bool {
	return slices.ContainsFunc(p.sandbox.Processes(), func(other *Process) bool {
		return (other == p || strings.HasPrefix(other.Name, p.Name+"-")) && other.Running() && !other.hung.Load()
	})
}
