package handover_test

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

var (
	denied = apierrors.NewBadRequest("not on this cluster")
	silent = apierrors.NewInternalError(errors.New(`failed calling webhook "default.machineset.cluster.x-k8s.io": timeout`))
)

// committed returns a set whose handover to Cluster API has just committed.
func committed(t *testing.T, failingStep string, failure error) *walk {
	w := newWalk(t)
	w.request(pair.CAPI)
	w.acknowledge(pair.MAPI)
	w.Expect(w.steps(3)).To(ContainElement("Commit"))
	w.failing, w.attempt.Postponed = map[string]error{failingStep: failure}, true
	return w
}

func TestARejectedSealGivesAuthorityBack(t *testing.T) {
	w := committed(t, "Seal MachineAPI", denied)
	w.Expect(w.steps(all)).To(HaveExactElements("Announce", "RollBack"))
	w.expectSettledUnder(pair.MAPI)
	w.Expect(w.verdict()).To(ContainSubstring("Seal: not on this cluster"))
}

func TestARejectedActivateIsVoidedBeforeAuthorityGoesBack(t *testing.T) {
	w := committed(t, "Activate ClusterAPI", denied)
	w.Expect(w.steps(all)).To(HaveExactElements("Seal", "Announce", "Pause", "Commit", "Activate"))
	w.expectSettledUnder(pair.MAPI)
	w.Expect(mapi.HandoverIs(w.MAPI, mapi.ReasonRolledBack)).To(BeTrue())
	w.Expect(w.verdict()).To(ContainSubstring("Activate: not on this cluster"))
}

func TestAnUnansweredActivateHasUntilTheDeadline(t *testing.T) {
	w := committed(t, "Activate ClusterAPI", silent)
	w.Expect(w.steps(all)).To(HaveExactElements("Seal"))
	w.attempt.Overdue = time.Minute
	w.Expect(w.steps(1)).To(HaveExactElements("Announce"))
	w.attempt.Overdue = 0
	w.steps(all)
	w.expectSettledUnder(pair.MAPI)
	w.Expect(mapi.Awaited(w.MAPI)).To(Equal(mapi.CAPIManager))
}

func TestACommitThatKeepsFailingIsRolledBackAtTheDeadline(t *testing.T) {
	w := newWalk(t)
	w.request(pair.CAPI)
	w.acknowledge(pair.MAPI)
	w.failing = map[string]error{"Commit MachineAPI": errors.New("etcd is slow")}
	w.Expect(w.steps(all)).To(HaveExactElements("Announce", "Pause"))
	w.attempt.Overdue, w.attempt.Postponed = time.Minute, true
	w.Expect(w.steps(all)).To(HaveExactElements("RollBack"))
	w.Expect(w.verdict()).To(ContainSubstring("step Commit did not finish within 1m0s: etcd is slow"))
}
