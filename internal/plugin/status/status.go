// Package status tells where each set stands between the two APIs, and what it waits for.
package status

import (
	"cmp"
	"context"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/handover"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

// Status is the fleet at one moment.
type Status struct {
	Rows        []Row              `json:"results"`
	Controllers []fleet.Controller `json:"controllers"`
	// Managers are those of Cluster API, if the user may see them.
	Managers []fleet.Controller `json:"managers,omitempty"`
	// UnderStock is set while OpenShift's own controllers are in charge. Ours are not listed then.
	UnderStock bool     `json:"underStock,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
	Notes      []string `json:"notes,omitempty"`
	Summary    Summary  `json:"summary"`
}

// Summary counts the rows but for the control plane.
type Summary struct {
	// Sets and Machines are counted under the side that is in charge.
	Sets     map[pair.Side]int `json:"sets"`
	Machines map[pair.Side]int `json:"machines"`
	Readiness
	Waiting int `json:"waiting"`
}

// Readiness is how many Machines have a ready Node, and how many should.
type Readiness struct {
	Ready   int `json:"ready"`
	Desired int `json:"desired"`
}

func (s *Summary) add(row Row) {
	if row.Kind == pair.MachineSet {
		s.Sets[row.Authority]++
	}
	for side, n := range row.Machines {
		s.Machines[side] += n
	}
	s.Ready, s.Desired = s.Ready+row.Ready, s.Desired+row.Desired
	if row.WaitingFor != "" {
		s.Waiting++
	}
}

// State is where one set or Machine stands.
type State struct {
	Name string `json:"name"`
	// Authority is the side in charge; during a handover, the source.
	Authority pair.Side `json:"authority"`
	// Requested is set while it differs from Authority.
	Requested pair.Side `json:"requested,omitempty"`
	Migrating bool      `json:"migrating,omitempty"`
	// Synchronized is the status of that condition, or NoMirror.
	Synchronized string `json:"synchronized"`
	// Handover is the reason of that condition, while a request stands.
	Handover     string      `json:"handover,omitempty"`
	WaitingFor   string      `json:"waitingFor,omitempty"`
	WaitingSince metav1.Time `json:"waitingSince,omitzero"`
	// AtFault is the controller that owes the answer, if it is one.
	AtFault string `json:"atFault,omitempty"`
	// Failure is what the side in charge cannot do for a Machine, or for one of a set's.
	Failure string `json:"failure,omitempty"`
}

// NoMirror is the sync state of an object that one API alone has, and that sync has not reported on.
const NoMirror = "NoMirror"

// Row is a set, or a Machine without one.
type Row struct {
	Kind pair.Kind `json:"kind"`
	State
	Readiness
	// Machines counts the members that each side is in charge of.
	Machines map[pair.Side]int `json:"machines"`
	// Outdated counts those that differ from the set's template.
	Outdated     int    `json:"outdated,omitempty"`
	LeaseHolder  string `json:"leaseHolder,omitempty"`
	LeaseExpired bool   `json:"leaseExpired,omitempty"`
	Step         string `json:"step,omitempty"`
	// Members are listed only for a set that was asked for by name.
	Members []Member `json:"members,omitempty"`
}

// Member is a Machine of a set.
type Member struct {
	State
	Phase    string `json:"phase,omitempty"`
	Instance string `json:"instance,omitempty"`
	// Differs names the fields in which it is not what the template would make.
	Differs []string `json:"differs,omitempty"`
}

// Collect reads the status. If it cannot read the Leases it says so and reports the rest.
func Collect(ctx context.Context, f *fleet.Fleet, scope fleet.Scope) (*Status, error) {
	groups, err := f.Select(ctx, scope)
	if err != nil {
		return nil, err
	}
	s := &Status{Rows: []Row{}, Summary: Summary{Sets: noneOnEither(), Machines: noneOnEither()}}
	var leaseErr error
	if err := f.Trouble(); err != nil {
		s.Warnings = append(s.Warnings, "lost touch with the cluster, so this may be out of date: "+err.Error())
	} else if leaseErr = s.addControllers(ctx, f); leaseErr != nil {
		s.Warnings = append(s.Warnings, leaseErr.Error())
	}
	if err := f.Facts.MissingCluster(); err != nil {
		s.Warnings = append(s.Warnings, err.Error())
	}
	if unfit := handover.CheckProbe(f.Facts); unfit != nil {
		s.Warnings = append(s.Warnings, unfit.Message)
	}
	s.Notes = gitNotes(groups)
	for _, name := range f.NeverMirrored(ctx, groups) {
		s.Warnings = append(s.Warnings, fleet.NoMirrorAdvice(name))
	}
	for _, group := range groups {
		if roll := history.RollOf(fleet.Object(group.Root)); roll != nil {
			s.Warnings = append(s.Warnings, "a roll of "+group.Name()+" has not ended. Unless it is running, resume it with oc handover roll "+
				group.Name()+lo.Ternary(roll.Every, " --every", ""))
		}
		row := rowOf(group, len(scope.Names) > 0)
		if leaseErr == nil {
			held, err := f.Lease(ctx, group.LeaseName())
			if err != nil {
				return nil, err
			}
			row.addLease(held)
		}
		row.Readiness, row.AtFault = readinessOf(ctx, f, group.Root), lo.Ternary(row.LeaseExpired, fleet.Migrate, row.AtFault)
		for _, state := range row.states() {
			s.excuse(state)
		}
		if s.UnderStock {
			row.blameNobody()
		}
		if s.Rows = append(s.Rows, row); !group.Root.IsControlPlane() {
			s.Summary.add(row)
		}
	}
	return s, nil
}

func (s *Status) addControllers(ctx context.Context, f *fleet.Fleet) (err error) {
	if s.UnderStock, err = f.UnderStock(ctx); s.UnderStock {
		s.Controllers, s.Warnings = []fleet.Controller{}, append(s.Warnings, fleet.StockNote)
	} else if err == nil {
		s.Controllers, err = f.Controllers(ctx)
	}
	if err == nil {
		s.Managers, err = f.Managers(ctx)
	}
	return err
}

func noneOnEither() map[pair.Side]int { return map[pair.Side]int{pair.MAPI: 0, pair.CAPI: 0} }

// readinessOf goes by a Machine's phase if the user may not list Nodes.
func readinessOf(ctx context.Context, f *fleet.Fleet, p *pair.Pair) Readiness {
	switch set := p.On(fleet.InCharge(p)).(type) {
	case *mapiv1.MachineSet:
		return Readiness{int(set.Status.ReadyReplicas), int(pair.Replicas(set))}
	case *clusterv1.MachineSet:
		return Readiness{int(ptr.Deref(set.Status.ReadyReplicas, 0)), int(pair.Replicas(set))}
	}
	if node, err := f.Node(ctx, p.NodeName()); fleet.IsReady(node) || err != nil && phaseOf(p) == mapiv1.PhaseRunning {
		return Readiness{1, 1}
	}
	return Readiness{0, 1}
}

func rowOf(group *fleet.Group, withMembers bool) Row {
	row := Row{Kind: group.Root.Kind, State: stateOf(group.Root), Machines: noneOnEither()}
	for _, machine := range group.Machines() {
		row.Machines[fleet.InCharge(machine)]++
	}
	outdated := group.Outdated()
	row.Outdated = len(outdated)
	for _, p := range group.Members {
		member := Member{State: stateOf(p), Phase: phaseOf(p), Instance: fleet.InstanceID(p), Differs: outdated[p.Name]}
		if row.WaitingFor == "" && member.WaitingFor != "" {
			row.Handover, row.WaitingFor = cmp.Or(row.Handover, member.Handover), "member "+p.Name+": "+member.WaitingFor
			row.WaitingSince, row.AtFault = member.WaitingSince, member.AtFault
		}
		if row.Failure == "" && member.Failure != "" {
			row.Failure = "member " + p.Name + ": " + member.Failure
		}
		if member.Synchronized == string(corev1.ConditionFalse) {
			row.Synchronized = member.Synchronized
		}
		if withMembers {
			row.Members = append(row.Members, member)
		}
	}
	if row.Handover == mapi.ReasonWaiting || row.Handover == mapi.ReasonRefused {
		row.Step = handover.StepCheck
	}
	return row
}

func stateOf(p *pair.Pair) State {
	state := State{Name: p.Name, Authority: fleet.InCharge(p), Synchronized: NoMirror}
	if condition := fleet.Synchronized(p); condition != nil {
		if state.Synchronized = string(condition.Status); condition.Status != corev1.ConditionTrue {
			state.WaitingFor, state.WaitingSince = condition.Message, condition.LastTransitionTime
			state.AtFault = lo.Ternary(condition.Reason == mapi.ReasonAuthorityChanged, fleet.Sync, "")
		}
	} else if p.MAPI != nil && p.CAPI != nil {
		state.Synchronized = string(corev1.ConditionUnknown)
	}
	if fleet.HasRequest(p) {
		state.Migrating = p.State().Authority == mapi.Migrating
		if requested := p.State().Requested; requested != state.Authority {
			state.Requested = requested
		}
		state.Handover, state.WaitingFor = fleet.Answer(p)
		state.WaitingSince, state.AtFault = waitingSince(p), string(atFault(p))
	} else if idle := fleet.Idle(p); idle != "" && p.MAPI != nil && !p.UnderWay() && mapi.HandoverIs(p.MAPI, mapi.ReasonCompleted) {
		state.WaitingFor, state.AtFault = string(idle)+" has yet to take charge", string(idle)
		state.WaitingSince = mapi.Condition(p.MAPI, mapi.HandoverCondition).LastTransitionTime
	}
	if err := fleet.Failure(p); err != nil {
		state.Failure = err.Error()
	}
	return state
}

func phaseOf(p *pair.Pair) string {
	switch machine := p.On(fleet.InCharge(p)).(type) {
	case *mapiv1.Machine:
		return ptr.Deref(machine.Status.Phase, "")
	case *clusterv1.Machine:
		return lo.Ternary(fleet.Lost(p) && pair.Present(machine), mapiv1.PhaseFailed, machine.Status.Phase) // Cluster API has no such phase.
	}
	return ""
}

func (r *Row) addLease(held fleet.Lease) {
	if held.Holder == "" {
		return
	}
	r.LeaseHolder, r.LeaseExpired = held.Holder, held.Expired
	r.Step = cmp.Or(held.Labels[lease.StepLabel], r.Step)
	r.WaitingFor = cmp.Or(held.Annotations[lease.WaitingForAnnotation], r.WaitingFor)
	if r.WaitingFor != "" && r.WaitingSince.IsZero() && held.Spec.AcquireTime != nil {
		r.WaitingSince = metav1.NewTime(held.Spec.AcquireTime.Time)
	}
}
