package sandbox

import (
	"cmp"
	"context"
	"path/filepath"
)

// Controllers returns our three.
func (s *Sandbox) Controllers() []*Process { return []*Process{s.Sync, s.Migrate, s.MAPIMachine} }

func (s *Sandbox) startControllers(ctx context.Context) error {
	s.Sync, s.Migrate, s.MAPIMachine = s.controller("sync"), s.controller("migrate"), s.controller("mapi-machine")
	if err := s.deploy(ctx); err != nil {
		return err
	}
	if prepare := s.options.Prepare; prepare != nil {
		for _, p := range s.Controllers() {
			if err := prepare(s, p); err != nil {
				return err
			}
		}
	}
	switch o := s.options; {
	case o.APIServerOnly || o.WithoutControllers || o.WithoutFeatureGate || o.Stock:
		return nil
	case o.WithoutCAPI:
		s.progress("Starting mapi-machine")
		return startStanding(ctx, s.MAPIMachine)
	}
	s.progress("Starting sync, migrate and mapi-machine")
	return startStanding(ctx, s.Controllers()...)
}

func (s *Sandbox) controller(name string) *Process {
	return s.add(&Process{
		Name: name, Path: s.controllerPath(name), Config: s.Config,
		probeFlags: func(address string) []string { return []string{"--health-probe-bind-address=" + address} },
		readyPath:  "/readyz",
	})
}

func (s *Sandbox) controllerPath(name string) string {
	return filepath.Join(cmp.Or(s.options.Controllers, s.Binary("")), name)
}
