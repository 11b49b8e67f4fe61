package sandbox

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

const (
	startTimeout = 2 * time.Minute
	pollInterval = 50 * time.Millisecond
)

// Process is a program of the sandbox. Changes to its fields apply from its next start.
type Process struct {
	Name, Path string
	Args, Env  []string
	// Config, if set, is written to the file that --kubeconfig names.
	Config *rest.Config
	// BeforeStart, if set, runs before each start.
	BeforeStart func(context.Context, *Process) error
	// ProbeAddress is where the current run answers probes.
	ProbeAddress string
	// MetricsAddress is where the current run of one of our controllers serves metrics.
	MetricsAddress string

	sandbox *Sandbox
	// probeFlags tell the program to listen on an address, and readyPath is what to ask there.
	probeFlags    func(address string) []string
	readyPath     string
	servesMetrics bool
	// standing is true of a process that Restore brings back.
	standing bool
	gate     *gate

	// life is held by whoever starts the process for its pod, or begins or ends an outage.
	life   sync.Mutex
	outage Outage
	hung   atomic.Bool

	mu      sync.Mutex
	current *run
}

// run is one life of a Process.
type run struct {
	process *os.Process
	flags   []string
	done    chan struct{}
	err     error
}

// Start starts the process with extra flags, which override Args, and waits until it is ready.
func (p *Process) Start(ctx context.Context, flags ...string) error {
	if err := p.Launch(ctx, flags...); err != nil || p.probeFlags == nil {
		return err
	}
	return p.awaitReady(ctx)
}

func (p *Process) awaitReady(ctx context.Context) error {
	err := wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, func(ctx context.Context) (bool, error) {
		if !p.Running() {
			return false, fmt.Errorf("it ended: %w", p.Wait(ctx))
		}
		return p.Ready(ctx), nil
	})
	if err != nil {
		return fmt.Errorf("%s did not become ready: %w\n%s", p.Name, err, tail(p.LogPath(), 10))
	}
	return nil
}

// Launch is Start without the wait.
func (p *Process) Launch(ctx context.Context, flags ...string) error {
	if p.Running() {
		return fmt.Errorf("%s is already running", p.Name)
	}
	if _, err := os.Stat(p.Path); err != nil {
		return fmt.Errorf("%s is missing, run make tools build: %w", p.Name, err)
	}
	if p.BeforeStart != nil {
		if err := p.BeforeStart(ctx, p); err != nil {
			return err
		}
	}
	cmd, err := p.command(flags)
	if err != nil {
		return err
	}
	log, err := openLog(p.LogPath())
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	r := &run{process: cmd.Process, flags: flags, done: make(chan struct{})}
	go func() {
		r.err = cmd.Wait()
		_ = os.Remove(p.sandbox.pidFile(p.Name))
		close(r.done)
	}()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current = r
	return nil
}

func (p *Process) command(flags []string) (*exec.Cmd, error) {
	args := slices.Clone(p.Args)
	if p.Config != nil {
		path := filepath.Join(p.sandbox.Dir, p.Name+".kubeconfig")
		if err := WriteKubeconfig(path, p.Config); err != nil {
			return nil, err
		}
		args = append(args, "--kubeconfig="+path)
	}
	if p.probeFlags != nil {
		port, err := FreePort()
		if err != nil {
			return nil, err
		}
		p.mu.Lock()
		p.ProbeAddress = net.JoinHostPort(loopback, port)
		p.mu.Unlock()
		args = append(args, p.probeFlags(p.ProbeAddress)...)
	}
	if p.servesMetrics {
		port, err := FreePort()
		if err != nil {
			return nil, err
		}
		p.MetricsAddress = net.JoinHostPort(loopback, port)
		args = append(args, "--metrics-bind-address="+p.MetricsAddress)
	}
	launcher, err := p.sandbox.launcher(p.Name, p.Path)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(launcher, append(args, flags...)...)
	// POD_NAME is the leader's identity. As it outlasts a restart, a killed leader's successor need not wait for the Lease.
	cmd.Env = slices.Concat(p.sandbox.Environ(), []string{"POD_NAME=" + p.Name}, p.Env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd, nil
}

// Ready reports whether the readiness probe passes.
func (p *Process) Ready(ctx context.Context) bool {
	p.mu.Lock()
	url := "http://" + p.ProbeAddress + p.readyPath
	p.mu.Unlock()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// Running reports whether the process exists, frozen or not.
func (p *Process) Running() bool {
	r := p.latest()
	if r == nil {
		return false
	}
	select {
	case <-r.done:
		return false
	default:
		return true
	}
}

// PID returns the id of the latest run, or 0.
func (p *Process) PID() int {
	if r := p.latest(); r != nil {
		return r.process.Pid
	}
	return 0
}

// Wait waits for the process to end, and returns nil if it exited with 0.
func (p *Process) Wait(ctx context.Context) error {
	r := p.latest()
	if r == nil {
		return nil
	}
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return fmt.Errorf("%s is still running: %w", p.Name, ctx.Err())
	}
}

// Stop asks the process to shut down, and returns nil if it then exits with 0.
func (p *Process) Stop(ctx context.Context) error {
	p.signal(syscall.SIGTERM)
	p.Thaw()
	return p.Wait(ctx)
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	p.signal(syscall.SIGKILL)
	_ = p.Wait(context.Background()) // It reports the kill.
}

// Restart kills the process, if it runs, and starts it with extra flags.
func (p *Process) Restart(ctx context.Context, flags ...string) error {
	p.Kill()
	return p.Start(ctx, flags...)
}

// Freeze stops the process where it is until Thaw. The CAPI and CAPA managers are only cut off from the API server:
// they acknowledge nothing, but their webhooks answer, so that their objects can still be written.
func (p *Process) Freeze() {
	if p.gate != nil {
		p.gate.shut()
		return
	}
	p.signal(syscall.SIGSTOP)
}

// Thaw undoes Freeze.
func (p *Process) Thaw() {
	if p.gate != nil {
		p.gate.open()
	}
	p.signal(syscall.SIGCONT)
}

// Replica returns a copy of the process, not yet started, with a log of its own.
func (p *Process) Replica() *Process {
	return p.sandbox.add(&Process{
		Name: fmt.Sprintf("%s-%d", p.Name, len(p.sandbox.Processes())), Path: p.Path,
		Args: slices.Clone(p.Args), Env: slices.Clone(p.Env), Config: p.Config,
		probeFlags: p.probeFlags, readyPath: p.readyPath, servesMetrics: p.servesMetrics,
	})
}

func (p *Process) restore(ctx context.Context) error {
	p.life.Lock()
	defer p.life.Unlock()
	p.Thaw()
	if err := p.mend(ctx); err != nil {
		return err
	}
	switch {
	case !p.standing:
		p.Kill()
	case !p.Running() || len(p.latest().flags) > 0:
		return p.Restart(ctx)
	case p.gate != nil:
		return p.awaitReady(ctx) // Its pod may just have been replaced.
	}
	return nil
}

func (p *Process) signal(signal syscall.Signal) {
	if r := p.latest(); r != nil {
		_ = r.process.Signal(signal) // It fails only if the process has ended.
	}
}

func (p *Process) latest() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

// Processes returns every Process, running or not.
func (s *Sandbox) Processes() []*Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.processes)
}

func (s *Sandbox) add(p *Process) *Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.sandbox = s
	s.processes = append(s.processes, p)
	return p
}

// startStanding starts processes side by side, as ones that Restore brings back.
func startStanding(ctx context.Context, processes ...*Process) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, p := range processes {
		p.standing = true
		group.Go(func() error { return p.Start(ctx) })
	}
	return group.Wait()
}
