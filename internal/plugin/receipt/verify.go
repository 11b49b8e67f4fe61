package receipt

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Code is a kind of harm.
type Code string

// The kinds of harm.
const (
	InstanceChanged Code = "InstanceChanged"
	MachineLost     Code = "MachineLost"
	InstanceLost    Code = "InstanceLost"
	// CannotTell is a Machine that is gone, with no evidence of why.
	CannotTell   Code = "CannotTell"
	NodeLost     Code = "NodeLost"
	NodeUnready  Code = "NodeUnready"
	LabelLost    Code = "LabelLost"
	LabelChanged Code = "LabelChanged"
	RoleGained   Code = "RoleGained"
	TaintLost    Code = "TaintLost"
	TaintGained  Code = "TaintGained"
)

// Harm is a difference that scaling is not known to explain.
type Harm struct {
	Machine string `json:"machine"`
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// Verification is how the cluster compares with a receipt.
type Verification struct {
	Results []Result `json:"results"`
	Notes   []string `json:"notes,omitempty"`
}

// Result is how one group does.
type Result struct {
	Kind       pair.Kind `json:"kind"`
	Name       string    `json:"name"`
	Unchanged  int       `json:"unchanged"`
	ScaledAway []string  `json:"scaledAway,omitempty"`
	Replaced   []string  `json:"replaced,omitempty"`
	Added      []string  `json:"added,omitempty"`
	Accepted   []string  `json:"accepted,omitempty"`
	Harm       []Harm    `json:"harm,omitempty"`
}

// Harm returns that of all groups.
func (v *Verification) Harm() []Harm {
	return lo.FlatMap(v.Results, func(r Result, _ int) []Harm { return r.Harm })
}

// Grave returns the harm to instances and Nodes. Labels and taints are left out: other tools change those at any time.
func (v *Verification) Grave() []Harm {
	grave := []Code{InstanceChanged, InstanceLost, MachineLost, CannotTell, NodeLost, NodeUnready}
	return lo.Filter(v.Harm(), func(h Harm, _ int) bool { return slices.Contains(grave, h.Code) })
}

// Verify compares the cluster with the receipt.
func (r *Receipt) Verify(ctx context.Context, f *fleet.Fleet) (*Verification, error) {
	v := &verifier{Verification: Verification{Results: []Result{}}, fleet: f, patience: historyLag}
	if stock, err := f.UnderStock(ctx); err != nil {
		return nil, err
	} else if stock {
		v.Notes = append(v.Notes, fleet.StockNote+".")
	}
	for _, saved := range r.Groups {
		if err := v.add(ctx, saved); err != nil {
			return nil, err
		}
	}
	return &v.Verification, nil
}

type verifier struct {
	Verification
	fleet *fleet.Fleet
	// record is read once a Machine is found missing.
	record *history.Record
	// patience is how much longer the history is waited for.
	patience time.Duration
}

func (v *verifier) add(ctx context.Context, saved Group) error {
	group, err := v.fleet.Group(ctx, saved.Kind, saved.Name)
	if err != nil {
		return err
	}
	result := Result{Kind: saved.Kind, Name: saved.Name}
	for _, accepted := range saved.Accepted {
		result.Accepted = append(result.Accepted, accepted.Machine)
	}
	var missing []Machine
	for _, before := range saved.Machines {
		// It may have left its set, and be none the worse.
		alone, err := v.fleet.Group(ctx, pair.Machine, before.Name)
		if err != nil {
			return err
		}
		now, err := describe(ctx, v.fleet, alone.Root)
		if err != nil {
			return err
		}
		if !fleet.Leaving(alone.Root) && fleet.Lost(alone.Root) {
			result.Harm = append(result.Harm, Harm{before.Name, InstanceLost, fmt.Sprintf("its instance %s is gone. %v", before.Instance, fleet.Failure(alone.Root))})
		} else if now.Instance == "" {
			missing = append(missing, before)
		} else if harm := compare(before, now); len(harm) > 0 {
			result.Harm = append(result.Harm, harm...)
		} else {
			result.Unchanged++
		}
	}
	known := lo.KeyBy(saved.Machines, func(m Machine) string { return m.Name })
	for _, member := range group.Members {
		if !lo.HasKey(known, member.Name) && !fleet.Leaving(member) {
			result.Added = append(result.Added, member.Name)
		}
	}
	v.explain(ctx, &result, saved, group, missing)
	v.Results = append(v.Results, result)
	return nil
}

// explain tells, of the Machines that are gone, those that scaling took from those that were lost. The history has the
// evidence. Without it, only a count that is still lower explains anything.
func (v *verifier) explain(ctx context.Context, result *Result, saved Group, group *fleet.Group, missing []Machine) {
	set := group.Root.On(fleet.InCharge(group.Root))
	harm := func(m Machine, code Code, how string) {
		result.Harm = append(result.Harm, Harm{m.Name, code, fmt.Sprintf("it had the instance %s, and %s", m.Instance, how)})
	}
	var unexplained []Machine
	for _, machine := range missing {
		if saved.Kind == pair.Machine || !pair.Present(set) {
			harm(machine, MachineLost, lo.Ternary(saved.Kind == pair.Machine, "is gone", "is gone, and so is its set"))
		} else if lost, planned := v.removalOf(ctx, result, machine.Name, saved.Saved); lost != nil {
			harm(machine, MachineLost, "was deleted at "+lost.At.UTC().Format(time.RFC3339)+", and not by scaling")
		} else if planned != nil {
			*planned = append(*planned, machine.Name)
		} else {
			unexplained = append(unexplained, machine)
		}
	}
	fewer := len(unexplained) > 0 && len(saved.Machines)-int(pair.Replicas(set)) >= len(result.ScaledAway)+len(unexplained)
	for _, machine := range unexplained {
		if fewer {
			result.ScaledAway = append(result.ScaledAway, machine.Name)
		} else {
			harm(machine, CannotTell, "is gone. Its set does not ask for that many fewer, and the history does not have its deletion")
		}
	}
}

// historyLag is how long migrate usually takes to record a deletion.
const historyLag = 3 * time.Second

// removalOf returns a Machine's loss, or the result's list of those that went for the same good cause, or neither.
func (v *verifier) removalOf(ctx context.Context, result *Result, machine string, since metav1.Time) (lost *history.Removal, planned *[]string) {
	is := func(r history.Removal) bool { return r.Machine == machine && !r.At.Before(&since) }
	for {
		if v.record != nil {
			switch i := slices.IndexFunc(v.record.Losses, is); {
			case i >= 0:
				return &v.record.Losses[i], nil
			case slices.ContainsFunc(v.record.ScaledAway, is):
				return nil, &result.ScaledAway
			case slices.ContainsFunc(v.record.Replaced, is):
				return nil, &result.Replaced
			case !v.awaitRecord(ctx):
				return nil, nil
			}
		}
		var err error
		if v.record, _, err = history.Fetch(ctx, v.fleet.Client, v.fleet.MAPINamespace); err != nil {
			v.record, v.patience, v.Notes = &history.Record{}, 0, append(v.Notes, fmt.Sprintf("The history cannot be read: %v.", err))
		}
	}
}

// awaitRecord reports whether the history is worth reading again.
func (v *verifier) awaitRecord(ctx context.Context) bool {
	const pause = 500 * time.Millisecond
	if leader, _ := v.fleet.Lease(ctx, mapi.Migrate.ObjectName()); v.patience <= 0 || leader.Holder == "" || leader.Expired {
		return false
	}
	v.patience -= pause
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
	return ctx.Err() == nil
}

// compare lets a Node gain labels other than roles, as it does under Cluster API.
func compare(before, now Machine) (harm []Harm) {
	add := func(code Code, format string, args ...any) {
		harm = append(harm, Harm{before.Name, code, fmt.Sprintf(format, args...)})
	}
	switch {
	case now.Instance != before.Instance:
		add(InstanceChanged, "it had the instance %s, and now has %s", before.Instance, now.Instance)
		return harm
	case before.Node == "":
		return nil
	case now.Node != before.Node:
		add(NodeLost, "it had the Node %s, and now has %s", before.Node, cmp.Or(now.Node, "none"))
		return harm
	case before.Ready && !now.Ready:
		add(NodeUnready, "its Node %s is no longer ready", now.Node)
	}
	for _, key := range slices.Sorted(maps.Keys(lo.Assign(before.Labels, now.Labels))) {
		was, had := before.Labels[key]
		switch is, has := now.Labels[key]; {
		case !has:
			add(LabelLost, "its Node %s has lost the label %s=%s", now.Node, key, was)
		case had && is != was:
			add(LabelChanged, "the label %s of its Node %s was %q, and is %q", key, now.Node, was, is)
		case !had && strings.HasPrefix(key, clusterv1.NodeRoleLabelPrefix+"/"):
			add(RoleGained, "its Node %s has gained the role %s", now.Node, key)
		}
	}
	lost, gained := lo.Difference(before.Taints, now.Taints)
	for _, taint := range lost {
		add(TaintLost, "its Node %s has lost the taint %s", now.Node, taint)
	}
	for _, taint := range gained {
		add(TaintGained, "its Node %s has gained the taint %s", now.Node, taint)
	}
	return harm
}
