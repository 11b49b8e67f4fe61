package mapimachine_test

import (
	"net/url"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/cloud"
)

// These tests are about what EC2 does when things go wrong.

func TestAMachineThatIsEditedWhileItWaitsForCapacityLaunches(t *testing.T) {
	for _, code := range []string{"InsufficientInstanceCapacity", "VcpuLimitExceeded"} {
		t.Run(code, func(t *testing.T) {
			s := newSubject(t)
			s.onEC2(func(a *account) { a.refusal = code })
			s.create(`{}`, "")
			s.Eventually(s.condition("InstanceExists")).Should(ContainSubstring(code))
			s.patch(s.machine(), `{"spec": {"providerSpec": {"value": {"instanceType": "c7i.large"}}}}`)
			s.onEC2(func(a *account) { a.refusal = "" })
			s.Eventually(s.phase).Should(Equal("Provisioned"))
			s.Expect(s.instances()).To(Equal([]string{"running"}))
			s.Expect(s.machine().Annotations).NotTo(HaveKey(cloud.AttemptAnnotation))
		})
	}
}

func TestAnInstanceThatEndedBehindALostReplyFailsItsMachineWithTheReason(t *testing.T) {
	s := newSubject(t)
	s.onEC2(func(a *account) { a.hidden, a.losesReplies = true, true })
	s.create(`{}`, "")
	s.Eventually(s.instances).Should(HaveLen(1))
	s.onEC2(func(a *account) {
		a.instances[0].state, a.instances[0].reason, a.losesReplies = "terminated", "Client.InvalidKMSKey.InvalidState", false
	})
	s.Eventually(s.condition("InstanceExists")).Should(ContainSubstring("IdempotentInstanceTerminated"))
	s.onEC2(func(a *account) { a.hidden = false })
	s.Eventually(s.phase).Should(Equal("Failed"))
	s.Expect(s.machine().Status.ErrorMessage).To(HaveValue(ContainSubstring("InvalidKMSKey")))
}

func TestTheInstallersControlPlaneInstanceIsFoundDespiteCAPAsTag(t *testing.T) {
	for role, want := range map[string]int{"master": 1, "worker": 2} {
		t.Run(role, func(t *testing.T) {
			s := newSubject(t)
			s.onEC2(func(a *account) {
				a.add("running", url.Values{}).tags = map[string]string{"Name": s.name, "sigs.k8s.io/cluster-api-provider-aws/cluster/demo": "owned"}
			})
			s.create(`{metadata: {labels: {machine.openshift.io/cluster-api-machine-role: `+role+`}}}`, "")
			s.Eventually(s.phase).Should(Equal("Provisioned"))
			s.Expect(s.instances()).To(HaveLen(want))
		})
	}
}

func TestAHostWhoseAllocationWentUnansweredIsReleased(t *testing.T) {
	s := newSubject(t)
	hosts := func() (ids []string) {
		s.onEC2(func(a *account) { ids = a.hosts })
		return ids
	}
	s.onEC2(func(a *account) { a.losesReplies = true })
	s.create(`{}`, dynamicHost)
	s.Eventually(hosts).Should(HaveLen(1))
	s.delete()
	s.Eventually(s.phase).Should(Equal("Deleting"))
	s.onEC2(func(a *account) { a.losesReplies = false })
	s.Eventually(s.machine).Should(BeNil())
	s.Expect(hosts()).To(BeEmpty())
}
