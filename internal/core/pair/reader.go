package pair

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

// What a decision can rest on beyond the pair.
const (
	// SelectedMembers are the Machines that either set's selector matches.
	SelectedMembers safety.Reads = 1 << iota
	// OwnedMembers are the Machines that name the set as their owner, whatever their labels.
	OwnedMembers
	// OwningSet is a Machine's set, on both sides.
	OwningSet
	// Surroundings are the Cluster, the two namespaces, and the CRDs of sets and Machines.
	Surroundings
)

// Observe reads the pair of that name, and a Machine's set. A cluster without Cluster API has no objects on that side.
func Observe(ctx context.Context, reader client.Reader, facts *cluster.Facts, kind Kind, name string) (*Pair, error) {
	p := &Pair{Kind: kind, Name: name, Facts: facts}
	for _, side := range Sides {
		if err := p.ReadSide(ctx, reader, side); err != nil {
			return nil, err
		}
	}
	return p, p.readSet(ctx, reader)
}

// Reread reads one side again, and then those other things.
func (p *Pair) Reread(ctx context.Context, reader client.Reader, side Side, reads safety.Reads) error {
	if err := p.ReadSide(ctx, reader, side); err != nil {
		return err
	}
	var errs []error
	if reads&OwningSet != 0 || !p.HasOwningSet() || p.Set == nil || p.Set.Name != p.SetName() {
		errs = append(errs, p.readSet(ctx, reader))
	}
	if reads&SelectedMembers != 0 {
		errs = append(errs, p.ReadMembers(ctx, reader))
	}
	if reads&OwnedMembers != 0 {
		errs = append(errs, p.readOwnedMembers(ctx, reader))
	}
	if reads&Surroundings != 0 {
		errs = append(errs, p.readSurroundings(ctx, reader))
	}
	return errors.Join(errs...)
}

// Namespace returns that of the side's objects.
func (p *Pair) Namespace(side Side) string {
	if side == MAPI {
		return p.Facts.MAPINamespace
	}
	return p.Facts.CAPINamespace
}

func (p *Pair) put(side Side, obj client.Object) {
	if side == MAPI {
		p.MAPI = obj
	} else {
		p.CAPI = obj
	}
}

// ReadSide replaces what is known of one side.
func (p *Pair) ReadSide(ctx context.Context, reader client.Reader, side Side) error {
	if err := p.readObject(ctx, reader, side); err != nil || side == MAPI {
		return err
	}
	return p.readInfra(ctx, reader)
}

func (p *Pair) readObject(ctx context.Context, reader client.Reader, side Side) error {
	obj, err := Get(ctx, reader, p.Namespace(side), p.Name, p.Kind.New(side))
	if err == nil {
		p.put(side, obj)
	}
	return err
}

func (p *Pair) readInfra(ctx context.Context, reader client.Reader) error {
	// An AWSMachine can outlive its Machine.
	name, findable := p.Name, p.Kind == Machine
	if p.CAPI != nil {
		name, findable = InfraRef(p.CAPI).Name, InfraRef(p.CAPI).Kind == p.InfraKind().Name
	}
	if !findable {
		p.Infra = nil
		return nil
	}
	infra, err := Get(ctx, reader, p.Facts.CAPINamespace, name, p.InfraKind().New())
	if err == nil {
		p.Infra = infra
	}
	return err
}

func (p *Pair) readSurroundings(ctx context.Context, reader client.Reader) error {
	p.TearingDown = false
	for key, into := range map[client.ObjectKey]client.Object{
		{Namespace: p.Facts.CAPINamespace, Name: p.Facts.Name}: &clusterv1.Cluster{},
		{Name: p.Facts.MAPINamespace}:                          &corev1.Namespace{},
		{Name: p.Facts.CAPINamespace}:                          &corev1.Namespace{},
	} {
		obj, err := Get(ctx, reader, key.Namespace, key.Name, into)
		if err != nil {
			return err
		}
		cluster, isCluster := obj.(*clusterv1.Cluster)
		replaced := isCluster && (p.Facts.Cluster == nil || p.Facts.Cluster.UID != cluster.UID)
		p.TearingDown = p.TearingDown || !Present(obj) || replaced
	}
	for _, resource := range []schema.GroupVersionResource{schemas.MAPIMachines, schemas.MAPISets, schemas.CAPIMachines, schemas.CAPISets} {
		crd, err := Get(ctx, reader, "", resource.GroupResource().String(), schemas.Metadata())
		if err != nil {
			return err
		}
		p.TearingDown = p.TearingDown || Deleting(crd)
	}
	return nil
}

// List returns the objects in a namespace that match.
func List(ctx context.Context, reader client.Reader, list client.ObjectList, namespace string, selector labels.Selector, options ...client.ListOption) ([]client.Object, error) {
	if _, selectable := selector.Requirements(); !selectable {
		return nil, nil
	}
	err := reader.List(ctx, list, append(options, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector})...)
	if meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("listing %T: %w", list, err)
	}
	var objects []client.Object
	err = meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.(client.Object))
		return nil
	})
	return objects, err
}

// Get returns nil for an object that does not exist.
func Get(ctx context.Context, reader client.Reader, namespace, name string, into client.Object) (client.Object, error) {
	return cluster.Optional(ctx, reader, client.ObjectKey{Namespace: namespace, Name: name}, into)
}
