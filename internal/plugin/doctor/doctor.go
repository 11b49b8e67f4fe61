// Package doctor says whether a cluster can be taken over, and whether all that a handover needs is at work. It only reads.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/api/policies"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/fence"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/takeover"
)

const (
	subjectCluster  = "cluster"
	subjectTakeover = "takeover"

	finishOrUndo = "finish with oc handover install, or give the cluster back with oc handover uninstall"
)

// Examine needs a fleet that follows the cluster.
func Examine(ctx context.Context, f *fleet.Fleet) (*Report, error) {
	release, err := f.Release(ctx)
	if err != nil {
		return nil, err
	}
	s, err := takeover.Look(ctx, f.Connection)
	if err != nil {
		return nil, err
	}
	r := &Report{Release: release}
	unfit := s.Unfit(f, release)
	r.addCluster(s, unfit)
	if !release.Gated || release.Basis != fleet.BySchemas {
		return r, nil
	}
	oursAreDue, err := r.addTakeover(s)
	if err != nil {
		return nil, err
	}
	if err := r.addControllers(ctx, f, s, oursAreDue); err != nil {
		return nil, err
	}
	if s.Installed() {
		if err := r.addPolicies(ctx, f); err != nil {
			return nil, err
		}
	}
	if exempt, err := fence.Exempted(ctx, f); err != nil {
		return nil, err
	} else if exempt {
		r.add("force", Problem, "one is unfinished, and Cluster API's webhooks still let our controllers' pauses through",
			"run oc handover migrate --to MachineAPI --force again, for the same sets or any that Machine API runs")
	}
	return r, r.addDrains(ctx, f, oursAreDue)
}

func (r *Report) addPolicies(ctx context.Context, f *fleet.Fleet) error {
	served, err := policies.Served(f.Client.RESTMapper())
	if err != nil {
		return err
	}
	missing, err := policies.Missing(ctx, f.Client, served)
	if len(missing) > 0 {
		r.add("policies", Problem, "no handover begins without these admission policies, and an accident can cost instances",
			"install them with oc handover install --image REF")
		r.Checks[len(r.Checks)-1].Details = missing
	} else {
		r.add("policies", OK, "those that guard the instances are installed", "")
	}
	return err
}

func (r *Report) addCluster(s *takeover.Survey, unfit *takeover.Obstacle) {
	switch {
	case unfit == nil && s.Version != nil:
		r.add(subjectCluster, OK, fmt.Sprintf("OpenShift %s has the feature gate and Cluster API", s.Version.Status.Desired.Version), "")
	case unfit == nil:
		r.add(subjectCluster, OK, "it has the feature gate and Cluster API", "")
	case unfit != takeover.GateIsOff:
		r.add(subjectCluster, Problem, "it cannot be taken over: "+unfit.Cause, unfit.WayOut)
	case r.Release.Basis == fleet.Assumed:
		r.add(subjectCluster, Problem, unfit.Cause+", and the cluster's version cannot be read", "do not turn the gate on before oc get clusterversion shows a release that the controllers run on")
	case s.MissingStock(false) != nil:
		r.add(subjectCluster, Problem, "it cannot be taken over: "+s.MissingStock(false).Cause, s.MissingStock(false).WayOut)
	default:
		r.add(subjectCluster, ToDo, fmt.Sprintf("%s can be taken over, going by its version, but %s", r.Release.Name(), unfit.Cause),
			"see what oc handover check says, then "+unfit.WayOut)
	}
}

// addTakeover reports whether our controllers should be at work by now.
func (r *Report) addTakeover(s *takeover.Survey) (oursAreDue bool, err error) {
	if !s.HasStock() && s.Installed() {
		r.add(subjectTakeover, OK, "none is needed: the cluster has none of OpenShift's own machine controllers", "")
		return true, nil
	}
	if missing := s.MissingStock(true); missing != nil {
		r.add(subjectTakeover, Problem, missing.Cause, missing.WayOut)
		return false, nil
	}
	p, err := s.Progress()
	if err != nil {
		return false, err
	}
	howFar := fmt.Sprintf("%d of %d changes to OpenShift's objects are made", len(p.Done), len(p.Done)+len(p.Pending))
	switch upgrading := s.Upgrading(); {
	case !p.Begun && upgrading != nil:
		r.add(subjectTakeover, Problem, "it cannot begin: "+upgrading.Cause, upgrading.WayOut)
	case !p.Begun && s.Installed():
		r.add(subjectTakeover, ToDo, "the cluster can be taken over. Our Deployments are applied, and wait for that", "oc handover install")
	case !p.Begun:
		r.add(subjectTakeover, ToDo, "the cluster can be taken over. OpenShift's own controllers are in charge", "oc handover install --image REF")
	case !s.Installed():
		r.add(subjectTakeover, Problem, howFar+", but our Deployments are missing", "finish giving back with oc handover uninstall, or run oc handover install --image REF", p.Done...)
	case len(p.PutBack) > 0:
		r.add(subjectTakeover, Problem, "OpenShift, or someone else, has put back what these changes had stopped", "make them again with oc handover install", p.PutBack...)
	case len(p.Pending)+len(p.Held) > 0:
		r.add(subjectTakeover, Problem, "it is not finished: "+howFar+", and these steps are left", finishOrUndo, slices.Concat(p.Pending, p.Held)...)
	default:
		r.add(subjectTakeover, OK, "it is complete: "+howFar+". The cluster cannot be upgraded until it is given back", "")
	}
	return p.Begun && s.Installed() && len(p.Pending) == len(p.PutBack) && len(p.Held) == 0, nil
}

func (r *Report) addControllers(ctx context.Context, f *fleet.Fleet, s *takeover.Survey, oursAreDue bool) error {
	all := lo.Map(f.BothManagers(), func(m fleet.Manager, _ int) controller {
		return controller{name: string(m.Name), deployment: s.Deployment(f.CAPINamespace, m.Deployment)}
	})
	if oursAreDue {
		leaders, err := f.Controllers(ctx)
		if err != nil {
			return err
		}
		for i, leader := range leaders {
			all = slices.Insert(all, i, controller{name: leader.Name, deployment: s.Own(leader.Name), down: leader.Problem})
		}
	}
	var running []string
	for i := range all {
		if all[i].down = cmp.Or(all[i].whyNoPod(s), all[i].down); all[i].down == "" {
			running = append(running, all[i].name)
		}
	}
	if !slices.Contains(running, capi) || !slices.Contains(running, string(f.Facts.ProviderManager())) {
		running = lo.Without(running, fleet.Sync, fleet.Migrate) // None of their writes passes a webhook that is down.
	}
	unfit, err := examine(ctx, f)
	if err != nil {
		return err
	}
	idle, err := neglected(ctx, f, running)
	for _, c := range all {
		switch {
		case c.down != "":
			r.add(c.name, Problem, c.down, c.wayOut())
		case unfit != nil && string(unfit.Who) == c.name:
			r.add(c.name, Problem, unfit.Message, "no set moves to Cluster API until that is mended. Those that have can return with oc handover migrate --to MachineAPI")
		case len(idle[c.name]) > 0:
			r.add(c.name, Problem, fmt.Sprintf("it runs, but in %s it has not acted on %s", patience, assess.Abridge(idle[c.name])), c.wayOut())
		default:
			r.add(c.name, OK, "it runs, and nothing waits for it", "")
		}
	}
	return err
}
