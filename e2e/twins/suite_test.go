// Package twins runs a script of admin actions on two copies of a fleet. One stays under Machine API, the other is handed
// back and forth, and both must end the same.
package twins

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/e2e/sandbox"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// atOnce is how many seeds run side by side.
const atOnce = 8

var (
	firstSeed   = flag.Uint64("first-seed", 1, "The first seed.")
	seedCount   = flag.Uint64("seeds", 4, "How many seeds to run.")
	shrinking   = flag.Bool("shrink", true, "Shorten the script of the first seed that fails.")
	controllers = flag.String("controllers", "", "A directory with other builds of the controllers.")
)

var (
	sb  *sandbox.Sandbox
	env f.Environment

	autoscalers []f.Autoscaler
	hookOwner   client.Client
)

func TestTwins(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a sandbox")
	}
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	RegisterFailHandler(Fail)
	RunSpecs(t, "twins")
}

var _ = BeforeSuite(func(ctx SpecContext) {
	root, err := sandbox.Root()
	Expect(err).NotTo(HaveOccurred())
	sb, err = sandbox.Start(ctx, sandbox.Options{Dir: filepath.Join(root, ".sandbox", "twins"), Prepare: func(_ *sandbox.Sandbox, p *sandbox.Process) error {
		if *controllers != "" {
			p.Path = filepath.Join(*controllers, p.Name)
		}
		return nil
	}})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(sb.Stop)
	env = f.InSandbox(sb)
	autoscalers, err = f.Autoscalers(sb)
	Expect(err).NotTo(HaveOccurred())
	hookOwner, err = sb.As(sandbox.HookOwnerUser)
	Expect(err).NotTo(HaveOccurred())
})

// compare returns why the twins are not the same, or "", and how the requests were answered.
func compare(ctx context.Context, s script) (failure string, handovers map[string]int) {
	var outcomes [2]outcome
	var failures [2]string
	var copies sync.WaitGroup
	handovers = map[string]int{}
	for i, name := range []string{"stays", "moves"} {
		copies.Go(func() {
			if why := f.Try(ctx, env, func(t *f.T) { outcomes[i] = (&fleet{T: t, handovers: handovers}).run(s, i == 1) }); why != "" {
				failures[i] = fmt.Sprintf("In the copy that %s: %s", name, why)
			}
		})
	}
	copies.Wait()
	failure = failures[0] + failures[1]
	if diff := cmp.Diff(outcomes[0], outcomes[1].withoutKnownGains(outcomes[0])); failure == "" && diff != "" {
		failure = "The copy that stays (-) and the one that moves (+) differ:\n" + diff
	}
	return failure, handovers
}

var _ = It("Twin fleets end the same", func(ctx SpecContext) {
	var mu sync.Mutex
	var failed []uint64
	total := map[string]int{}
	var seeds errgroup.Group
	seeds.SetLimit(atOnce)
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		seeds.Go(func() error {
			failure, handovers := compare(ctx, generate(seed))
			mu.Lock()
			defer mu.Unlock()
			for answer, count := range maps.All(handovers) {
				total[answer] += count
			}
			if failure == "" {
				fmt.Println("Seed", seed, "passes:", handovers)
			} else {
				failed = append(failed, seed)
				fmt.Printf("Seed %d fails:\n%s\n%s\n", seed, generate(seed), failure)
			}
			return nil
		})
	}
	Expect(seeds.Wait()).To(Succeed())
	fmt.Println(*seedCount, "seeds, with these answers to requests:", total)
	if len(failed) > 0 && *shrinking {
		fmt.Printf("Seed %d fails with no more than this:\n%s\n", failed[0], shrink(generate(failed[0]), func(s script) bool {
			failure, _ := compare(ctx, s)
			return failure != ""
		}))
	}
	Expect(failed).To(BeEmpty(), "run one again with make twins FIRST_SEED=n SEEDS=1")
	Expect(total[mapi.ReasonCompleted]).To(BeNumerically(">", 0))
	Expect(sb.Forbidden()).To(BeEmpty())
})
