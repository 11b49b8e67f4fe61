// Package cluster reads the facts that conversion and handovers depend on: the Infrastructure, the Cluster API
// Cluster, the provider's cluster, the credentials, and what the API server can store.
package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/anchor"
	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
)

// AddToScheme registers the types of both APIs.
func AddToScheme(scheme *runtime.Scheme, p platform.Platform) error {
	return errors.Join(mapiv1.Install(scheme), configv1.Install(scheme), clusterv1.AddToScheme(scheme), p.Provider().AddToScheme(scheme),
		apiextensionsv1.AddToScheme(scheme))
}

// Source says where the facts are read from.
type Source struct {
	Platform                     platform.Platform
	Reader                       client.Reader
	MAPINamespace, CAPINamespace string
	// Secret, if set, reads Secrets in place of Reader.
	Secret func(context.Context, client.ObjectKey) (*corev1.Secret, error)
	// Limits, if set, tells what the cluster can store. Without it that is what the newest release can.
	Limits func(context.Context) (release.Limits, error)
}

// Facts are what is known of the cluster at one moment. They may share memory with a cache, and must not be modified.
type Facts struct {
	platform.Platform
	// Name is the infrastructure name, which the Cluster shares.
	Name                         string
	MAPINamespace, CAPINamespace string
	Limits                       release.Limits
	Converter                    *convert.Converter
	// PlatformStatus is the Infrastructure's, if that is known.
	PlatformStatus *configv1.PlatformStatus
	// Cluster is nil if it, or Cluster API, does not exist.
	Cluster *clusterv1.Cluster
	// Anchored is set while the anchor keeps Cluster API's drains switched on.
	Anchored bool
	// Probe is the question that is out to the provider, or nil. It stays for as long as the answer is bad.
	Probe client.Object

	readFailure *atomic.Pointer[error]
}

// ReadFailure returns the error of a read that conversion needed, and that may succeed when it is tried again. What
// was converted since then has a blocker that says nothing of the object, and must not be acted on.
func (f *Facts) ReadFailure() error {
	if f.readFailure == nil || f.readFailure.Load() == nil {
		return nil
	}
	return *f.readFailure.Load()
}

// Load reads the facts. The Converter reads credentials with ctx when it needs them.
func (s Source) Load(ctx context.Context) (*Facts, error) {
	infrastructure := &configv1.Infrastructure{}
	if err := s.Reader.Get(ctx, client.ObjectKey{Name: keys.InfrastructureName}, infrastructure, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("reading the Infrastructure %q: %w", keys.InfrastructureName, err)
	}
	provider, status := s.Platform.Provider(), infrastructure.Status.PlatformStatus
	if status == nil || status.Type != provider.Type {
		return nil, fmt.Errorf("the Infrastructure %q is not on %s, the only supported platform", keys.InfrastructureName, provider.Type)
	}
	var failure atomic.Pointer[error]
	known := platform.Cluster{Status: status, SameCredentials: func(name string) (bool, error) {
		same, err := s.sameCredentials(ctx, name)
		if IsPassing(err) {
			failure.Store(new(fmt.Errorf("comparing the credentials in Secret %s: %w", name, err)))
		}
		return same, err
	}}

	key := client.ObjectKey{Namespace: s.CAPINamespace, Name: infrastructure.Status.InfrastructureName}
	cluster, err := Optional(ctx, s.Reader, key, &clusterv1.Cluster{}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	if known.Infra, err = Optional(ctx, s.Reader, key, provider.Cluster.New(), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	anchorMachine, err := Optional(ctx, s.Reader, client.ObjectKey{Namespace: s.CAPINamespace, Name: anchor.Name}, &clusterv1.Machine{}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	facts := s.Facts(key.Name, known)
	facts.Anchored = anchor.Holds(anchorMachine)
	if facts.Probe, err = Optional(ctx, s.Reader, client.ObjectKey{Namespace: s.CAPINamespace, Name: keys.ProbeName}, provider.Machine.New(), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	facts.Cluster, facts.readFailure = cluster, &failure
	if s.Limits == nil {
		return facts, nil
	}
	limits, err := s.Limits(ctx)
	return facts.Within(limits), err
}

// Facts returns those of a cluster that is known without reading it.
func (s Source) Facts(name string, known platform.Cluster) *Facts {
	return &Facts{
		Platform: s.Platform, PlatformStatus: known.Status, Name: name, MAPINamespace: s.MAPINamespace, CAPINamespace: s.CAPINamespace,
		Converter: convert.New(convert.Cluster{Name: name, MAPINamespace: s.MAPINamespace, CAPINamespace: s.CAPINamespace}, s.Platform.Conversion(known)),
	}
}

// Within returns the same facts for a cluster with those limits.
func (f Facts) Within(limits release.Limits) *Facts {
	f.Limits, f.Converter = limits, f.Converter.Within(limits)
	return &f
}

// ProviderManager is the provider's manager as something to wait for.
func (f *Facts) ProviderManager() mapi.Actor { return mapi.Actor(f.Provider().Name) }

// MissingCluster explains why nothing can be created in Cluster API. It returns nil if the Cluster is there.
func (f *Facts) MissingCluster() error {
	if f.Cluster != nil && f.Cluster.DeletionTimestamp == nil {
		return nil
	}
	return fmt.Errorf("the Cluster %s/%s is missing or being deleted: OpenShift's Cluster API operator creates it", f.CAPINamespace, f.Name)
}

// ReachesNodes reports whether Cluster API is connected to the cluster's Nodes, without which it links and drains none.
func ReachesNodes(cluster *clusterv1.Cluster) bool {
	return meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ClusterRemoteConnectionProbeCondition)
}

// IsPassing reports whether a read failed for a cause that says nothing about the object.
func IsPassing(err error) bool {
	return err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err)
}

// Optional returns nil for an object that does not exist.
func Optional[T client.Object](ctx context.Context, reader client.Reader, key client.ObjectKey, into T, options ...client.GetOption) (found T, err error) {
	switch err := reader.Get(ctx, key, into, options...); {
	case apierrors.IsNotFound(err), meta.IsNoMatchError(err):
		return found, nil
	case err != nil:
		return found, fmt.Errorf("reading %T %s: %w", into, klog.KRef(key.Namespace, key.Name), err)
	}
	return into, nil
}

func (s Source) sameCredentials(ctx context.Context, name string) (bool, error) {
	custom, err := s.secret(ctx, name)
	if err != nil {
		return false, err
	}
	standard, err := s.secret(ctx, convert.DefaultCredentialsSecret)
	if err != nil {
		return false, err
	}
	return maps.EqualFunc(custom.Data, standard.Data, bytes.Equal), nil
}

func (s Source) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	key := client.ObjectKey{Namespace: s.MAPINamespace, Name: name}
	if s.Secret != nil {
		return s.Secret(ctx, key)
	}
	secret := &corev1.Secret{}
	return secret, s.Reader.Get(ctx, key, secret)
}
