package sandbox

import (
	"io"
	"net"
	"net/url"
	"sync"

	"k8s.io/client-go/rest"
)

// gate relays TCP to the API server, and holds back every byte while it is shut.
type gate struct {
	mu     sync.Mutex
	opened *sync.Cond
	isShut bool
}

// gated returns a gate, and the named user's configuration, which leads through it.
func (s *Sandbox) gated(user string) (*gate, *rest.Config, error) {
	config, err := s.superuser(user)
	if err != nil {
		return nil, nil, err
	}
	server, err := url.Parse(s.Config.Host)
	if err != nil {
		return nil, nil, err
	}
	listener, err := listen()
	if err != nil {
		return nil, nil, err
	}
	g := &gate{}
	g.opened = sync.NewCond(&g.mu)
	s.onStop(func() {
		_ = listener.Close()
		g.open()
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go g.relay(conn, server.Host)
		}
	}()
	config.Host, config.ServerName = "https://"+listener.Addr().String(), server.Hostname()
	return g, config, nil
}

func (g *gate) relay(caller net.Conn, address string) {
	defer caller.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(gatedWriter{g, server}, caller)
	}()
	_, _ = io.Copy(gatedWriter{g, caller}, server)
}

func (g *gate) shut() { g.set(true) }
func (g *gate) open() { g.set(false) }

func (g *gate) set(shut bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.isShut = shut
	g.opened.Broadcast()
}

type gatedWriter struct {
	gate *gate
	to   io.Writer
}

func (w gatedWriter) Write(data []byte) (int, error) {
	w.gate.mu.Lock()
	for w.gate.isShut {
		w.gate.opened.Wait()
	}
	w.gate.mu.Unlock()
	return w.to.Write(data)
}
