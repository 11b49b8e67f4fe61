package framework

import (
	"context"
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/machine-handover/machine-handover/pkg/release"
)

// atOnce keeps the cases from starving one another on a small machine.
const atOnce = 12

// Cases are specs that spend their time waiting, and so run side by side. Each is reported on its own.
type Cases struct {
	env     *Environment
	path    string // The texts of the containers being declared.
	labels  ginkgo.Labels
	mu      sync.Mutex
	waiting []*testCase
}

type testCase struct {
	text    string
	body    func(*T)
	needs   []release.Feature
	labels  ginkgo.Labels
	took    time.Duration
	done    chan struct{}
	name    string
	failure string
}

// SideBySide declares a container of Cases. They must leave the sandbox's processes alone.
func SideBySide(env *Environment, text string, declare func(*Cases), decorators ...any) bool {
	return ginkgo.Describe(text, ginkgo.Offset(1), ginkgo.Ordered, ginkgo.ContinueOnFailure, decorators, func() {
		cases := &Cases{env: env, path: text}
		for _, decorator := range decorators {
			if labels, areLabels := decorator.(ginkgo.Labels); areLabels {
				cases.labels = append(cases.labels, labels...)
			}
		}
		declare(cases)
		ginkgo.BeforeAll(func() {
			cases.waiting = slices.DeleteFunc(cases.waiting, func(c *testCase) bool { return !c.chosen() || lacking(*env, c.needs) != "" })
			ctx, cancel := context.WithCancel(context.Background())
			var workers sync.WaitGroup
			for range atOnce {
				workers.Go(func() { cases.work(ctx) })
			}
			ginkgo.DeferCleanup(func() {
				cancel() // After Ctrl-C, the cases under way still clean up.
				workers.Wait()
			})
		})
	})
}

// Describe declares a group of cases.
func (cs *Cases) Describe(text string, declare func(*Cases)) {
	ginkgo.Describe(text, ginkgo.Offset(1), func() {
		outer := cs.path
		cs.path += " " + text
		declare(cs)
		cs.path = outer
	})
}

// It declares a case. It is skipped on a release that lacks a feature which it needs.
func (cs *Cases) It(text string, body func(*T), needs ...release.Feature) {
	cs.add(text, nil, body, needs)
}

// SlowIt is It for a case with the label Slow.
func (cs *Cases) SlowIt(text string, body func(*T), needs ...release.Feature) {
	cs.add(text, Slow, body, needs)
}

func (cs *Cases) add(text string, labels ginkgo.Labels, body func(*T), needs []release.Feature) {
	c := &testCase{text: cs.path + " " + text, body: body, needs: needs, labels: slices.Concat(cs.labels, labels), done: make(chan struct{})}
	cs.waiting = append(cs.waiting, c)
	ginkgo.It(text, ginkgo.Offset(2), labels, func(ctx ginkgo.SpecContext) {
		if !focused(c.text) {
			ginkgo.Skip("the focus does not match this case's own text")
		}
		SkipUnless(*cs.env, needs...)
		select {
		case <-c.done:
		case <-ctx.Done():
			return
		}
		ginkgo.AddReportEntry("beside others, it took", c.took.Round(time.Second/10), ginkgo.ReportEntryVisibilityFailureOrVerbose)
		if c.failure != "" {
			mentioned.Store(ginkgo.CurrentSpecReport().FullText(), c.name)
			ginkgo.Fail(c.failure)
		}
	})
}

func (cs *Cases) work(ctx context.Context) {
	for ctx.Err() == nil {
		cs.mu.Lock()
		if len(cs.waiting) == 0 {
			cs.mu.Unlock()
			return
		}
		c := cs.waiting[0]
		cs.waiting = cs.waiting[1:]
		cs.mu.Unlock()
		c.run(ctx, *cs.env)
	}
}

// Try runs a test and its clean-up outside Ginkgo, and returns its failure, or "".
func Try(ctx context.Context, env Environment, body func(*T)) string {
	c := &testCase{body: body, done: make(chan struct{})}
	c.run(ctx, env)
	return c.failure
}

func (c *testCase) run(ctx context.Context, env Environment) {
	defer close(c.done)
	defer func(start time.Time) { c.took = time.Since(start) }(time.Now())
	fail := func(message string, skip ...int) {
		c.failure += fmt.Sprintf("%s\n%s\n", types.NewCodeLocation(append(skip, 0)[0]+1), message)
		runtime.Goexit()
	}
	var t *T
	for _, stage := range []func(){
		func() { t = newT(ctx, env, fail); c.name = t.Name; c.body(t) },
		func() { t.Ctx = context.WithoutCancel(ctx); t.cleanUp() },
	} {
		var stages sync.WaitGroup
		stages.Go(func() {
			defer func() {
				if r := recover(); r != nil {
					c.failure += fmt.Sprintf("panic: %v\n%s", r, debug.Stack())
				}
			}()
			stage()
		})
		stages.Wait()
	}
}

func (c *testCase) chosen() bool {
	return focused(c.text) && c.labels.MatchesLabelFilter(ginkgo.GinkgoLabelFilter())
}

func focused(text string) bool {
	suite, _ := ginkgo.GinkgoConfiguration()
	matches := func(patterns []string) bool { return regexp.MustCompile(strings.Join(patterns, "|")).MatchString(text) }
	return matches(suite.FocusStrings) && (strings.Join(suite.SkipStrings, "") == "" || !matches(suite.SkipStrings))
}
