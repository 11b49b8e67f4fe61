package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

const completionTimeout = 5 * time.Second

func completeWith(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

// bindOutput offers JSON and YAML, after the formats that only this verb has.
func (e *environment) bindOutput(cmd *cobra.Command, own ...string) {
	formats := append(own, string(console.JSON), string(console.YAML))
	choice := strings.Join(formats[:len(formats)-1], ", ") + " or " + formats[len(formats)-1]
	cmd.Flags().FuncP("output", "o", "The `format` of the output: "+choice, func(value string) error {
		if e.format = console.Format(strings.ToLower(value)); !slices.Contains(formats, string(e.format)) {
			return errors.New("use " + choice)
		}
		return nil
	})
	completeWith(cmd, "output", formats...)
}

func bindTarget(cmd *cobra.Command, target *pair.Side, usage string) {
	cmd.Flags().Func("to", usage, func(value string) error {
		for _, side := range pair.Sides {
			if strings.EqualFold(value, string(side)) || strings.EqualFold(value, pair.Abbreviation(side)) {
				*target = side
				return nil
			}
		}
		return errors.New("use ClusterAPI or MachineAPI")
	})
	completeWith(cmd, "to", string(pair.CAPI), string(pair.MAPI))
}

const reasonUsage = "A `text` that says why, for oc handover history"

func bindReason(cmd *cobra.Command, reason *string, usage string) {
	cmd.Flags().Func("reason", usage, func(value string) error {
		if utf8.RuneCountInString(value) > history.MaxText {
			return fmt.Errorf("it is over %d characters: name the change request instead", history.MaxText)
		}
		*reason = value
		return nil
	})
}

func (i *inputFlags) setRelease(value string) error {
	parsed, err := fleet.ReleaseOf(value, fleet.ByFlag)
	// 4.2 is more likely a slip than a release from before the feature gate.
	if err != nil || version.MustParseGeneric(value).LessThan(version.MajorMinor(4, 19)) {
		return errors.New("give an OpenShift release from 4.19 on, such as 4.21, 4.22 or 5.0")
	}
	i.release = &parsed
	return nil
}

// scopeFlags pick sets and Machines.
type scopeFlags struct {
	selector string
	all      bool
	// explicit is set for verbs that take no scope to mean nothing rather than everything.
	explicit bool
}

func (s *scopeFlags) bind(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&s.selector, "selector", "l", "", "Only the sets, and Machines without a set, whose labels match")
	if s.explicit {
		cmd.Flags().BoolVar(&s.all, "all", false, "Every set, and every Machine without a set")
	}
}

func (s *scopeFlags) given(names []string) bool { return len(names) > 0 || s.selector != "" || s.all }

func (s *scopeFlags) scope(names []string) (fleet.Scope, error) {
	switch {
	case s.explicit && !s.given(names):
		return fleet.Scope{}, errors.New("name a set or Machine, or pass --all or -l")
	case len(names) > 0 && (s.all || s.selector != ""):
		return fleet.Scope{}, errors.New("names cannot be combined with --all or -l")
	}
	selector, err := labels.Parse(s.selector)
	if err != nil {
		return fleet.Scope{}, fmt.Errorf("-l %q is not a label selector: %w", s.selector, err)
	}
	return fleet.Scope{Names: names, Selector: selector}, nil
}

// errNothing is for a scope that matches nothing, which is more likely a slip than a success.
func (s *scopeFlags) errNothing(f *fleet.Fleet) error {
	if s.selector != "" {
		return fmt.Errorf("nothing in %s matches -l %s", f.MAPINamespace, s.selector)
	}
	return fmt.Errorf("there are no sets or Machines in %s", f.MAPINamespace)
}

// consentFlags belong to the verbs that show a plan and ask.
type consentFlags struct {
	yes, dryRun bool
	timeout     time.Duration
}

func (c *consentFlags) bind(cmd *cobra.Command, timeout time.Duration) {
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "Do not ask")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "Show the plan and change nothing")
	cmd.Flags().DurationVar(&c.timeout, "timeout", timeout, "How long to wait in all, once confirmed; 0 waits for ever")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if c.timeout < 0 {
			return fmt.Errorf("--timeout is %s: give a positive duration, or 0 for none", c.timeout)
		}
		return nil
	}
}

// ask returns nil if the work is to go ahead.
func (c *consentFlags) ask(ctx context.Context, env *environment, question string) error {
	if c.yes {
		return nil
	}
	agreed, err := env.Confirm(ctx, question)
	if err == nil && !agreed {
		env.Err.Printf("Nothing was changed.")
		return errFailed
	}
	return err
}

// carryOut asks, and then runs the plan within the timeout.
func (c *consentFlags) carryOut(ctx context.Context, env *environment, question string, run func(context.Context, *console.Printer), succeeded func() bool) error {
	if err := c.ask(ctx, env, question); err != nil {
		return err
	}
	ctx, cancel := c.limit(ctx)
	defer cancel()
	run(ctx, env.narration())
	return failUnless(succeeded())
}

func (c *consentFlags) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, c.timeout)
}

// completeNames offers the sets and standalone Machines that the command line does not have yet.
func (e *environment) completeNames(cmd *cobra.Command, given []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	if f, err := e.open(ctx, false); err == nil {
		groups, _ := f.Select(ctx, fleet.Scope{}) // A shell has no place for an error.
		for _, group := range groups {
			if name := console.Escape(group.Name()); strings.HasPrefix(name, prefix) && !slices.Contains(given, name) {
				names = append(names, name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
