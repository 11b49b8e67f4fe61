package main

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/machine-handover/machine-handover/sandbox"
)

const profileSeconds = "20"

func (b *bench) addProfiler(p *sandbox.Process) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	b.profilers = lo.Assign(b.profilers, map[string]string{p.Name: listener.Addr().String()})
	p.Args = append(p.Args, "--pprof-bind-address="+listener.Addr().String())
	return listener.Close()
}

// profiled saves the profiles of the work's first seconds as NAME.pprof.
func (b *bench) profiled(work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		var all errgroup.Group
		for name, address := range b.profilers {
			all.Go(func() error {
				reply, err := http.Get("http://" + address + "/debug/pprof/profile?seconds=" + profileSeconds)
				if err != nil {
					return err
				}
				defer reply.Body.Close()
				profile, err := io.ReadAll(reply.Body)
				return cmp.Or(err, os.WriteFile(filepath.Join(b.Dir, name+".pprof"), profile, 0o644))
			})
		}
		return cmp.Or(work(ctx), all.Wait())
	}
}
