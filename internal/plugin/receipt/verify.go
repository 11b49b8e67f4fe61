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
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Code is a kind of harm.
type Code string

// The kinds of harm.
const (
	InstanceChanged Code = "InstanceChanged"
	MachineLost     Code = "MachineLost"
	NodeLost        Code = "NodeLost"
	NodeUnready     Code = "NodeUnready"
	LabelLost       Code = "LabelLost"
	LabelChanged    Code = "LabelChanged"
	RoleGained      Code = "RoleGained"
	TaintLost       Code = "TaintLost"
	TaintGained     Code = "TaintGained"
)

// Harm is a difference that scaling does not explain.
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
	Added      []string  `json:"added,omitempty"`
	Harm       []Harm    `json:"harm,omitempty"`
}

// Harm returns that of all groups.
func (v *Verification) Harm() []Harm {
	return lo.FlatMap(v.Results, func(r Result, _ int) []Harm { return r.Harm })
}

// Verify compares the cluster with the receipt.
func (r *Receipt) Verify(ctx context.Context, f *fleet.Fleet) (*Verification, error) {
	v := &verifier{Verification: Verification{Results: []Result{}}, fleet: f}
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
}

func (v *verifier) add(ctx context.Context, saved Group) error {
	group, err := v.fleet.Group(ctx, saved.Kind, saved.Name)
	if err != nil {
		return err
	}
	result := Result{Kind: saved.Kind, Name: saved.Name}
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
		if now.Instance == "" {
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

// explain tells, of the Machines that are gone, those that scaling took from those that were lost.
func (v *verifier) explain(ctx context.Context, result *Result, saved Group, group *fleet.Group, missing []Machine) {
	allowance, why := 0, "is gone, and so is its set"
	if set := group.Root.On(fleet.InCharge(group.Root)); saved.Kind == pair.Machine {
		why = "is gone"
	} else if pair.Present(set) {
		allowance, why = len(saved.Machines)-int(pair.Replicas(set)), "is gone, although its set did not ask for that many fewer"
		// Two changes are enough to scale down and up again.
		if group.Root.CAPI != nil && saved.Generation > 0 && group.Root.CAPI.GetGeneration() >= saved.Generation+2 {
			allowance = len(missing)
		}
	}
	for _, machine := range missing {
		how := why
		if loss, found := v.lossOf(ctx, machine.Name, saved.Saved); found {
			how = "was deleted at " + loss.At.UTC().Format(time.RFC3339) + ", and not by scaling"
		} else if len(result.ScaledAway) < allowance {
			result.ScaledAway = append(result.ScaledAway, machine.Name)
			continue
		}
		result.Harm = append(result.Harm, Harm{machine.Name, MachineLost, fmt.Sprintf("it had the instance %s, and %s", machine.Instance, how)})
	}
}

func (v *verifier) lossOf(ctx context.Context, machine string, since metav1.Time) (history.Loss, bool) {
	if v.record == nil {
		const doubt = "a Machine that was replaced in a set that has also been scaled may count as scaled away"
		var err error
		if v.record, _, err = history.Fetch(ctx, v.fleet.Client, v.fleet.MAPINamespace); err != nil {
			v.record, v.Notes = &history.Record{}, append(v.Notes, fmt.Sprintf("Without the history, %s: %v.", doubt, err))
		} else if losses := v.record.Losses; len(losses) == history.MaxEntries && since.Before(&losses[0].At) {
			v.Notes = append(v.Notes, fmt.Sprintf("The history no longer reaches back to the receipt, so %s.", doubt))
		}
	}
	loss, _, found := lo.FindLastIndexOf(v.record.Losses, func(l history.Loss) bool { return l.Machine == machine && !l.At.Before(&since) })
	return loss, found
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
