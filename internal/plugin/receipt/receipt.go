// Package receipt records what a fleet consists of before it moves, and compares the cluster with that later.
package receipt

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

const (
	kind    = "HandoverReceipt"
	version = 1
	maxSize = 256 << 20
)

// Receipt is the content of the file.
type Receipt struct {
	Kind    string  `json:"kind"`
	Version int     `json:"version"`
	Cluster string  `json:"cluster"`
	Groups  []Group `json:"groups"`
}

// Group is a set, or a Machine without one.
type Group struct {
	Kind     pair.Kind   `json:"kind"`
	Name     string      `json:"name"`
	Saved    metav1.Time `json:"saved"`
	Machines []Machine   `json:"machines"`
	// Accepted are the differences that an admin has taken as planned.
	Accepted []Acceptance `json:"accepted,omitempty"`
}

// Machine is one that has an instance.
type Machine struct {
	Name     string            `json:"name"`
	Instance string            `json:"instance"`
	Node     string            `json:"node,omitempty"`
	Ready    bool              `json:"ready"`
	Labels   map[string]string `json:"labels,omitempty"`
	Taints   []string          `json:"taints,omitempty"`
}

// New returns an empty receipt for the cluster.
func New(f *fleet.Fleet) *Receipt {
	return &Receipt{Kind: kind, Version: version, Cluster: f.Facts.Name, Groups: []Group{}}
}

// Add records a group as it is now. One that is on record stays as it is: a run that
// resumes must not take the harm of the first for the starting point.
func (r *Receipt) Add(ctx context.Context, f *fleet.Fleet, kind pair.Kind, name string) error {
	if slices.ContainsFunc(r.Groups, func(g Group) bool { return g.Kind == kind && g.Name == name }) {
		return nil
	}
	group, err := f.Group(ctx, kind, name)
	if err != nil {
		return err
	}
	saved := Group{Kind: kind, Name: name, Saved: metav1.NewTime(f.Now()).Rfc3339Copy(), Machines: []Machine{}}
	for _, p := range group.Machines() {
		machine, err := describe(ctx, f, p)
		if err != nil {
			return err
		} else if machine.Instance != "" {
			saved.Machines = append(saved.Machines, machine)
		}
	}
	r.Groups = append(r.Groups, saved)
	return nil
}

// describe gives no instance for a Machine that is gone or going, or has lost it.
func describe(ctx context.Context, f *fleet.Fleet, p *pair.Pair) (Machine, error) {
	machine := Machine{Name: p.Name}
	if !pair.Present(p.On(fleet.InCharge(p))) || fleet.Lost(p) {
		return machine, nil
	}
	machine.Instance = fleet.InstanceID(p)
	node, err := f.Node(ctx, p.NodeName())
	if err != nil {
		return machine, fmt.Errorf("reading the Nodes: %w", err)
	} else if node != nil {
		machine.Node, machine.Ready, machine.Labels, machine.Taints = node.Name, fleet.IsReady(node), node.Labels, fleet.LastingTaints(node)
	}
	return machine, nil
}

// ExpectReady takes the group's Nodes for ready, where nobody recorded how they were before it moved.
func (g Group) ExpectReady() {
	for i := range g.Machines {
		g.Machines[i].Ready = true
	}
}

// BelongsTo returns an error if the receipt is another cluster's.
func (r *Receipt) BelongsTo(f *fleet.Fleet) error {
	if r.Cluster != f.Facts.Name {
		return fmt.Errorf("the receipt is for the cluster %s, and this is %s: check your context, or name another file", r.Cluster, f.Facts.Name)
	}
	return nil
}
