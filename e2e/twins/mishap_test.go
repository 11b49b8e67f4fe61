package twins

import (
	"fmt"
	"math/rand/v2"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	f "github.com/machine-handover/machine-handover/e2e/framework"
)

// mishap is a fleet with a past, and the accidents that then befall it.
type mishap struct {
	replicas                         int
	longName, autoscaled, oldestGoes bool
	// past are ordinary steps. The fleet is backed up before them and after each.
	past      []step
	retired   bool
	accidents []accident
}

type accidentKind string

const (
	deleteOne        accidentKind = "delete an object"
	deleteKind       accidentKind = "delete a kind"
	deleteFoundation accidentKind = "delete a CRD, a namespace or the Cluster"
	rewrite          accidentKind = "write an earlier version"
	restoreOver      accidentKind = "restore over what is there"
	restoreAfterLoss accidentKind = "restore over nothing"
)

// accident has a value for every choice, of which each kind uses some. Its numbers pick among what exists by then.
type accident struct {
	kind accidentKind
	// object is 0 for the set, and else a Machine. part is Machine API's object, Cluster API's, or AWS's.
	object, part int
	propagation  metav1.DeletionPropagation
	way          f.Way
	asManifest   bool
	// moments are those of Machine API's objects and of Cluster API's.
	moments [2]int
	keeping f.Keeping
	// shuffle seeds a restore's order and subset. It leaves out one in that many objects, or none.
	shuffle  uint64
	leaveOut int
	// inHandover has a request precede the accident by no time at all.
	inHandover bool
}

func generateMishap(seed uint64) mishap {
	random := rand.New(rand.NewPCG(seed, 1))
	chance := func(n int) bool { return random.IntN(n) == 0 }
	m := mishap{replicas: 1 + random.IntN(2), longName: chance(4), autoscaled: chance(3), oldestGoes: chance(2), retired: chance(4)}
	for number := range 2 {
		next := step{number, oneOf(random, nothing, "scale up", "scale up", "mark a member and scale down", "replace a member"), 0, random.IntN(12), 1, nil}
		if !chance(3) {
			next.moves = append(next.moves, move{true, 0})
		}
		for range random.IntN(3) {
			next.moves = append(next.moves, move{false, random.IntN(12)})
		}
		m.past = append(m.past, next)
	}
	for range 3 {
		a := accident{
			kind:   oneOf(random, deleteOne, deleteOne, deleteOne, deleteKind, deleteFoundation, rewrite, rewrite, rewrite, rewrite, restoreOver, restoreOver, restoreAfterLoss, restoreAfterLoss),
			object: random.IntN(2) * random.IntN(12), part: oneOf(random, 0, 0, 1, 1, 2),
			propagation: oneOf(random, metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan),
			way:         oneOf(random, f.Ways...), asManifest: chance(2), moments: [2]int{random.IntN(3), random.IntN(3)},
			keeping: f.Keeping{Status: chance(2), Owners: chance(2)}, shuffle: random.Uint64N(1000), leaveOut: oneOf(random, 0, 0, 3, 6), inHandover: chance(4),
		}
		if !chance(3) {
			a.moments[1] = a.moments[0]
		}
		if m.accidents = append(m.accidents, a); a.kind == restoreAfterLoss {
			break // The twins may differ afterwards in which of their Machines still have an instance.
		}
	}
	return m
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (m mishap) String() string {
	text := fmt.Sprintf("%s\nlong name: %t, autoscaled: %t, oldest goes: %t, retired: %t", script{[]int{m.replicas}, m.past}, m.longName, m.autoscaled, m.oldestGoes, m.retired)
	for _, a := range m.accidents {
		text += fmt.Sprintf("\n%+v", a)
	}
	return text
}

func TestThirtySeedsHaveEveryKindOfAccident(t *testing.T) {
	kinds := sets.New[accidentKind]()
	for seed := range uint64(30) {
		for _, a := range generateMishap(seed + 1).accidents {
			kinds.Insert(a.kind)
		}
	}
	NewWithT(t).Expect(kinds).To(HaveLen(6))
}
