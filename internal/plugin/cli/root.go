// Package cli is the plugin's command tree. Each verb's file declares its flags and help, and calls the package that
// does the work.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"path/filepath"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/version"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Exit codes.
const (
	ExitSuccess = 0
	// ExitFailure is for blockers, and for work that was refused, failed or cut short.
	ExitFailure = 1
	// ExitUnusable is for bad usage, unreadable input and no connection.
	ExitUnusable = 2
)

// exitError ends a verb that has said all there is to say.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

const errFailed, errUnusable = exitError(ExitFailure), exitError(ExitUnusable)

func failUnless(succeeded bool) error {
	if succeeded {
		return nil
	}
	return errFailed
}

// Libraries log what the verbs report anyway, and would do so without escaping it.
func init() {
	log.SetOutput(io.Discard)
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
}

// Run runs a command line, which starts with the program's name, and returns the exit code.
func Run(ctx context.Context, p platform.Platform, argv []string, streams genericiooptions.IOStreams) int {
	env := &environment{Console: console.New(streams), platform: p, config: genericclioptions.NewConfigFlags(true)}
	root := newRoot(env)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	args := append([]string{}, argv[1:]...)
	// oc and kubectl complete a plugin's arguments by running oc_complete-handover or kubectl_complete-handover.
	if strings.Contains(filepath.Base(argv[0]), "_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(args)

	err := root.ExecuteContext(ctx)
	if code, reported := errors.AsType[exitError](err); reported {
		return int(code)
	}
	switch err = cmp.Or(err, env.Out.Err()); {
	case err == nil:
		return ExitSuccess
	case errors.Is(err, context.Canceled):
		env.Err.Printf("Interrupted.")
		return ExitFailure
	}
	env.printError(err)
	return ExitUnusable
}

func newRoot(env *environment) *cobra.Command {
	root := &cobra.Command{
		Use:         "kubectl-handover",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "oc handover"},
		Short:       "Move OpenShift nodes between Machine API and Cluster API",
		Long: `Move OpenShift nodes between Machine API and Cluster API, without touching their instances.

A NAME is a MachineSet, or else a Machine; write machineset/NAME or machine/NAME to say which.

Exit codes: 0 for success; 1 for blockers, or work that was refused, failed, timed out or was
interrupted; 2 for bad usage, unreadable input or no connection.`,
		Example: `  # See what stands in the way, move everything, and watch
  oc handover check
  oc handover migrate --all --to ClusterAPI
  oc handover status -w`,
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("kubectl-handover {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})

	flags := root.PersistentFlags()
	env.config.AddFlags(flags)
	flags.Lookup("namespace").Usage = "Namespace of the Machine API objects (default " + keys.DefaultMAPINamespace + ", whatever the context says)"
	flags.StringVar(&env.capiNamespace, "capi-namespace", keys.DefaultCAPINamespace, "Namespace of the Cluster API objects")

	root.AddCommand(newCheck(env), newRehearse(env), newMigrate(env), newStatus(env), newCancel(env), newVerify(env), newHistory(env),
		newConvert(env), newDiff(env), newRoll(env), newRetire(env), newMirror(env), newDoctor(env), newInstall(env), newUninstall(env))
	return root
}
