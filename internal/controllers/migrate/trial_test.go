package migrate

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"

	"github.com/machine-handover/machine-handover/internal/core/pair"
)

func TestARefusalStandsWhileNoTrialCanBeMade(t *testing.T) {
	g, refusal, set := NewWithT(t), errors.New("not allowed here"), &mapiv1.MachineSet{}
	var trial failedTrial
	trial.note(&pair.Pair{MAPI: set, Rejection: refusal}, time.Now().Add(-time.Hour))

	due := &pair.Pair{MAPI: set}
	trial.recall(due, time.Now())
	g.Expect(due.Rejection).To(Succeed(), "it is time to try again")
	trial.uphold(due)
	g.Expect(due.Rejection).To(MatchError(refusal))

	set.Generation++
	edited := &pair.Pair{MAPI: set}
	trial.uphold(edited)
	g.Expect(edited.Rejection).To(Succeed(), "the edit may have removed the cause")
}
