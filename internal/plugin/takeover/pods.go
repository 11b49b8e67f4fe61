package takeover

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// firstStatus is how long the cluster is given to report on a new Deployment. One that it never reports on is not waited for.
const firstStatus = 5 * time.Second

func awaitEnd(namespace string, pods []*corev1.Pod) Step {
	step := Step{Object: "these pods in " + namespace, Change: "to end", isWait: true}
	for _, pod := range pods {
		step.unmet = append(step.unmet, pod.Name)
	}
	return step
}

func (s *Survey) awaitOurs(what string, whyNot func(*appsv1.Deployment) string) Step {
	step := Step{Object: "our controllers", Change: what, isWait: true}
	for _, name := range fleet.ControllerNames {
		switch d := s.Own(name); {
		case d == nil:
			step.unmet = append(step.unmet, name+" (its Deployment is gone)")
		case d.Status.ObservedGeneration == 0 && s.now.Sub(d.CreationTimestamp.Time) > firstStatus, ptr.Deref(d.Spec.Replicas, 1) == 0:
		case whyNot(d) != "":
			step.unmet = append(step.unmet, fmt.Sprintf("%s (%s)", name, whyNot(d)))
		}
	}
	return step
}

func (s *Survey) ourPods() []*corev1.Pod {
	return where(s.livePods(), func(pod *corev1.Pod) bool { return isOurs(pod) })
}

// whyNotStarted returns "" once a pod with the Deployment's image runs. It cannot turn ready while stock does.
func (s *Survey) whyNotStarted(d *appsv1.Deployment) string {
	why := "no pod yet"
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			why = c.Message
		}
	}
	for _, pod := range s.podsOf(d) {
		if pod.DeletionTimestamp == nil && pod.Spec.Containers[0].Image == d.Spec.Template.Spec.Containers[0].Image {
			if why = whyNotRunning(pod); why == "" {
				break
			}
		}
	}
	return why
}

func whyNotRunning(pod *corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			return strings.TrimSuffix(waiting.Reason+": "+waiting.Message, ": ")
		} else if ended := container.State.Terminated; ended != nil {
			return fmt.Sprintf("it exited with %d", ended.ExitCode)
		}
	}
	if pod.Status.Phase == corev1.PodRunning {
		return ""
	}
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Message != "" }); i >= 0 {
		return pod.Status.Conditions[i].Message
	}
	return "its pod is Pending"
}

// whyNotAtWork also covers the minute that a new pod may take to notice that the old one has stopped leading.
func (s *Survey) whyNotAtWork(d *appsv1.Deployment) string {
	if slices.ContainsFunc(s.leases, func(l *coordinationv1.Lease) bool {
		return l.Name == d.Name && ptr.Deref(l.Spec.HolderIdentity, "") == ""
	}) {
		return cmp.Or(s.WhyNotReady(d), "it does not lead yet")
	}
	return s.WhyNotReady(d)
}

// WhyNotReady returns "" once the Deployment is rolled out.
func (s *Survey) WhyNotReady(d *appsv1.Deployment) string {
	status, wanted := d.Status, ptr.Deref(d.Spec.Replicas, 1)
	switch {
	case wanted == 0:
		return "it is scaled to 0"
	case status.ObservedGeneration == d.Generation && status.Replicas == wanted && status.UpdatedReplicas == wanted && status.ReadyReplicas == wanted:
		return ""
	}
	return cmp.Or(s.whyNotStarted(d), "its pod is not ready")
}
