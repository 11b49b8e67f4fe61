// Package fleet is the plugin's view of a cluster: its sets with their members, and the controllers that serve them.
// It lists each kind once and answers from memory, so the number of requests does not grow with the fleet.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/internal/version"
)

const (
	requestsPerSecond = 50
	requestBurst      = 100

	// FieldManager is the plugin's name in managed fields. Flux undoes what one whose name starts with kubectl has written,
	// as the FormerFieldManager's does.
	FieldManager, FormerFieldManager = "machine-handover-plugin", "kubectl-handover"
)

// Connection is the way to one cluster.
type Connection struct {
	Platform                     platform.Platform
	Client                       client.WithWatch
	Discovery                    rest.Interface
	MAPINamespace, CAPINamespace string
	// Server is the API server's address.
	Server string

	// skew is how far the API server's clock is ahead of ours, in nanoseconds.
	skew atomic.Int64
}

// Scheme returns the types that the plugin reads.
func Scheme(p platform.Platform) (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(cluster.AddToScheme(scheme, p), coordinationv1.AddToScheme(scheme), corev1.AddToScheme(scheme),
		appsv1.AddToScheme(scheme), admissionv1.AddToScheme(scheme), authenticationv1.AddToScheme(scheme), authorizationv1.AddToScheme(scheme))
}

// Connect makes no request.
func Connect(config *rest.Config, p platform.Platform, mapiNamespace, capiNamespace string) (*Connection, error) {
	c := &Connection{Platform: p, MAPINamespace: mapiNamespace, CAPINamespace: capiNamespace, Server: config.Host}
	config = rest.CopyConfig(config)
	config.UserAgent = FieldManager + "/" + version.Version // The server names the field manager after this.
	config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(requestsPerSecond, requestBurst)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &clockReader{next, &c.skew} })

	config.Wrap(schemas.Strict)
	discoverer, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	c.Discovery = discoverer.RESTClient()
	scheme, err := Scheme(p)
	if err != nil {
		return nil, err
	}
	c.Client, err = client.NewWithWatch(config, client.Options{Scheme: scheme})
	return c, err
}

// Now returns the time on the API server's clock, to within a second. A laptop's own may be far off.
func (c *Connection) Now() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

// User returns who the API server takes us for, or "" if it does not say.
func (c *Connection) User(ctx context.Context) string {
	review := &authenticationv1.SelfSubjectReview{}
	_ = c.Client.Create(ctx, review) // Nothing depends on the name.
	return review.Status.UserInfo.Username
}

type clockReader struct {
	next http.RoundTripper
	skew *atomic.Int64
}

func (r *clockReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err == nil {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			r.skew.Store(int64(time.Until(date)))
		}
	}
	return response, err
}

// Read returns the fleet as it is now. Each kind is listed when it is first needed.
func (c *Connection) Read(ctx context.Context) (*Fleet, error) {
	return c.open(ctx, newCache(c.Client, false))
}

// Watch returns a fleet that follows the cluster until ctx ends.
func (c *Connection) Watch(ctx context.Context) (*Fleet, error) {
	return c.open(ctx, newCache(c.Client, true))
}

func (c *Connection) open(ctx context.Context, cache *cache) (*Fleet, error) {
	cache.lifetime = ctx.Done()
	source := cluster.Source{Platform: c.Platform, Reader: cache, MAPINamespace: c.MAPINamespace, CAPINamespace: c.CAPINamespace, Secret: cache.secret}
	facts, err := source.Load(ctx)
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("%s is not an OpenShift cluster: it has no Infrastructure API; check your context", c.Server)
	} else if err != nil {
		return nil, err
	}
	return &Fleet{Connection: c, Facts: facts, cache: cache}, nil
}
