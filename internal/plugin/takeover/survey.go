// Package takeover installs our controllers in place of OpenShift's own ("stock"), and gives the cluster back.
//
// Like a handover, each is a pure function from what is there to a list of steps, and a thin loop that performs them.
// Nothing is remembered outside the cluster, so a run that was cut short anywhere is resumed by running it again.
package takeover

import (
	"cmp"
	"context"
	"slices"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

const (
	mapiNamespace     = keys.DefaultMAPINamespace
	capiNamespace     = keys.DefaultCAPINamespace
	operatorNamespace = "openshift-cluster-api-operator"

	mapiOperatorName = "machine-api-operator"
	capiOperatorName = "capi-operator"
	installerName    = "capi-installer"
	// policySourceName is the ConfigMap from which a release without capi-operator restores its admission policies.
	policySourceName = "cluster-api-custom-admission-policies"
)

var (
	// ours selects all that the manifests hold.
	ours = labels.SelectorFromSet(labels.Set{"app.kubernetes.io/part-of": "machine-handover"})

	stockLeases = stockcontrollers.Leases(mapiNamespace, capiNamespace)
)

// Survey is what a takeover depends on. What does not exist is nil.
type Survey struct {
	Version *configv1.ClusterVersion

	now          time.Time
	deployments  []*appsv1.Deployment
	pods         []*corev1.Pod
	leases       []*coordinationv1.Lease
	policies     []*admissionv1.ValidatingAdmissionPolicy
	bindings     []*admissionv1.ValidatingAdmissionPolicyBinding
	policySource *corev1.ConfigMap
}

// Look reads a Survey. Pods come after Deployments and before Leases, so that a Lease is never older than the news that
// its holder has ended.
func Look(ctx context.Context, c *fleet.Connection) (*Survey, error) {
	r, s := &reader{ctx: ctx, client: c.Client}, &Survey{}
	namespaces := []string{mapiNamespace, capiNamespace, operatorNamespace}
	s.Version = get(r, "", "version", &configv1.ClusterVersion{})
	s.deployments = list[*appsv1.Deployment](r, &appsv1.DeploymentList{}, labels.Everything(), namespaces...)
	s.pods = list[*corev1.Pod](r, &corev1.PodList{}, labels.Everything(), namespaces...)
	s.leases = list[*coordinationv1.Lease](r, &coordinationv1.LeaseList{}, labels.Everything(), mapiNamespace, capiNamespace)
	s.policies = list[*admissionv1.ValidatingAdmissionPolicy](r, &admissionv1.ValidatingAdmissionPolicyList{}, labels.Everything(), "")
	s.bindings = list[*admissionv1.ValidatingAdmissionPolicyBinding](r, &admissionv1.ValidatingAdmissionPolicyBindingList{}, labels.Everything(), "")
	s.policySource = get(r, capiNamespace, policySourceName, &corev1.ConfigMap{})
	s.now = c.Now()
	return s, r.err
}

// reader keeps the first error of several reads.
type reader struct {
	ctx    context.Context
	client client.Reader
	err    error
}

func get[T client.Object](r *reader, namespace, name string, into T) (found T) {
	if r.err == nil {
		var obj client.Object
		obj, r.err = pair.Get(r.ctx, r.client, namespace, name, into)
		found, _ = obj.(T)
	}
	return found
}

func list[T client.Object](r *reader, empty client.ObjectList, selector labels.Selector, namespaces ...string) (all []T) {
	for _, namespace := range namespaces {
		if r.err != nil {
			return nil
		}
		var objects []client.Object
		objects, r.err = pair.List(r.ctx, r.client, empty.DeepCopyObject().(client.ObjectList), namespace, selector)
		for _, obj := range objects {
			all = append(all, obj.(T))
		}
	}
	return all
}

func isOurs(obj client.Object) bool { return ours.Matches(labels.Set(obj.GetLabels())) }

func where[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}

// Deployment returns the one of that name, or nil.
func (s *Survey) Deployment(namespace, name string) *appsv1.Deployment {
	return cmp.Or(where(s.deployments, func(d *appsv1.Deployment) bool { return d.Namespace == namespace && d.Name == name })...)
}

// Own returns the Deployment of one of our controllers, or nil.
func (s *Survey) Own(controller string) *appsv1.Deployment {
	return s.Deployment(mapiNamespace, "machine-handover-"+controller)
}

// Installed reports whether all our Deployments exist.
func (s *Survey) Installed() bool {
	return !slices.ContainsFunc(fleet.ControllerNames, func(name string) bool { return s.Own(name) == nil })
}

// operators are in an order in which none restores one that comes before it.
func (s *Survey) operators() []*appsv1.Deployment {
	all := []*appsv1.Deployment{
		s.Deployment(mapiNamespace, mapiOperatorName), s.Deployment(operatorNamespace, capiOperatorName), s.Deployment(operatorNamespace, installerName),
	}
	return where(all, func(d *appsv1.Deployment) bool { return d != nil })
}

// controllers are the Deployments that have, or had, a container that we replace.
func (s *Survey) controllers() []*appsv1.Deployment {
	return where(s.deployments, func(d *appsv1.Deployment) bool { return len(stockcontrollers.Rivals(stockContainers(d))) > 0 })
}

// withContainer returns the Deployment that has, or had, the container, and that container as it was.
func (s *Survey) withContainer(name string) (*appsv1.Deployment, corev1.Container) {
	for _, d := range s.controllers() {
		for _, container := range stockContainers(d) {
			if container.Name == name {
				return d, container
			}
		}
	}
	return nil, corev1.Container{}
}

func stockContainers(d *appsv1.Deployment) []corev1.Container {
	if before, _ := containers.recorded(d); before != nil {
		return slices.Concat(d.Spec.Template.Spec.Containers, before.Value)
	}
	return d.Spec.Template.Spec.Containers
}

// podsOf leaves out those that can no longer run.
func (s *Survey) podsOf(d *appsv1.Deployment) []*corev1.Pod {
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	return where(s.livePods(), func(pod *corev1.Pod) bool {
		return err == nil && pod.Namespace == d.Namespace && selector.Matches(labels.Set(pod.Labels))
	})
}

func (s *Survey) livePods() []*corev1.Pod {
	return where(s.pods, func(pod *corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
	})
}
