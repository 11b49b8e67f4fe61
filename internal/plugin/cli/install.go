package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/core/anchor"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/export"
	"github.com/machine-handover/machine-handover/internal/plugin/takeover"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// imageReference catches a slip, such as a URL or an unfilled placeholder. The registry has the last word.
var imageReference = regexp.MustCompile(`^\w[\w.-]*(:\d+)?(/\w[\w.-]*)*(:\w[\w.-]*)?(@\w+:[0-9a-f]{32,})?$`)

func newInstall(env *environment) *cobra.Command {
	var flags takeoverFlags
	var policyVersion string
	cmd := &cobra.Command{
		Use:   "install [--image REF]",
		Short: "Install the controllers, and take over from OpenShift's own",
		Long: `Apply the manifests, wait until our pods have started, and then stop OpenShift's own machine
controllers and the operators that would restore them. It shows its plan and asks. The cluster
cannot be upgraded until you run uninstall.

Without --image it takes over with the Deployments that you have applied yourself. With -o it only
prints the manifests, and needs no cluster. After any failure, run it again to resume.`,
		Example: `  # See the plan, and have the API server check it
  oc handover install --image registry.example.com/machine-handover:v1 --dry-run

  # Keep the manifests in Git, and take over once they are applied
  oc handover install --image registry.example.com/machine-handover:v1 -o yaml > machine-handover.yaml
  oc handover install`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("image") && !imageReference.MatchString(flags.image) {
				return fmt.Errorf("--image %q is not an image: write it like registry.example.com/machine-handover:v1", flags.image)
			}
			if err := env.requireUsualNamespaces(); err != nil {
				return err
			}
			if !slices.Contains([]string{"v1", "v1beta1"}, policyVersion) {
				return fmt.Errorf("--policy-version %q is not known: give v1 or v1beta1", policyVersion)
			}
			if env.format != "" {
				manifests, err := takeover.Manifests(flags.image)
				if err != nil {
					return err
				}
				return export.Print(env.Out, env.platform, env.format, takeover.InVersion(manifests, policyVersion))
			}
			f, err := env.open(cmd.Context(), false)
			if err != nil {
				return err
			}
			job, err := takeover.Install(cmd.Context(), f, flags.options())
			return flags.run(cmd.Context(), env, job, err, "Take over "+f.Server+"?",
				"Stock is stopped, and machine-handover has taken over. Next: oc handover doctor, then oc handover check.")
		},
	}
	flags.bind(cmd)
	cmd.Flags().StringVar(&flags.image, "image", "", "The controllers' image, as the cluster pulls it")
	cmd.Flags().StringVar(&policyVersion, "policy-version", "v1beta1", "With -o, the version in which the cluster serves mutating admission policies; v1 from OpenShift 5.0 on")
	env.bindOutput(cmd)
	cmd.Flags().Lookup("output").Usage = "Print the manifests in this format, and change nothing"
	return cmd
}

func newUninstall(env *environment) *cobra.Command {
	var flags takeoverFlags
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Give the cluster back to OpenShift's own controllers",
		Long: `Stop our controllers, restore all that install changed, and remove our objects. Every Machine and
set keeps its authority and its instance, and Cluster API what it needs to drain a Node. It shows
its plan and asks.

It also undoes half an install. After any failure, run it again to resume.`,
		Example: `  # See the plan, and have the API server check it
  oc handover uninstall --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := env.requireUsualNamespaces(); err != nil {
				return err
			}
			connection, err := env.connect()
			if err != nil {
				return err
			}
			job, err := takeover.Uninstall(cmd.Context(), connection, flags.options())
			return flags.run(cmd.Context(), env, job, err, "Give back "+connection.Server+"?",
				"Stock is back. What stays is the history, our notes on Machines and sets, and what Cluster API needs to drain a Node: the Machine "+
					anchor.Name+" and the rights and policy that go with it.")
		},
	}
	flags.bind(cmd)
	return cmd
}

func (e *environment) requireUsualNamespaces() error {
	if e.mapiNamespace() != keys.DefaultMAPINamespace || e.capiNamespace != keys.DefaultCAPINamespace {
		return errors.New("OpenShift's controllers and ours run in its usual namespaces: leave out --namespace and --capi-namespace")
	}
	return nil
}

// takeoverFlags belong to install and uninstall.
type takeoverFlags struct {
	consentFlags
	image      string
	evenIfBusy bool
}

func (t *takeoverFlags) bind(cmd *cobra.Command) {
	t.consentFlags.bind(cmd, 5*time.Minute)
	cmd.Flags().Lookup("timeout").Usage = "How long to wait for pods, at each step; 0 waits for ever"
	cmd.Flags().BoolVar(&t.evenIfBusy, "even-if-busy", false, "Go ahead although something is Provisioning, Deleting or Migrating")
}

func (t *takeoverFlags) options() takeover.Options {
	return takeover.Options{Image: t.image, EvenIfBusy: t.evenIfBusy, DryRun: t.dryRun, Timeout: t.timeout}
}

func (t *takeoverFlags) run(ctx context.Context, env *environment, job *takeover.Job, planErr error, question, outcome string) error {
	if obstacle, refused := errors.AsType[*takeover.Obstacle](planErr); refused {
		env.printError(fmt.Errorf("nothing was changed, because %w", obstacle))
		return errFailed
	} else if planErr != nil {
		return planErr
	}
	job.PrintPlan(env.Out)
	if t.dryRun {
		if err := job.Try(ctx); err != nil {
			env.printError(err)
			return errFailed
		}
		env.Out.Printf("This was a dry run: nothing was changed.")
		return nil
	}
	// The plan is empty when a run was cut short in its last wait.
	if len(job.Plan) > 0 {
		if err := t.ask(ctx, env, question); err != nil {
			return err
		}
	}
	if err := job.Run(ctx, env.Out); err != nil {
		if ctx.Err() == nil {
			env.printError(err)
		}
		env.Err.Printf("%s Run the same command again to resume. oc handover doctor says how far it has come.", console.Bad.Of("Not finished."))
		return errFailed
	}
	env.Out.Printf("%s", outcome)
	return nil
}
