package mapimachine_test

import (
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

const announce = `{"status": {"authoritativeAPI": "Migrating", "synchronizedAPI": "MachineAPI", "synchronizedGeneration": 0}}`

func TestAPauseIsAcknowledgedOnlyAfterTheLaunchInFlight(t *testing.T) {
	s := newSubject(t)
	launching := make(chan struct{})
	finish := sync.OnceFunc(func() { close(launching) })
	defer finish()
	s.onEC2(func(a *account) { a.launching = launching })
	s.create(`{}`, "")
	s.Eventually(s.instances).Should(HaveLen(1))
	s.patch(s.machine(), announce)
	s.Consistently(s.condition("Paused")).Should(HavePrefix("False"))

	finish()
	s.Eventually(s.condition("Paused")).Should(HavePrefix("True/AuthoritativeAPINotMachineAPI"))
	s.Expect(s.providerStatus()).To(ContainSubstring("i-"+s.name), "the id outlasts the conflict with the announcement")
	s.Expect(s.machine().Status.AuthoritativeAPI).To(Equal(mapi.Migrating))
}

func TestAMirrorIsNamedOnItsNodeAndNeitherLaunchedNorTornDown(t *testing.T) {
	s := newSubject(t)
	s.create(`{metadata: {finalizers: [`+keys.SyncFinalizer+`]}, spec: {authoritativeAPI: ClusterAPI}}`, "")
	s.Eventually(s.condition("Paused")).Should(HavePrefix("True"))
	s.Expect(s.machine().Status.AuthoritativeAPI).To(Equal(mapi.ClusterAPI))
	s.patch(s.machine(), `{"spec": {"providerID": "aws:///us-east-1a/i-`+s.name+`-0"}}`)
	s.register(nil)
	s.Eventually(s.condition("NodeLinked")).Should(HavePrefix("True"))
	s.delete()

	machine, node := s.machine(), s.node()
	s.Consistently(s.machine).Should(Equal(machine))
	s.Expect(machine.Finalizers).To(ConsistOf(keys.SyncFinalizer))
	s.Expect(machine.Status.NodeRef).To(BeNil())
	s.Expect(node.Annotations).To(Equal(map[string]string{"machine.openshift.io/machine": namespace + "/" + s.name}))
	s.Expect(s.node()).To(Equal(node))
	s.Expect(s.launchCalls()).To(BeZero())
}

func TestADeletionOutlastsAnAbandonedHandover(t *testing.T) {
	s := newSubject(t)
	s.run(`{metadata: {finalizers: [`+keys.SyncFinalizer+`]}}`, nil)
	s.patch(s.machine(), announce)
	s.Eventually(s.condition("Paused")).Should(HavePrefix("True"))
	s.delete()
	s.Consistently(s.instances).Should(Equal([]string{"running"}))

	s.Expect(api.Create(s.ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: lease.ForMachine(s.name)},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("dead"), LeaseDurationSeconds: new(int32(1))},
	})).To(Succeed())
	s.Eventually(s.machine).Should(BeNil())
	s.Expect(s.instances()).To(Equal([]string{"terminated"}))
	s.Expect(s.node()).To(BeNil())
	s.Eventually(s.events).Should(ContainElement(HavePrefix("HandoverRolledBack: MachineAPI stays in charge")))
}
