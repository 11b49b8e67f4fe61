package twins

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/sandbox"
)

// atOnce is how many seeds run side by side.
const atOnce = 8

var (
	firstSeed = flag.Uint64("first-seed", 1, "The first seed.")
	seedCount = flag.Uint64("seeds", 4, "How many seeds to run.")
	shrinking = flag.Bool("shrink", true, "Shorten the script of the first seed that fails.")
)

var (
	sb  *sandbox.Sandbox
	env f.Environment

	autoscalers []f.Autoscaler
	hookOwner   client.Client
)

func TestTwins(t *testing.T) { f.RunSuite(t, "twins") }

var _ = f.ShareCluster("twins", &env, &sb, func(ctx context.Context) {
	f.Impatient(ctx, sb)
	var err error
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

// forSeeds runs them side by side, and returns those that fail. try also returns what to count.
func forSeeds(try func(seed uint64) (script fmt.Stringer, failure string, counts map[string]int)) (failed []uint64, total map[string]int) {
	var mu sync.Mutex
	total = map[string]int{}
	var seeds errgroup.Group
	seeds.SetLimit(atOnce)
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		seeds.Go(func() error {
			script, failure, counts := try(seed)
			mu.Lock()
			defer mu.Unlock()
			for what, count := range counts {
				total[what] += count
			}
			if failure == "" {
				fmt.Println("Seed", seed, "passes:", counts)
			} else {
				failed = append(failed, seed)
				fmt.Printf("Seed %d fails:\n%s\n%s\n", seed, script, failure)
			}
			return nil
		})
	}
	Expect(seeds.Wait()).To(Succeed())
	fmt.Println(*seedCount, "seeds in all:", total)
	return failed, total
}

var _ = It("Twin fleets end the same", Label("work"), func(ctx SpecContext) {
	failed, total := forSeeds(func(seed uint64) (fmt.Stringer, string, map[string]int) {
		failure, handovers := compare(ctx, generate(seed))
		return generate(seed), failure, handovers
	})
	if len(failed) > 0 && *shrinking {
		fmt.Printf("Seed %d fails with no more than this:\n%s\n", failed[0], shrink(generate(failed[0]), func(s script) bool {
			failure, _ := compare(ctx, s)
			return failure != ""
		}))
	}
	Expect(failed).To(BeEmpty(), "run one again with make twins FIRST_SEED=n SEEDS=1")
	Expect(total[mapi.ReasonCompleted]).To(BeNumerically(">", 0))
})
