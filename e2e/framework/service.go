package framework

import (
	"context"
	"slices"
	"sync"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Extremes are the worst that a service has seen.
type Extremes struct{ FewestNodes, FewestPods, MostInstances int }

// service stands in for a Deployment and the scheduler.
type service struct {
	*T
	size     int
	extremes Extremes
}

// RunService keeps that many pods on the test's Nodes, under a budget that lets one go at a time. The function that it
// returns stops that.
func (t *T) RunService(size int) (stop func() Extremes) {
	s := &service{T: t, size: size}
	t.Create(&policyv1.PodDisruptionBudget{ObjectMeta: s.meta(t.Name), Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt(size - 1)), Selector: &metav1.LabelSelector{MatchLabels: s.meta("").Labels},
	}})
	t.await(func(g Gomega) { g.Expect(s.tend()).To(Equal(Extremes{size, size, size})) })
	s.extremes = Extremes{size, size, size}

	ctx, cancel := context.WithCancel(t.Ctx)
	t.stops = append(t.stops, cancel)
	var tending sync.WaitGroup
	tending.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			now, worst := s.tend(), s.extremes
			s.extremes = Extremes{min(now.FewestNodes, worst.FewestNodes), min(now.FewestPods, worst.FewestPods), max(now.MostInstances, worst.MostInstances)}
		}, pollInterval)
	})
	return func() Extremes {
		cancel()
		tending.Wait()
		return s.extremes
	}
}

func (s *service) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{"e2e": s.Name}}
}

// tend returns the present counts, and creates a missing pod on the emptiest Node that takes any.
func (s *service) tend() (now Extremes) {
	instances, _ := s.Env.Instances(s.Ctx, s.Name)
	load := map[string]int{}
	for _, instance := range instances {
		if instance.Terminated {
			continue
		}
		now.MostInstances++
		if node := Get(s.T, "", instance.ID+".ec2.internal", &corev1.Node{}); fleet.IsReady(node) && !node.Spec.Unschedulable {
			load[node.Name] = 0
		}
	}
	pods := &corev1.PodList{}
	if len(load) == 0 || s.Client.List(s.Ctx, pods, client.InNamespace(metav1.NamespaceDefault), client.MatchingLabels(s.meta("").Labels)) != nil {
		return now
	}
	present := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	for _, pod := range present {
		if lo.HasKey(load, pod.Spec.NodeName) {
			load[pod.Spec.NodeName]++
		}
		if pod.Status.Phase == corev1.PodRunning {
			now.FewestPods++
		}
	}
	if now.FewestNodes = len(load); len(present) < s.size {
		emptiest := slices.MinFunc(lo.Keys(load), func(a, b string) int { return load[a] - load[b] })
		_ = s.Client.Create(s.Ctx, &corev1.Pod{ObjectMeta: s.meta(s.Name + "-" + rand.String(5)), Spec: corev1.PodSpec{ // The next round tries again.
			NodeName: emptiest, Containers: []corev1.Container{{Name: "pause", Image: "pause"}},
		}})
	}
	return now
}
