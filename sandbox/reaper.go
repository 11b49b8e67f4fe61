package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// reaperScript waits for its standard input to close, which the kernel sees to however this process ends.
const reaperScript = `read -r _; for file in "$0"/*.pid; do [ -f "$file" ] && kill -KILL "$(cat "$file")"; done; rm -rf "$0" || { sleep 1; rm -rf "$0"; }`

// startReaper starts the shell that kills every process with a file in runDir once we are gone.
func (s *Sandbox) startReaper() error {
	cmd := exec.Command("sh", "-c", reaperScript, s.runDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Out of Ctrl-C's reach.
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.onStop(func() {
		_ = lifeline.Close()
		_ = cmd.Wait()
	})
	return nil
}

func (s *Sandbox) pidFile(name string) string { return filepath.Join(s.runDir(), name+".pid") }

// launcher writes a script that makes itself known to the reaper and then becomes the program.
func (s *Sandbox) launcher(name, program string, env ...string) (string, error) {
	script := fmt.Sprintf("#!/bin/sh\necho $$ >%s && exec env", shellQuote(s.pidFile(name)))
	for _, word := range append(env, program) {
		script += " " + shellQuote(word)
	}
	path := filepath.Join(s.runDir(), name+".sh")
	syscall.ForkLock.RLock() // A child forked now would hold the file open for writing, and it could not be run.
	defer syscall.ForkLock.RUnlock()
	return path, os.WriteFile(path, []byte(script+` "$@"`+"\n"), 0o700)
}

// PIDs returns the id of each running program by its name, the API server and etcd included.
func (s *Sandbox) PIDs() map[string]int {
	pids := map[string]int{}
	files, _ := os.ReadDir(s.runDir()) // No directory, no process.
	for _, file := range files {
		if name, isPID := strings.CutSuffix(file.Name(), ".pid"); isPID {
			content, _ := os.ReadFile(s.pidFile(name))
			if pid, err := strconv.Atoi(strings.TrimSpace(string(content))); err == nil {
				pids[name] = pid
			}
		}
	}
	return pids
}

// killLaunched kills a program that envtest started through its launcher.
func (s *Sandbox) killLaunched(name string) {
	if pid, running := s.PIDs()[name]; running {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	_ = os.Remove(s.pidFile(name))
}

// claimDir empties Options.Dir, unless another sandbox is using it or it holds something else.
func (s *Sandbox) claimDir() error {
	dir, err := filepath.Abs(s.options.Dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	const lockName = "sandbox.lock"
	if _, err := os.Stat(filepath.Join(dir, lockName)); err != nil && len(entries) > 0 {
		return fmt.Errorf("%s holds files that no sandbox wrote: name an empty directory", dir)
	}
	lock, err := os.Create(filepath.Join(dir, lockName))
	if err != nil {
		return err
	}
	s.onStop(func() { _ = lock.Close() })
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another sandbox is running in %s: stop it, or name another directory", dir)
	}
	s.Dir = dir
	for _, entry := range entries {
		if entry.Name() != lockName {
			if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
