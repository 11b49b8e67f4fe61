package twins

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
)

const stepsPerScript = 6

// script is a fleet, and what its admin does.
type script struct {
	// replicas has an entry for each set. There is also one Machine without a set.
	replicas []int
	steps    []step
}

// step is one action. Its numbers pick among what exists when its turn comes, so any step may be left out.
type step struct {
	number       int
	action       string
	set, machine int
	variant      int
	// moves follow the action in the copy that is handed over.
	moves []move
}

// move hands a set, or else a Machine, to the other API.
type move struct {
	isSet bool
	pick  int
}

func generate(seed uint64) script {
	random := rand.New(rand.NewPCG(seed, 0))
	var s script
	for range 1 + random.IntN(2) {
		s.replicas = append(s.replicas, 1+random.IntN(2))
	}
	var lots []string
	for _, a := range actions {
		lots = append(lots, slices.Repeat([]string{a.name}, a.weight)...)
	}
	for number := range stepsPerScript + 1 {
		next := step{number, lots[random.IntN(len(lots))], random.IntN(len(s.replicas)), random.IntN(12), random.IntN(20), nil}
		if number == 0 {
			next.action = nothing // So that the first action may find a fleet that has moved.
		}
		if random.IntN(3) > 0 {
			next.moves = append(next.moves, move{true, next.set})
		}
		for range random.IntN(3) {
			next.moves = append(next.moves, move{false, random.IntN(12)})
		}
		random.Shuffle(len(next.moves), func(i, j int) { next.moves[i], next.moves[j] = next.moves[j], next.moves[i] })
		s.steps = append(s.steps, next)
	}
	return s
}

func (s script) String() string {
	lines := []string{fmt.Sprint("sets with ", s.replicas, " replicas, and one Machine alone")}
	for _, step := range s.steps {
		line := fmt.Sprintf("%d. %s (set %d, Machine %d, variant %d)", step.number, step.action, step.set, step.machine, step.variant)
		for _, m := range step.moves {
			line += fmt.Sprintf("; hand over %s %d", map[bool]string{true: "set", false: "Machine"}[m.isSet], m.pick)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// shrink leaves out steps for as long as the script still fails. Each round tries all its candidates side by side.
func shrink(s script, fails func(script) bool) script {
	without := func(s script, drop func(step) bool) script {
		return script{s.replicas, slices.DeleteFunc(slices.Clone(s.steps), drop)}
	}
	for {
		needless := make([]bool, stepsPerScript+1)
		var tries sync.WaitGroup
		for _, candidate := range s.steps {
			tries.Go(func() {
				needless[candidate.number] = fails(without(s, func(st step) bool { return st.number == candidate.number }))
			})
		}
		tries.Wait()
		first := slices.Index(needless, true)
		if first < 0 {
			return s
		}
		if bold := without(s, func(st step) bool { return needless[st.number] }); fails(bold) {
			s = bold
		} else {
			s = without(s, func(st step) bool { return st.number == first })
		}
	}
}

func TestShrinkingKeepsWhatTheFailureNeeds(t *testing.T) {
	has := func(s script, number int) bool {
		return slices.ContainsFunc(s.steps, func(st step) bool { return st.number == number })
	}
	// Step 5 is needed, and one of steps 1 and 3.
	short := shrink(generate(1), func(s script) bool { return has(s, 5) && (has(s, 1) || has(s, 3)) })
	NewWithT(t).Expect(short.steps).To(HaveExactElements(HaveField("Number()", 3), HaveField("Number()", 5)))
}

func (s step) Number() int { return s.number }

func TestThirtySeedsUseEveryAction(t *testing.T) {
	var used []string
	for seed := range uint64(30) {
		for _, st := range generate(seed + 1).steps {
			used = append(used, st.action)
		}
	}
	for _, a := range actions {
		NewWithT(t).Expect(slices.Contains(used, a.name)).To(Equal(a.weight > 0), a.name)
	}
}
