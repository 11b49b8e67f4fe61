package openshift

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Stock plays OpenShift's containers. It is not safe for concurrent use.
type Stock struct {
	release string
	client  client.Client
	leases  coordinationclient.LeasesGetter
	duties  map[string][]client.Object
	// running counts containers by name.
	running map[string]int
	// checked has each object that is wanted, with the resourceVersion at which it was last found so.
	checked map[client.Object]string
	// configMapVersion is that from which 4.21's policies were last read.
	configMapVersion string
}

// New returns a Stock that has yet to create anything: Restore does.
func New(release string, mapiOperator *appsv1.Deployment, c client.Client, leases coordinationclient.LeasesGetter) *Stock {
	return &Stock{
		release: release, client: c, leases: leases, duties: duties(release, mapiOperator),
		running: map[string]int{clusterVersionOperator: 1}, checked: map[client.Object]string{},
	}
}

var leaseOf = map[string]string{
	"machineset-controller":          "cluster-api-provider-machineset-leader",
	"machine-controller":             "cluster-api-provider-aws-leader",
	"nodelink-controller":            "cluster-api-provider-nodelink-leader",
	"machine-healthcheck-controller": "cluster-api-provider-healthcheck-leader",
	"machine-api-migration":          "machine-api-migration-leader",
}

// Run starts a pod's containers. Operators restore from then on, and controllers stand for their Leases.
func (s *Stock) Run(ctx context.Context, pod *corev1.Pod) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var candidates sync.WaitGroup
	for _, container := range pod.Spec.Containers {
		s.running[container.Name]++
		if leaseOf[container.Name] != "" {
			candidates.Go(func() { s.stand(ctx, pod, container) })
		}
	}
	return func() {
		cancel()
		candidates.Wait()
		for _, container := range pod.Spec.Containers {
			s.running[container.Name]--
		}
	}
}

func (s *Stock) stand(ctx context.Context, pod *corev1.Pod, container corev1.Container) {
	lease := metav1.ObjectMeta{Namespace: pod.Namespace, Name: leaseOf[container.Name]}
	for _, arg := range container.Args {
		if namespace, found := strings.CutPrefix(arg, "--leader-elect-resource-namespace="); found {
			lease.Namespace = namespace
		}
	}
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock:          &resourcelock.LeaseLock{LeaseMeta: lease, Client: s.leases, LockConfig: resourcelock.ResourceLockConfig{Identity: pod.Name}},
		LeaseDuration: 120 * time.Second, RenewDeadline: 107 * time.Second, RetryPeriod: 26 * time.Second,
		ReleaseOnCancel: container.Name == "machine-healthcheck-controller" || container.Name == "machine-api-migration" && s.release != "4.21",
		Callbacks:       leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
	})
}

// Restore has each operator that runs put back what it owns.
func (s *Stock) Restore(ctx context.Context, cache client.Reader) error {
	version := &configv1.ClusterVersion{}
	if err := cache.Get(ctx, client.ObjectKey{Name: "version"}, version); err != nil {
		return err
	}
	errs := []error{s.readPolicyConfigMap(ctx, cache)}
	for operator, objects := range s.duties {
		for _, want := range objects {
			if s.running[operator] > 0 && (operator != clusterVersionOperator || !overridden(version, want)) {
				errs = append(errs, s.restore(ctx, cache, want))
			}
		}
	}
	return errors.Join(errs...)
}

func overridden(version *configv1.ClusterVersion, obj client.Object) bool {
	kind := obj.GetObjectKind().GroupVersionKind()
	first := slices.IndexFunc(version.Spec.Overrides, func(o configv1.ComponentOverride) bool {
		return o.Group == kind.Group && o.Kind == kind.Kind && o.Namespace == obj.GetNamespace() && o.Name == obj.GetName()
	})
	return first >= 0 && version.Spec.Overrides[first].Unmanaged
}

func (s *Stock) readPolicyConfigMap(ctx context.Context, cache client.Reader) error {
	source := &corev1.ConfigMap{}
	if err := cache.Get(ctx, client.ObjectKey{Namespace: CAPINamespace, Name: PolicyConfigMap}, source); err != nil || source.ResourceVersion == s.configMapVersion {
		return client.IgnoreNotFound(err)
	}
	var objects []client.Object
	for document := range strings.SplitSeq(source.Data["components"], "---\n") {
		obj, _, err := serializer.NewCodecFactory(s.client.Scheme()).UniversalDeserializer().Decode([]byte(document), nil, nil)
		if err != nil {
			return err
		}
		objects = append(objects, obj.(client.Object))
	}
	s.duties["cluster-capi-operator"], s.configMapVersion = objects, source.ResourceVersion
	return nil
}

// restore puts back the spec or the data, and leaves others' annotations, as the real operators do.
func (s *Stock) restore(ctx context.Context, cache client.Reader, want client.Object) error {
	stored, fresh := want.DeepCopyObject().(client.Object), want.DeepCopyObject().(client.Object)
	switch err := cache.Get(ctx, client.ObjectKeyFromObject(want), stored); {
	case apierrors.IsNotFound(err):
		return client.IgnoreAlreadyExists(s.client.Create(ctx, fresh))
	case err != nil || s.checked[want] == stored.GetResourceVersion():
		return err
	}
	for _, name := range []string{"Spec", "Data"} {
		if field := reflect.ValueOf(stored).Elem().FieldByName(name); field.IsValid() {
			field.Set(reflect.ValueOf(fresh).Elem().FieldByName(name))
		}
	}
	err := s.client.Update(ctx, stored)
	if err == nil {
		s.checked[want] = stored.GetResourceVersion()
	}
	return err
}

// Complete reports whether every Deployment of the release is rolled out, and every policy is there.
func Complete(ctx context.Context, reader client.Reader, release string) bool {
	objects := append(policies(release), Deployment(MAPINamespace, "machine-api-controllers", ""))
	for _, more := range duties(release, Deployment(MAPINamespace, "machine-api-operator", "")) {
		objects = append(objects, more...)
	}
	return !slices.ContainsFunc(objects, func(obj client.Object) bool {
		err := reader.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		d, isDeployment := obj.(*appsv1.Deployment)
		return err != nil || isDeployment && (d.Status.ObservedGeneration != d.Generation || d.Status.Replicas != 1 || d.Status.UpdatedReplicas != 1 || d.Status.ReadyReplicas != 1)
	})
}
