package handover

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

func TestThePauseGivesAnAWSMachineTheOwnerWithoutWhichCAPAIgnoresIt(t *testing.T) {
	g := NewWithT(t)
	p := &pair.Pair{Kind: pair.Machine, CAPI: &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "restored", UID: "1"}}, Infra: &awsv1.AWSMachine{}}

	writes := pauseWrites(p, pair.CAPI, p.Infra, safety.NewAttemptPause())

	g.Expect(writes).To(HaveLen(1))
	g.Expect(metav1.IsControlledBy(writes[0].After, p.CAPI)).To(BeTrue())
}
