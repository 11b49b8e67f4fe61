package plan_test

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/internal/testing/conversioncases"
)

func TestASeededMachineCannotVanishBeforeClusterAPIHasSeenIt(t *testing.T) {
	g, example := NewWithT(t), conversioncases.Case{}
	facts := &cluster.Facts{Platform: aws.Platform{}, Converter: example.Converter(), Cluster: &clusterv1.Cluster{}}
	step, err := plan.Seed(&pair.Pair{Kind: pair.Machine, Facts: facts, MAPI: example.MAPIMachine()})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(step.Writes).To(HaveLen(1))
	g.Expect(step.Writes[0].After.GetFinalizers()).To(ConsistOf(clusterv1.MachineFinalizer))
}
