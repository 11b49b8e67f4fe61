package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func say(text string) { fmt.Printf("\n# %s\n", text) }

// oc returns a command that finds the plugin in bin/.
func (d *demo) oc(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, d.sb.Tool("oc"), args...)
	cmd.Env = append(d.sb.Environ(), "PATH="+d.sb.Binary(""))
	return cmd
}

// announce prints a command as if it had been typed, and returns it.
func (d *demo) announce(ctx context.Context, args ...string) *exec.Cmd {
	fmt.Println("$ oc", strings.Join(args, " "))
	return d.oc(ctx, args...)
}

func (d *demo) show(ctx context.Context, args ...string) error {
	cmd := d.announce(ctx, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

// await repeats a command, silently, until its output is good.
func (d *demo) await(ctx context.Context, what string, good func(output string) bool, args ...string) error {
	err := wait.PollUntilContextTimeout(ctx, 300*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		output, err := d.oc(ctx, args...).Output()
		return good(string(output)), err
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// awaitReady waits until the set has that many Machines, running and mirrored, and returns their names and providerIDs.
func (d *demo) awaitReady(ctx context.Context, count int) (machines []string, err error) {
	const columns = `{.metadata.name}  {.spec.providerID}|{.status.phase} {.status.conditions[?(@.type=="Synchronized")].status}`
	if err := d.await(ctx, "the set", func(ready string) bool { return ready == strconv.Itoa(count) },
		"get", mapiSet, "-o", "jsonpath={.status.readyReplicas}"); err != nil {
		return nil, err
	}
	err = d.await(ctx, "the Machines", func(output string) bool {
		machines = nil
		for line := range strings.Lines(output) {
			if machine, ready := strings.CutSuffix(line, "|Running True\n"); ready {
				machines = append(machines, machine)
			}
		}
		return len(machines) == count
	}, "get", mapiMachines, "-o", `jsonpath={range .items[*]}`+columns+`{"\n"}{end}`)
	return machines, err
}
