package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/machine-handover/machine-handover/internal/plugin/receipt"
)

func newVerify(env *environment) *cobra.Command {
	var accept []string
	var reason string
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Compare the cluster with a receipt",
		Long: `Compare each Machine's instance, Node, labels and taints with what migrate --receipt saved. Machines
that scaling has added or removed since are counted, and do no harm. It changes nothing in the cluster,
and works at any later time, also after retire. It exits with 1 if it finds harm, or cannot tell why
a Machine is gone.`,
		Example: `  # The morning after oc handover migrate --receipt before.json
  oc handover verify before.json

  # After replacing a Machine on purpose
  oc handover verify before.json --accept worker-a-x7k2p --reason "bad disk"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one file that oc handover migrate --receipt wrote")
			}
			saved, err := receipt.Load(args[0])
			if err != nil {
				return err
			}
			f, err := env.open(cmd.Context(), false)
			if err != nil {
				return err
			}
			if err := saved.BelongsTo(f); err != nil {
				return err
			}
			if len(accept) > 0 {
				if err := saved.Accept(cmd.Context(), f, accept, reason); err != nil {
					return err
				} else if err := saved.Save(args[0]); err != nil {
					return err
				}
			}
			report, err := saved.Verify(cmd.Context(), f)
			if err != nil {
				return err
			}
			if env.format == "" {
				report.Print(env.Out)
			}
			return env.finish(report, failUnless(len(report.Harm()) == 0))
		},
	}
	cmd.Flags().StringSliceVar(&accept, "accept", nil, "Machines whose loss or change was planned; the file records that")
	bindReason(cmd, &reason, "With --accept: a `text` that says why")
	env.bindOutput(cmd)
	return cmd
}
