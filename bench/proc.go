package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/machine-handover/machine-handover/sandbox"
)

var ourProcesses = []string{"sync", "migrate", "mapi-machine"}

// cpuTimes is user and system time, by process.
type cpuTimes map[string]time.Duration

func (b *bench) cpu() cpuTimes {
	const tick = 10 * time.Millisecond
	times, pids := cpuTimes{}, b.PIDs()
	pids["bench"] = os.Getpid() // It is also the admin, the kubelets and the proxies.
	for name, pid := range pids {
		// The fields after the command's name start with the third; utime and stime are the 14th and 15th.
		if fields := procFields(pid, "stat", ") "); len(fields) > 12 {
			times[name] = time.Duration(number(fields[11])+number(fields[12])) * tick
		}
	}
	return times
}

func (c cpuTimes) since(before cpuTimes) cpuTimes {
	used := cpuTimes{}
	for name, total := range c {
		used[name] = total - before[name]
	}
	return used
}

func (c cpuTimes) split() (ours, others time.Duration) {
	for name, used := range c {
		if slices.Contains(ourProcesses, name) {
			ours += used
		} else {
			others += used
		}
	}
	return ours, others
}

func (c cpuTimes) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprintf("%s %.1fs", name, c[name].Seconds()))
	}
	return strings.Join(parts, ", ")
}

// idleOver returns a function to call once a window. It reports whether the whole sandbox has used less than a fifth of
// a core since the last call.
func (b *bench) idleOver(window time.Duration) func() bool {
	last := b.cpu()
	return func() bool {
		now := b.cpu()
		ours, others := now.since(last).split()
		last = now
		return ours+others < window/5
	}
}

func (b *bench) awaitIdle(ctx context.Context) error {
	const window = 250 * time.Millisecond
	idle := b.idleOver(window)
	err := wait.PollUntilContextTimeout(ctx, window, patience, false, func(context.Context) (bool, error) { return idle(), nil })
	if err != nil {
		return fmt.Errorf("waiting for the sandbox to be idle: %w", err)
	}
	return nil
}

// peak is a process's memory, in MiB.
type peak struct {
	name string
	// resident is the high-water mark. program is how much of it is, at the end, pages of the program's own file.
	resident, program float64
}

func peakOf(p *sandbox.Process) peak {
	mib := func(key string) float64 {
		return float64(number(lo.FirstOrEmpty(procFields(p.PID(), "status", key)))) / 1024
	}
	return peak{p.Name, mib("VmHWM:"), mib("RssFile:")}
}

// procFields is empty for a process that has ended.
func procFields(pid int, file, after string) []string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, _ := strings.Cut(string(data), after)
	return strings.Fields(rest)
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
