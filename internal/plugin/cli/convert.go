package cli

import (
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/export"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
)

func newConvert(env *environment) *cobra.Command {
	var flags inputFlags
	flags.explicit, flags.ForOutput, flags.alsoRead = true, true, manifest.HealthChecks
	cmd := &cobra.Command{
		Use:   "convert (-f FILE|DIR|- | NAME... | --all | -l SELECTOR)",
		Short: "Print the other API's manifests",
		Long: `Print the other API's manifests, clean enough to commit to Git: no status, markers, pause or
instance ids. With -f it also converts MachineHealthChecks. It changes nothing.

Warnings go to standard error. What is blocked is left out, and the exit code is then 1.
To move a set that is running, use migrate: do not apply its converted form beside it.`,
		Example: `  # Convert a file, with no cluster
  oc handover convert -f worker-a.yaml > worker-a.capi.yaml

  # Convert it for another cluster
  oc handover convert -f worker-a.yaml --cluster-name prod-x7k2p --region eu-west-1

  # After a migration, save what Cluster API now runs
  oc handover convert worker-a worker-b > workers.yaml`,
		ValidArgsFunction: env.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			in, err := flags.read(cmd.Context(), env, names)
			if err != nil {
				return err
			}
			assess.PrintRelease(env.Err, in.release)
			var all []client.Object
			blocked := false
			for _, subject := range in.subjects {
				objects, result := export.Convert(subject)
				result.PrintFindings(env.Err)
				all, blocked = append(all, objects...), blocked || result.Verdict == assess.Blocked
			}
			for _, check := range in.checks {
				if check.PrintFindings(env.Err); check.Object == nil {
					blocked = true
				} else {
					all = append(all, check.Object)
				}
			}
			assess.PrintLeftOut(env.Err, in.skipped, in.notes)
			if err := export.Print(env.Out, env.platform, env.format, all); err != nil {
				return err
			}
			return in.verdict(env, blocked)
		},
	}
	flags.bind(cmd)
	env.bindOutput(cmd)
	return cmd
}
