package sandbox

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

// Kubelet stands in for the kubelets. It registers a Ready Node for each launch, and marks it unreachable when its
// instance is terminated. Pods that have a nodeName become Ready, and their deletions are finished.
type Kubelet struct {
	client client.Client
	queue  workqueue.TypedRateLimitingInterface[chore]

	mu        sync.Mutex
	instances map[string]ec2proxy.Instance
	withheld  []string
	waiting   []chore
}

// chore names an instance or a pod to look at.
type chore struct {
	instance string
	pod      client.ObjectKey
}

// Withhold keeps new instances whose names have the prefix from joining the cluster until release is called.
func (k *Kubelet) Withhold(prefix string) (release func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.withheld = append(k.withheld, prefix)
	return func() { k.release(func(p string) bool { return p == prefix }) }
}

func (k *Kubelet) releaseAll() { k.release(func(string) bool { return true }) }

func (k *Kubelet) release(which func(prefix string) bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.withheld = slices.DeleteFunc(k.withheld, which)
	for _, c := range k.waiting {
		k.queue.Add(c)
	}
	k.waiting = nil
}

func (s *Sandbox) startKubelet() error {
	clientset, err := kubernetes.NewForConfig(s.Config)
	if err != nil {
		return err
	}
	k := &Kubelet{
		client:    s.Client,
		queue:     workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[chore]()),
		instances: map[string]ec2proxy.Instance{},
	}
	s.EC2.Observe(func(instance ec2proxy.Instance) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.instances[instance.ID] = instance
		k.queue.Add(chore{instance: instance.ID})
	})
	pods := informers.NewSharedInformerFactory(clientset, 0).Core().V1().Pods().Informer()
	notice := func(pod any) { k.queue.Add(chore{pod: client.ObjectKeyFromObject(pod.(*corev1.Pod))}) }
	if _, err := pods.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: notice, UpdateFunc: func(_, pod any) { notice(pod) }}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.onStop(cancel)
	s.onStop(k.queue.ShutDown)
	go pods.RunWithContext(ctx)
	go k.work(ctx)
	s.Kubelet = k
	return nil
}

func (k *Kubelet) work(ctx context.Context) {
	for {
		c, shutDown := k.queue.Get()
		if shutDown {
			return
		}
		tend := k.tendPod
		if c.instance != "" {
			tend = k.tendNode
		}
		if err := tend(ctx, c); client.IgnoreNotFound(err) != nil && !apierrors.IsAlreadyExists(err) {
			k.queue.AddRateLimited(c)
		} else {
			k.queue.Forget(c)
		}
		k.queue.Done(c)
	}
}

func (k *Kubelet) tendNode(ctx context.Context, c chore) error {
	k.mu.Lock()
	instance := k.instances[c.instance]
	withheld := slices.ContainsFunc(k.withheld, func(prefix string) bool { return strings.HasPrefix(instance.Name, prefix) })
	if withheld {
		k.waiting = append(k.waiting, c)
	}
	k.mu.Unlock()

	node := nodeOf(instance)
	switch {
	case instance.Terminated:
		before := node.DeepCopy()
		node.Status.Conditions[0].Status, node.Status.Conditions[0].Reason = corev1.ConditionUnknown, "NodeStatusUnknown"
		return k.client.Status().Patch(ctx, node, client.MergeFrom(before))
	case withheld:
		return nil
	}
	return k.client.Create(ctx, node)
}

func nodeOf(instance ec2proxy.Instance) *corev1.Node {
	now := metav1.Now()
	// Unlike EC2's DNS names, which moto soon reuses, these never repeat.
	name := instance.ID + ".ec2.internal"
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname: instance.ID, corev1.LabelTopologyZone: instance.Zone, corev1.LabelInstanceTypeStable: instance.Type,
		}},
		Spec: corev1.NodeSpec{ProviderID: instance.ProviderID()},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: instance.PrivateIP}, {Type: corev1.NodeInternalDNS, Address: instance.PrivateDNS}},
			Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: now, LastTransitionTime: now},
				// Without these Cluster API never counts the Machine as ready.
				{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse},
				{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse},
				{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse},
			},
		},
	}
}

func (k *Kubelet) tendPod(ctx context.Context, c chore) error {
	pod := &corev1.Pod{}
	switch err := k.client.Get(ctx, c.pod, pod); {
	case err != nil || pod.Spec.NodeName == "" || strings.HasPrefix(pod.Spec.NodeName, controlPlaneNode):
		return err
	case pod.DeletionTimestamp != nil:
		return k.client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
	case pod.Status.Phase == corev1.PodPending:
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		return k.client.Status().Update(ctx, pod)
	}
	return nil
}
