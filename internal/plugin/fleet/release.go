package fleet

import (
	"cmp"
	"context"
	"fmt"

	configv1 "github.com/openshift/api/config/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/pkg/release"
)

// Basis says how a Release is known.
type Basis string

// The bases.
const (
	BySchemas Basis = "Schemas"
	ByVersion Basis = "ClusterVersion"
	ByFlag    Basis = "Flag"
	// Assumed is the newest release, for want of anything better.
	Assumed Basis = "Assumed"
)

// Release is what verdicts go by.
type Release struct {
	Basis Basis `json:"basis"`
	// Version is empty with BySchemas.
	Version string `json:"version,omitempty"`
	// Unsupported says why the controllers cannot run there.
	Unsupported string `json:"unsupported,omitempty"`

	Limits release.Limits `json:"-"`
	// Gated is set for a cluster whose feature gate is on.
	Gated bool `json:"-"`
	// Caveat is what a reader must know of the basis.
	Caveat string `json:"-"`
}

// ReleaseOf returns the Release of an OpenShift version.
func ReleaseOf(version string, basis Basis) (Release, error) {
	limits, err := release.Of(version)
	return Release{Basis: basis, Version: version}.within(limits), err
}

func (r Release) within(limits release.Limits) Release {
	r.Limits = limits
	if err := limits.Unsupported(); err != nil {
		r.Unsupported = fmt.Sprintf("The controllers cannot run on %s: %v", r.Name(), err)
	}
	return r
}

// Name is how to speak of it in a sentence.
func (r Release) Name() string {
	if r.Basis == ByVersion || r.Basis == ByFlag {
		return "OpenShift " + r.Version
	}
	return "this cluster"
}

// Release asks the cluster's schemas what it can store, or before it has them its version. It only reads.
func (c *Connection) Release(ctx context.Context) (Release, error) {
	served, err := schemas.Published(ctx, c.Discovery)
	if err != nil {
		return Release{}, err
	}
	gated := served[schemas.MAPIMachines] != nil && served[schemas.MAPIMachines].Gated()
	if !gated || len(served) < len(schemas.OfBoth) {
		return c.releaseByVersion(ctx, gated, served[schemas.CAPIMachines] != nil)
	}
	r := Release{Basis: BySchemas, Gated: true}
	for _, s := range served {
		r.Limits = r.Limits.Without(s.Lacking()...)
	}
	return r, nil
}

func (c *Connection) releaseByVersion(ctx context.Context, gated, servesCAPI bool) (Release, error) {
	version := &configv1.ClusterVersion{}
	err := c.Client.Get(ctx, client.ObjectKey{Name: "version"}, version)
	if client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) && !meta.IsNoMatchError(err) {
		return Release{}, err
	}
	r, unreadable := ReleaseOf(runningVersion(version), ByVersion)
	why := "The feature gate MachineAPIMigration is off"
	if gated {
		why = "The cluster does not serve all of Cluster API " + schemas.CAPIMachines.Version
	}
	r.Caveat = fmt.Sprintf("%s, so this goes by the cluster's version, %s.", why, r.Version)
	if unreadable != nil {
		r = Release{Basis: Assumed, Version: release.Newest}
		r.Caveat = fmt.Sprintf("%s, and its version cannot be read (%v), so this assumes OpenShift %s. Pass --release to name another.", why, cmp.Or(err, unreadable), r.Version)
	}
	r.Gated = gated
	if _, err := c.Client.RESTMapper().RESTMapping(schema.GroupKind{Group: schemas.CAPIMachines.Group, Kind: "Machine"}); err == nil && !servesCAPI {
		return r.within(r.Limits.Without(release.ClusterAPIV1Beta2)), nil
	}
	return r, nil
}

// runningVersion is, during an upgrade, the one that is being left.
func runningVersion(version *configv1.ClusterVersion) string {
	for _, update := range version.Status.History {
		if update.State == configv1.CompletedUpdate {
			return update.Version
		}
	}
	return version.Status.Desired.Version
}

// JudgeBy has conversions go by a release from now on. Given none it asks the cluster, and its webhook in a dry run.
func (f *Fleet) JudgeBy(ctx context.Context, given *Release) (r Release, err error) {
	if given != nil {
		r = *given
	} else if r, err = f.Release(ctx); err != nil {
		return r, err
	}
	if r.Basis == BySchemas && !r.Limits.Lacks(release.Taints) {
		allowed, err := cluster.TaintsAllowed(ctx, f.Client, f.Platform.Provider(), f.CAPINamespace)
		if err != nil {
			// Few users may try it. The gate came on with the release whose schemas lack nothing else.
			allowed = r.Limits == release.Limits{}
		}
		if !allowed {
			r.Limits = r.Limits.Without(release.Taints)
		}
	}
	f.Facts = f.Facts.Within(r.Limits)
	return r, nil
}
