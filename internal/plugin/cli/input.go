package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/utils/ptr"

	"github.com/machine-handover/machine-handover/internal/core/cluster"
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
	files   []string
	release releaseValue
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
	// facts is nil for files.
	facts *cluster.Facts
}

func (i *inputFlags) bind(cmd *cobra.Command) {
	i.scopeFlags.bind(cmd)
	bindTarget(cmd, &i.Target, "The API to go to (default: ClusterAPI, or with -f the other API for each object)")
	flags := cmd.Flags()
	flags.StringArrayVarP(&i.files, "filename", "f", nil, "A file, a directory or - for standard input, to read instead of a cluster; may be repeated")
	flags.BoolP("recursive", "R", true, "Directories are always read recursively")
	flags.StringVar(&i.ClusterName, "cluster-name", "", "With -f: the cluster's infrastructure name (default: from the manifests)")
	flags.StringVar(&i.Region, "region", "", "With -f: the cluster's AWS region (default: from the manifests)")
	flags.StringSliceVar(&i.SameCredentials, "same-credentials", nil, "With -f: credentials Secrets that hold the same as "+convert.DefaultCredentialsSecret)
	flags.Var(&i.release, "release", "The OpenShift release to go by (default: what the cluster can store, or with -f "+release.Newest+")")
	completeWith(cmd, "release", "4.21", "4.22", "5.0")
	cobra.CheckErr(errors.Join(flags.MarkHidden("recursive"), cmd.MarkFlagFilename("filename", "yaml", "yml", "json")))
}

func (i *inputFlags) read(ctx context.Context, env *environment, names []string) (*input, error) {
	switch {
	case len(i.files) > 0 && (len(names) > 0 || i.all):
		return nil, errors.New("-f cannot be combined with names or --all; for several files, repeat -f or give their directory")
	case len(i.files) > 0:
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
	in := &input{}
	if in.release, err = f.JudgeBy(ctx, i.release.Release); err != nil {
		return nil, err
	}
	if in.subjects, in.notes, err = assess.Select(ctx, f, scope, cmp.Or(i.Target, pair.CAPI)); err != nil {
		return nil, err
	}
	in.facts = f.Facts
	if len(in.subjects)+len(in.notes) == 0 {
		return nil, i.errNothing(f)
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
	go func() { read <- manifest.Read(env.platform, i.files, env.In, i.alsoRead) }() // A read from a terminal cannot be cancelled.
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case contents := <-read:
		i.Platform, i.MAPINamespace, i.CAPINamespace, i.Selector = env.platform, env.mapiNamespace(), env.capiNamespace, scope.Selector
		in := &input{problems: contents.Problems, release: ptr.Deref(i.release.Release, fleet.Release{Basis: fleet.Assumed, Version: release.Newest})}
		i.Limits = in.release.Limits
		in.subjects, in.skipped = offline.Subjects(contents, i.Options)
		in.checks = offline.HealthChecks(contents, i.Options, in.skipped)
		return in, nil
	}
}

// verdict reports what could not be read, and returns the verb's error.
func (in *input) verdict(env *environment, blocked bool) error {
	for _, problem := range in.problems {
		env.Err.Printf("%s %s", console.Bad.Of("error:"), problem)
	}
	switch {
	case in.facts != nil && in.facts.ReadFailure() != nil:
		return fmt.Errorf("the result is incomplete, try again: %w", in.facts.ReadFailure())
	case len(in.problems) > 0:
		return errUnusable
	case len(in.subjects)+len(in.checks)+len(in.notes) == 0:
		return errors.New("the input has no MachineSet or Machine to work on")
	}
	return failUnless(!blocked)
}
