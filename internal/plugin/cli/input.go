package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"k8s.io/utils/ptr"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
	"github.com/machine-handover/machine-handover/internal/plugin/offline"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/release"
)

// inputFlags belong to the verbs that read either files or a cluster.
type inputFlags struct {
	scopeFlags
	offline.Options
	files, kustomizations []string
	// release is nil unless --release is given.
	release *fleet.Release
	// alsoRead are the kinds that the verb reads from files, besides sets and Machines.
	alsoRead manifest.Kinds
}

// input is what such a verb works on.
type input struct {
	release  fleet.Release
	subjects []assess.Subject
	checks   []offline.HealthCheck
	problems []manifest.Problem
	skipped  map[string]int
	notes    []string
	// fleet is nil for files.
	fleet *fleet.Fleet
	// cluster is the name of the one that the subjects are for, if there is just one.
	cluster string
}

func (i *inputFlags) bind(cmd *cobra.Command) {
	i.scopeFlags.bind(cmd)
	bindTarget(cmd, &i.Target, "The `API` to go to: ClusterAPI or MachineAPI (default: ClusterAPI, or with -f the other API for each object)")
	flags := cmd.Flags()
	i.bindFiles(cmd)
	flags.StringVar(&i.ClusterName, "cluster-name", "", "With -f: the cluster's infrastructure name (default: from the manifests)")
	flags.StringVar(&i.Region, "region", "", "With -f: the cluster's AWS region (default: from the manifests)")
	flags.StringSliceVar(&i.SameCredentials, "same-credentials", nil, "With -f: credentials Secrets that hold the same as "+convert.DefaultCredentialsSecret)
	flags.Func("release", "The `version` of OpenShift to go by (default: what the cluster can store, or with -f "+release.Newest+")", i.setRelease)
	completeWith(cmd, "release", "4.21", "4.22", "5.0")
}

func (i *inputFlags) bindFiles(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&i.files, "filename", "f", nil, "A file, a directory or - for standard input; may be repeated")
	flags.StringArrayVarP(&i.kustomizations, "kustomize", "k", nil, "A directory to render with kustomize; may be repeated")
	flags.BoolP("recursive", "R", true, "Directories are always read recursively")
	cobra.CheckErr(errors.Join(flags.MarkHidden("recursive"), cmd.MarkFlagFilename("filename", "yaml", "yml", "json"), cmd.MarkFlagDirname("kustomize")))
}

func (i *inputFlags) hasFiles() bool { return len(i.files)+len(i.kustomizations) > 0 }

func (i *inputFlags) read(ctx context.Context, env *environment, names []string) (*input, error) {
	switch {
	case i.hasFiles() && (len(names) > 0 || i.all):
		return nil, errors.New("-f and -k cannot be combined with names or --all; for several files, repeat -f or give their directory")
	case i.hasFiles():
		return i.readFiles(ctx, env)
	case i.ClusterName != "" || i.Region != "" || len(i.SameCredentials) > 0:
		return nil, errors.New("--cluster-name, --region and --same-credentials go with -f: a cluster knows its own")
	case i.explicit && !i.given(names):
		return nil, errors.New("pass -f with a file, or name a set or Machine, or pass --all or -l")
	}
	scope, err := i.scope(names)
	if err != nil {
		return nil, err
	}
	f, err := env.open(ctx, false)
	if err != nil {
		return nil, err
	}
	in := &input{fleet: f, cluster: f.Facts.Name}
	if in.release, err = f.JudgeBy(ctx, i.release); err != nil {
		return nil, err
	}
	if in.subjects, in.notes, err = assess.Select(ctx, f, scope, cmp.Or(i.Target, pair.CAPI), false); err != nil {
		return nil, err
	}
	if len(in.subjects)+len(in.notes) == 0 {
		return nil, i.errNothing(f)
	}
	stock, err := f.UnderStock(ctx)
	if err != nil {
		return nil, err
	} else if stock {
		in.notes = append(in.notes, fleet.StockNote+".")
	}
	for i := range in.subjects {
		in.subjects[i].UnderStock = stock
	}
	if f.Facts.MissingCluster() != nil && in.release.Unsupported == "" {
		in.notes = append(in.notes, "This cluster does not run Cluster API yet. Check again once it does, before you migrate.")
	}
	return in, nil
}

func (i *inputFlags) readFiles(ctx context.Context, env *environment) (*input, error) {
	scope, err := (&scopeFlags{selector: i.selector}).scope(nil)
	if err != nil {
		return nil, err
	}
	read := make(chan *manifest.Contents, 1)
	files := manifest.Input{Platform: env.platform, Paths: i.files, Kustomizations: i.kustomizations, Stdin: env.In, Also: i.alsoRead}
	go func() { read <- files.Read() }() // A read from a terminal cannot be cancelled.
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case contents := <-read:
		i.Platform, i.MAPINamespace, i.CAPINamespace, i.Selector = env.platform, env.mapiNamespace(), env.capiNamespace, scope.Selector
		in := &input{problems: contents.Problems, release: ptr.Deref(i.release, fleet.Release{Basis: fleet.Assumed, Version: release.Newest})}
		i.Limits = in.release.Limits
		in.subjects, in.skipped, in.notes = offline.Subjects(contents, i.Options)
		in.checks = offline.HealthChecks(contents, i.Options, in.skipped)
		clusters := lo.Compact(lo.Uniq(lo.Map(in.subjects, func(s assess.Subject, _ int) string { return offline.ClusterOf(s) })))
		if len(clusters) < 2 {
			in.cluster = cmp.Or(i.ClusterName, lo.FirstOrEmpty(clusters))
		} else if i.ClusterName != "" || i.Region != "" {
			return nil, fmt.Errorf("--cluster-name and --region describe one cluster, and the input is for several (%s): name one cluster's files, or pass -l",
				assess.Abridge(clusters))
		}
		return in, nil
	}
}

// verdict reports what could not be read, and returns the verb's error.
func (in *input) verdict(env *environment, blocked bool) error {
	for _, problem := range in.problems {
		env.Err.Printf("%s %s", console.Bad.Of("error:"), problem)
	}
	switch {
	case in.fleet != nil && in.fleet.Facts.ReadFailure() != nil:
		return fmt.Errorf("the result is incomplete, try again: %w", in.fleet.Facts.ReadFailure())
	case len(in.problems) > 0:
		return errUnusable
	case len(in.subjects)+len(in.checks)+len(in.notes) == 0:
		return errors.New("the input has no MachineSet or Machine to work on")
	}
	return failUnless(!blocked)
}
