package cli

import (
	"cmp"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/export"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
	"github.com/machine-handover/machine-handover/internal/plugin/retire"
)

func newConvert(env *environment) *cobra.Command {
	var flags inputFlags
	var outputDir string
	flags.explicit, flags.ForOutput, flags.OnlyListed, flags.alsoRead = true, true, true, manifest.HealthChecks
	cmd := &cobra.Command{
		Use:   "convert (-f FILE|DIR|- | -k DIR | NAME... | --all | -l SELECTOR)",
		Short: "Print the other API's manifests",
		Long: `Print the other API's manifests, clean enough to commit to Git: no status, markers, pause or
instance ids, and nothing that asks for a handover. They carry guards against pruning by Argo CD
and Flux. With -f it also converts MachineHealthChecks. It changes no cluster.

With --output-dir it writes one file for each set, and a kustomization. Those leave out what
controllers keep changing, such as the replicas of an autoscaled set.

Warnings go to standard error. What is blocked is left out, and the exit code is then 1.
To move a set that is running, use migrate: do not apply its converted form beside it.`,
		Example: `  # Convert a file, with no cluster
  oc handover convert -f worker-a.yaml > worker-a.capi.yaml

  # Convert it for another cluster
  oc handover convert -f worker-a.yaml --cluster-name prod-x7k2p --region eu-west-1

  # After a migration, save what Cluster API now runs
  oc handover convert --all --output-dir clusters/prod/cluster-api`,
		ValidArgsFunction: env.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			in, err := flags.read(cmd.Context(), env, names)
			if err != nil {
				return err
			}
			assess.PrintRelease(env.Err, in.release)
			var all []client.Object
			directory := &export.Directory{Files: []string{}}
			blocked := false
			for _, subject := range in.subjects {
				objects, result := export.Convert(subject)
				result.PrintFindings(env.Err)
				if subject.Target == pair.CAPI || in.fleet != nil || outputDir != "" { // Else it is to give back what was once written.
					export.Guard(objects...)
				}
				if directory.Add(objects...); outputDir != "" && len(objects) > 0 {
					export.DropLiveFields(subject, objects[len(objects)-1])
				}
				all, blocked = append(all, objects...), blocked || result.Verdict == assess.Blocked
			}
			if in.fleet != nil && flags.Target != pair.MAPI {
				successors, err := retire.Successors(cmd.Context(), in.fleet, in.subjects)
				if err != nil {
					return err
				}
				for _, check := range successors {
					all = append(all, export.Clean(env.platform, check))
					directory.Add(all[len(all)-1])
				}
			}
			for _, check := range in.checks {
				if check.PrintFindings(env.Err); check.Object == nil {
					blocked = true
				} else {
					all = append(all, check.Object)
					directory.Add(check.Object)
				}
			}
			assess.PrintLeftOut(env.Err, in.skipped, in.notes)
			if outputDir == "" {
				return cmp.Or(export.Print(env.Out, env.platform, env.format, all), in.verdict(env, blocked))
			}
			err = directory.Write(env.platform, outputDir)
			for _, file := range directory.Files {
				env.narration().Printf("Wrote %s", file)
			}
			return env.finish(directory, cmp.Or(err, in.verdict(env, blocked)))
		},
	}
	flags.bind(cmd)
	cmd.Flags().StringVar(&outputDir, "output-dir", "", "Write one file for each set, and a kustomization, into this directory")
	cobra.CheckErr(cmd.MarkFlagDirname("output-dir"))
	env.bindOutput(cmd)
	return cmd
}
