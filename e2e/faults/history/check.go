package history

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Promise is the number of one of the product's promises.
type Promise int

// The promises.
const (
	OneSideActs Promise = iota + 1
	NoSilentLoss
	HandoversEnd
	MachineAPIWorks
	NothingDropped
)

// rule returns one line for each way in which the history breaks it.
type rule struct {
	promise Promise
	// eventual rules hold only once the controllers have had their time.
	eventual bool
	check    func(*History) []string
}

var rules = []rule{
	{OneSideActs, false, neverBothActive},
	{OneSideActs, false, onlyInstancesAskedFor},
	{NoSilentLoss, false, editsStandOrAreReported},
	{HandoversEnd, true, pairsSettle},
	{HandoversEnd, true, machinesAreServed(CAPI)},
	{HandoversEnd, false, noWritesAtRest},
	{MachineAPIWorks, true, machinesAreServed(MAPI)},
	{NothingDropped, false, blockersStopCommits},
	{NothingDropped, true, blockersAreNamed},
}

// Check returns what the history breaks of the given promises, or of all five. The history should have settled.
func (h *History) Check(promises ...Promise) error {
	return h.check(func(r rule) bool { return len(promises) == 0 || slices.Contains(promises, r.promise) })
}

// Unsettled returns what the controllers have yet to do.
func (h *History) Unsettled() error { return h.check(func(r rule) bool { return r.eventual }) }

func (h *History) check(wanted func(rule) bool) error {
	var broken []string
	for _, r := range rules {
		if !wanted(r) {
			continue
		}
		for _, line := range slices.Sorted(slices.Values(r.check(h))) {
			broken = append(broken, fmt.Sprintf("promise %d is broken: %s", r.promise, line))
		}
	}
	if len(broken) == 0 {
		return nil
	}
	return errors.New(strings.Join(broken, "\n"))
}
