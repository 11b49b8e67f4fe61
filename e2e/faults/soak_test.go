package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var (
	soakDuration = flag.Duration("soak", 0, "Run the soak for this long. Without it there is no such spec.")
	soakSeeds    = flag.String("soak-seeds", "", "The soak's seeds, separated by spaces. The default is one random seed.")
)

const (
	// soakDeadline is migrate's, short enough for outages to outlast it.
	soakDeadline = 6 * time.Second
	// A spell is the time between two checks. Were there only one, later edits could unstick a pair and hide its fault.
	spell = 45 * time.Second
	// longSoak, summed over the seeds, is long enough to meet the rarest fault.
	longSoak = 15 * time.Minute
	// soakRest is longer than any of the controllers' own timers, the resync of instances included.
	soakRest = 65 * time.Second
)

var _ = Describe("Soak", Label("soak"), func() {
	if *soakDuration == 0 {
		return
	}
	It("keeps the promises under random actions and faults", func(ctx SpecContext) {
		seeds, err := parseSeeds(*soakSeeds)
		Expect(err).NotTo(HaveOccurred())
		report("Soaking for %s with SEED=%q", *soakDuration, strings.Trim(fmt.Sprint(seeds), "[]"))
		// So few Leases that requests often wait for one.
		migrator.template.Args = append(migrator.template.Args, "--handover-deadline="+soakDeadline.String(), "--max-leases=3")
		Expect(migrator.replace(ctx)).To(Succeed())

		s := &soak{journal: openJournal(), tally: map[string]int{}, victims: map[string]*sync.Mutex{}}
		for _, seed := range seeds {
			s.fleets = append(s.fleets, &fleet{soak: s, seed: seed, random: rand.New(rand.NewPCG(seed, 0))})
			s.saboteurs = append(s.saboteurs, &saboteur{soak: s, seed: seed, random: rand.New(rand.NewPCG(seed, 1))})
		}
		for start := time.Now(); time.Since(start) < *soakDuration; {
			if err := s.runSpell(ctx, min(spell, *soakDuration-time.Since(start))); err != nil {
				Fail(fmt.Sprintf("%v\nThe actions and faults are in %s", err, s.journal.Name()))
			}
			fmt.Printf("%s: the promises hold for %d subjects\n", time.Since(start).Round(time.Second), subjectCount.Load())
		}
		Expect(rest(ctx, min(soakRest, *soakDuration/4))).To(Succeed())
		s.summarize()
	})
})

func parseSeeds(text string) (seeds []uint64, err error) {
	for field := range strings.FieldsSeq(text) {
		seed, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("the seed %q is not a whole number: give one or more, as in SEED=\"1 2 3\"", field)
		}
		seeds = append(seeds, seed)
	}
	if seeds == nil {
		seeds = []uint64{rand.Uint64N(1e6)}
	}
	return seeds, nil
}

// soak has a fleet and a saboteur for each seed. They share the cluster, so each fleet also meets the others' faults.
type soak struct {
	fleets    []*fleet
	saboteurs []*saboteur
	journal   *os.File
	// apiServerUp is held by users. If the server died in mid-request, nobody would know whether it took the edit.
	apiServerUp sync.RWMutex

	mu      sync.Mutex
	tally   map[string]int
	victims map[string]*sync.Mutex
}

func openJournal() *os.File {
	GinkgoHelper()
	journal, err := os.Create(filepath.Join(sb.Dir, "journal.txt"))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(journal.Close)
	return journal
}

func (s *soak) note(seed uint64, what string, detail any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally[what]++
	fmt.Fprintf(s.journal, "%s seed %d: %s: %v\n", time.Now().Format("15:04:05.000"), seed, what, detail)
}

// runSpell acts and sabotages for a while, and then lets every subject settle.
func (s *soak) runSpell(ctx context.Context, length time.Duration) error {
	end := time.Now().Add(length)
	var turns []func(context.Context) error
	for i := range s.fleets {
		turns = append(turns, s.fleets[i].turn, s.saboteurs[i].turn)
	}
	err := inParallel(turns, func(turn func(context.Context) error) (err error) {
		for err == nil && time.Now().Before(end) {
			err = errors.Join(turn(ctx), ctx.Err())
		}
		return err
	})
	for _, c := range controllers {
		if !c.Running() {
			err = errors.Join(err, fmt.Errorf("%s has ended by itself: see %s", c.name, c.LogPath()))
		}
	}
	if err != nil {
		return err
	}
	return inParallel(s.fleets, func(f *fleet) error { return f.settle(ctx) })
}

// summarize also makes sure that the soak was not idle.
func (s *soak) summarize() {
	GinkgoHelper()
	for _, subject := range allSubjects() {
		h := historyOf(subject)
		s.tally["instances launched"] += len(h.Instances)
		for _, e := range h.Events {
			if strings.HasPrefix(e.Reason, "Edit") {
				s.tally["Events "+e.Reason]++
			}
		}
		for _, reason := range handoverEnds(h) {
			s.tally["handovers "+reason]++
		}
	}
	for _, what := range slices.Sorted(maps.Keys(s.tally)) {
		report("%6d %s", s.tally[what], what)
	}
	Expect(s.tally["handovers Completed"]).To(BeNumerically(">", 0))
	if *soakDuration*time.Duration(len(s.saboteurs)) >= longSoak {
		for _, fault := range faults {
			Expect(s.tally[fault.name]).To(BeNumerically(">", 0), fault.name)
		}
		Expect(s.tally["handovers RolledBack"]).To(BeNumerically(">", 0))
	}
}

// choice is something to do, and how often.
type choice[T any] struct {
	weight int
	name   string
	do     T
}

func choose[T any](random *rand.Rand, choices []choice[T]) choice[T] {
	var lots []choice[T]
	for _, c := range choices {
		lots = append(lots, slices.Repeat([]choice[T]{c}, c.weight)...)
	}
	return oneOf(random, lots)
}

func oneOf[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit))).Round(time.Millisecond)
}

func pass(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
