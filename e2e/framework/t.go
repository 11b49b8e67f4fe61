package framework

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/sandbox"
)

const (
	pollInterval = 50 * time.Millisecond
	// Moment is how long something is watched to show that it does not happen. It spans two of CAPI's rate-limited passes.
	Moment = 2500 * time.Millisecond
)

// T is one test's hold on the cluster. Its methods fail the test rather than return errors. Whatever has a name that
// starts with Name belongs to the test, is shown if it fails, and is deleted when it ends.
type T struct {
	gomega.Gomega
	Name   string
	Ctx    context.Context
	Env    Environment
	Client client.WithWatch

	// cache serves the waiting, so that many tests can poll without loading the API server.
	cache client.Reader
	// stops end what would work against the clean-up.
	stops []func()
}

// New returns a T for the current spec, or for the whole container if called in BeforeAll.
func New(env Environment) *T {
	ctx, cancel := context.WithCancel(context.Background())
	t := newT(ctx, env, ginkgo.Fail)
	mentioned.Store(ginkgo.CurrentSpecReport().FullText(), t.Name)
	ginkgo.DeferCleanup(func() {
		defer cancel()
		t.cleanUp()
	})
	return t
}

func newT(ctx context.Context, env Environment, fail func(string, ...int)) *T {
	t := &T{Name: Name("t"), Ctx: ctx, Env: env, Client: env.Client()}
	t.Gomega = gomega.NewGomega(func(message string, skip ...int) { fail(message+"\n\n"+t.describe(), append(skip, 0)[0]+1) })
	t.SetDefaultEventuallyTimeout(env.Patience())
	t.SetDefaultEventuallyPollingInterval(pollInterval)
	t.SetDefaultConsistentlyDuration(Moment)
	t.SetDefaultConsistentlyPollingInterval(pollInterval)
	start, _ := caches.LoadOrStore(env, sync.OnceValues(func() (client.Reader, error) { return startCache(env) }))
	var err error
	if t.cache, err = start.(func() (client.Reader, error))(); err != nil {
		fail(err.Error())
	}
	return t
}

// Reconnect gives the test a new cache. After an outage of the API server, the old one backs off for up to two minutes.
func (t *T) Reconnect() {
	fresh, err := startCache(t.Env)
	t.ExpectWithOffset(1, err).NotTo(gomega.HaveOccurred())
	caches.Store(t.Env, func() (client.Reader, error) { return fresh, nil })
	t.cache = fresh
}

var caches sync.Map // From an Environment to a function that returns its cache.

func startCache(env Environment) (client.Reader, error) {
	config, err := clientcmd.BuildConfigFromFlags("", env.Kubeconfig())
	if err != nil {
		return nil, err
	}
	informers, err := cache.New(config, cache.Options{
		Scheme:            sandbox.Scheme,
		DefaultNamespaces: map[string]cache.Config{sandbox.MAPINamespace: {}, sandbox.CAPINamespace: {}, metav1.NamespaceDefault: {}},
		DefaultTransform:  cache.TransformStripManagedFields(),
	})
	if err != nil {
		return nil, err
	}
	go func() { _ = informers.Start(context.Background()) }() // It lasts as long as the suite.
	informers.WaitForCacheSync(context.Background())
	return informers, nil
}

// Until waits for the assertions to pass together.
func (t *T) Until(assert func(g gomega.Gomega)) {
	t.EventuallyWithOffset(1, assert).WithContext(t.Ctx).WithTimeout(t.Env.Patience()).Should(gomega.Succeed())
}

// Stays checks that the assertions keep passing for a Moment.
func (t *T) Stays(assert func(g gomega.Gomega)) {
	t.ConsistentlyWithOffset(1, assert).Should(gomega.Succeed())
}

// Create creates the objects.
func (t *T) Create(objects ...client.Object) {
	for _, obj := range objects {
		t.ExpectWithOffset(1, t.Client.Create(t.Ctx, obj)).To(gomega.Succeed())
		t.awaitCache(obj)
	}
}

// Delete asks for the object's deletion, and does not wait for it.
func (t *T) Delete(obj client.Object, options ...client.DeleteOption) {
	t.ExpectWithOffset(1, t.Client.Delete(t.Ctx, obj, options...)).To(gomega.Succeed())
}

// Patch sends a JSON merge patch, as oc patch --type=merge does.
func (t *T) Patch(obj client.Object, format string, args ...any) {
	t.ExpectWithOffset(1, t.Client.Patch(t.Ctx, obj, MergePatch(format, args...))).To(gomega.Succeed())
	t.awaitCache(obj)
}

// PatchStatus is Patch for the status.
func (t *T) PatchStatus(obj client.Object, format string, args ...any) {
	t.ExpectWithOffset(1, t.Client.Status().Patch(t.Ctx, obj, MergePatch(format, args...))).To(gomega.Succeed())
	t.awaitCache(obj)
}

// MergePatch formats a JSON merge patch.
func MergePatch(format string, args ...any) client.Patch {
	return client.RawPatch("application/merge-patch+json", fmt.Appendf(nil, format, args...))
}

// Edit reads the object live, changes it and stores it, as oc edit does.
func Edit[O client.Object](t *T, obj O, change func(O)) {
	backoff := retry.DefaultRetry
	backoff.Steps = 100
	t.ExpectWithOffset(1, retry.RetryOnConflict(backoff, func() error {
		if err := t.Client.Get(t.Ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		before := obj.DeepCopyObject().(O)
		change(obj)
		return t.Client.Patch(t.Ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})).To(gomega.Succeed())
	t.awaitCache(obj)
}

// awaitCache keeps what follows a write from looking at the state before it.
func (t *T) awaitCache(written client.Object) {
	version := func(obj client.Object) int {
		n, _ := strconv.Atoi(obj.GetResourceVersion())
		return n
	}
	key, seen := client.ObjectKeyFromObject(written), written.DeepCopyObject().(client.Object)
	t.Eventually(func() bool {
		if t.cache.Get(t.Ctx, key, seen) == nil {
			return version(seen) >= version(written) || written.GetDeletionTimestamp() != nil
		}
		return t.Client.Get(t.Ctx, key, seen) != nil // It is gone already.
	}).WithPolling(10 * time.Millisecond).Should(gomega.BeTrue())
}
