// Package platform is what sync, migrate and the plugin need to know of a cloud. Only cmd/ chooses one.
package platform

import (
	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// Platform is a cloud with its Cluster API provider.
type Platform interface {
	// Provider must not be modified.
	Provider() *Provider
	// Conversion returns the platform's part of pkg/convert, for one cluster.
	Conversion(Cluster) convert.Platform
	// ImpliedFields returns groups of fields that say only what the provider does when the whole group is unset.
	ImpliedFields(cluster string) []merge.Fields
	// InstanceIDs returns the ids and provider ids by which an infrastructure machine names its instance.
	InstanceIDs(infra client.Object) []string
	// InstanceState returns the provider's word for the state of the instance.
	InstanceState(infra client.Object) string
	// NewMachine returns the infrastructure machine that Cluster API would make from a template, without a name.
	NewMachine(template client.Object) client.Object
	// Unlike names the fields in which an infrastructure machine is not what the template would make.
	Unlike(template, infra client.Object) []string
	// Launched reports whether the provider has done all that it does for a new instance. The error is the provider's own.
	Launched(infra client.Object) (bool, error)
	// Adopted reports whether the provider has looked after the instance since the machine was a mirror. The error is its own.
	Adopted(infra client.Object) (bool, error)
	// Lost reports whether the provider has found the instance gone.
	Lost(infra client.Object) bool
	// NewProbe returns an infrastructure machine that names an instance which does not exist, and so never launches.
	NewProbe() client.Object
	// Probed reports whether the cloud has told the provider so. The error is the provider's own, if it could not ask.
	Probed(probe client.Object) (bool, error)
	// TokenFile returns the file that the provider's credentials take their token from, or "".
	TokenFile(credentials *corev1.Secret) string
	// SetClusterTags makes the provider's cluster object put the cluster's tags on every instance.
	SetClusterTags(infra client.Object, status *configv1.PlatformStatus)
	// ForgetInstance clears those, if the object is an infrastructure machine.
	ForgetInstance(obj client.Object)
}

// Provider describes a provider's API. Here and in ImpliedFields, paths start in an infrastructure machine's spec.
type Provider struct {
	Type configv1.PlatformType
	// Name is what its users call it.
	Name                       string
	GroupVersion               schema.GroupVersion
	AddToScheme                func(*runtime.Scheme) error
	Machine, Template, Cluster Kind
	// Deployment runs its manager, and Credentials is the Secret that this mounts.
	Deployment, Credentials string
	// Finalizer is the provider's own on its machines.
	Finalizer string
	// LastApplied are the annotations in which the provider notes what it has put on an instance. A mirror drops them: the
	// provider would otherwise try to take off what has left the spec under Machine API.
	LastApplied []string
	// Identity are the fields that describe a machine's instance as it is.
	Identity     []merge.Path
	LateDefaults []LateDefault
}

// Kind is one of a provider's kinds.
type Kind struct {
	Name    string
	New     func() client.Object
	NewList func() client.ObjectList
}

// LateDefault is what a newer provider gives a field that an older one lacks, wherever Sibling is set. An upgrade adds
// it to every stored object, with no write and no event, so merges read an absent one as present and never write one.
type LateDefault struct {
	Path, Sibling merge.Path
	Value         string
}

// Cluster is what conversion can be told of a cluster. Any of it may be unknown.
type Cluster struct {
	Status *configv1.PlatformStatus
	// Region replaces the one in Status.
	Region string
	// Infra is the provider's cluster object.
	Infra client.Object
	// SameCredentials says whether a Secret holds what convert.DefaultCredentialsSecret does.
	SameCredentials func(secret string) (bool, error)
}
