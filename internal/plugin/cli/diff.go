package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/drift"
)

func newDiff(env *environment) *cobra.Command {
	var flags inputFlags
	flags.OnlyListed = true
	cmd := &cobra.Command{
		Use:   "diff (-f FILE|DIR|- | -k DIR) [-l SELECTOR]",
		Short: "Show how manifests differ from what is in charge in the cluster",
		Long: `Compare each set, and each Machine without a set, with its copy in the API that is in charge. A
manifest for the other API is converted first. What servers fill in, and what controllers keep
changing, is left out. It changes nothing.

It prints nothing if all is the same, and exits with 1 if anything differs.`,
		Example: `  # Does Git say what runs?
  oc handover diff -k clusters/prod`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) > 0 || !flags.hasFiles() {
				return errors.New("pass -f with a file or directory, or -k with a kustomization; for several, repeat the flag")
			}
			in, err := flags.readFiles(cmd.Context(), env)
			if err != nil {
				return err
			}
			f, err := env.open(cmd.Context(), false)
			if err != nil {
				return err
			}
			if _, err := f.JudgeBy(cmd.Context(), nil); err != nil {
				return err
			}
			report, err := drift.Compare(cmd.Context(), f, in.subjects)
			if err != nil {
				return err
			}
			if report.Problems, report.Notes = in.problems, append(in.notes, report.Notes...); env.format == "" {
				report.Print(env.Out)
				assess.PrintLeftOut(env.Err, nil, report.Notes)
			}
			return env.finish(report, in.verdict(env, !report.InStep()))
		},
	}
	flags.scopeFlags.bind(cmd)
	flags.bindFiles(cmd)
	env.bindOutput(cmd)
	return cmd
}
