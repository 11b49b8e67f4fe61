package migrate

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	contract "sigs.k8s.io/cluster-api/api/core/v1beta1" //nolint:staticcheck // CAPA's conditions are of this version.
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/driver"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
)

func TestAGoodVerdictStandsWhileItIsRenewedAndNoLonger(t *testing.T) {
	for left, want := range map[time.Duration]struct {
		fit  bool
		asks int
	}{fitFor: {true, 0}, renewAhead: {true, 1}, 0: {false, 1}} {
		g, e := NewWithT(t), &examiner{asked: make(chan struct{}, 1), expires: time.Now().Add(left)}
		g.Expect(e.verdict(&cluster.Facts{Platform: aws.Platform{}}) == nil).To(Equal(want.fit), "%s", left)
		g.Expect(e.asked).To(HaveLen(want.asks), "%s", left)
	}
}

func TestOnlyANewAdoptionShowsThatTheProviderWorks(t *testing.T) {
	g, e := NewWithT(t), &examiner{driver: &driver.Driver{Cluster: cluster.Source{Platform: aws.Platform{}}}}
	mirror, adopted := &awsv1.AWSMachine{}, &awsv1.AWSMachine{}
	adopted.Status.Conditions = contract.Conditions{{Type: awsv1.SecurityGroupsReadyCondition, Status: corev1.ConditionTrue}}
	for _, unchanged := range []*awsv1.AWSMachine{mirror, adopted} {
		e.noteAdoption(t.Context(), event.UpdateEvent{ObjectOld: unchanged, ObjectNew: unchanged}, nil)
	}
	g.Expect(e.adopting()).To(BeFalse())
	e.noteAdoption(t.Context(), event.UpdateEvent{ObjectOld: mirror, ObjectNew: adopted}, nil)
	g.Expect(e.adopting()).To(BeTrue())
}
