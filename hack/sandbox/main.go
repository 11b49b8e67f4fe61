// Command sandbox runs the sandbox, with one worker set, until it is interrupted.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/sandbox"
)

const workerSet = sandbox.ClusterName + "-worker-" + sandbox.Zone

func main() {
	dir := flag.String("dir", ".sandbox/cluster", "Directory for the kubeconfig and the logs.")
	flag.Parse()
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx, *dir); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string) error {
	sb, err := sandbox.Start(ctx, sandbox.Options{Dir: dir, Progress: os.Stdout})
	if err != nil {
		return err
	}
	defer sb.Stop()
	if err := sb.Client.Create(ctx, sb.WorkerSet(workerSet, 2)); err != nil {
		return err
	}
	envFile := filepath.Join(sb.Dir, "env")
	if err := os.WriteFile(envFile, []byte(exports(sb)), 0o600); err != nil {
		return err
	}
	fmt.Printf(`
The sandbox is up, as OpenShift %s with the MachineSet %s. In another shell:

    export KUBECONFIG=%s

To get oc, oc handover and the sandbox's EC2 as well:

    source %s

Logs are in %s. Press Ctrl-C to stop.
`, sb.Release, workerSet, sb.Kubeconfig, envFile, sb.Dir)
	<-ctx.Done()
	return nil
}

func exports(sb *sandbox.Sandbox) string {
	var out strings.Builder
	for _, variable := range sb.Exports() {
		name, value, _ := strings.Cut(variable, "=")
		fmt.Fprintf(&out, "export %s=%q\n", name, value)
	}
	// Last in PATH, because bin/ has a program called sync.
	fmt.Fprintf(&out, "export PATH=\"$PATH\":%q:%q\n", sb.Tool(""), sb.Binary(""))
	return out.String()
}
