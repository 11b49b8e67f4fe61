package mapimachine_test

import (
	"net/url"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

const (
	recordedOptions = `{"version":1,"httpTokens":"required","httpPutResponseHopLimit":2}`
	dynamicHost     = `placement: {tenancy: host, host: {affinity: DedicatedHost, dedicatedHost: {allocationStrategy: Dynamic}}}`
)

func (s subject) providerStatus() string {
	if raw := s.machine().Status.ProviderStatus; raw != nil {
		return string(raw.Raw)
	}
	return ""
}

// metrics returns the names of those that have a series for the Machine.
func (s subject) metrics() (names []string) {
	families, err := ctrlmetrics.Registry.Gather()
	s.Expect(err).NotTo(HaveOccurred())
	for _, family := range families {
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				if label.GetValue() == s.name {
					names = append(names, family.GetName())
				}
			}
		}
	}
	return names
}

func TestWhatALaunchWrites(t *testing.T) {
	s := newSubject(t)
	s.onEC2(func(a *account) { a.staysPending = true })
	s.create(`{}`, `instanceType: c7i.large, spotMarketOptions: {}`)
	written := string(s.machine().Spec.ProviderSpec.Value.Raw)
	id := "i-" + s.name + "-0"
	s.Eventually(s.providerStatus).Should(ContainSubstring(`"instanceId":"` + id + `","instanceState":"pending"`))
	s.Consistently(s.phase).Should(Equal("Provisioning"))

	s.onEC2(func(a *account) { a.staysPending = false })
	s.Eventually(s.phase).Should(Equal("Provisioned"))
	machine := s.machine()
	s.Expect(machine.Finalizers).To(ConsistOf("machine.machine.openshift.io"))
	s.Expect(machine.Spec.ProviderID).To(HaveValue(Equal("aws:///us-east-1a/" + id)))
	s.Expect(machine.Spec.ProviderSpec.Value.Raw).To(MatchJSON(written), "defaults stay out of the admin's spec")
	s.Expect(machine.Labels).To(Equal(map[string]string{
		"machine.openshift.io/region": "us-east-1", "machine.openshift.io/zone": "us-east-1a",
		"machine.openshift.io/instance-type": "c7i.large", "machine.openshift.io/interruptible-instance": "",
	}))
	s.Expect(machine.Spec.Labels).To(Equal(map[string]string{"machine.openshift.io/interruptible-instance": ""}))
	s.Expect(machine.Annotations).To(Equal(map[string]string{
		"machine.openshift.io/instance-state": "running", keys.MetadataOptionsAnnotation: recordedOptions,
	}))
	s.Expect(machine.Status.Addresses).To(ConsistOf(HaveField("Type", corev1.NodeInternalIP)))
	s.Expect(machine.Status.LastUpdated).NotTo(BeNil())
	s.Expect(s.providerStatus()).To(And(ContainSubstring("MachineCreationSucceeded"), ContainSubstring(`"instanceState":"running"`)))
	for _, kind := range []mapiv1.ConditionType{"InstanceExists", "Drainable", "Terminable"} {
		s.Expect(s.condition(kind)()).To(Equal("True/: "))
	}
	s.Expect(s.condition("Paused")()).To(HavePrefix("False/AuthoritativeAPIMachineAPI"))
	s.Eventually(s.events).Should(ConsistOf("Create: Launched instance " + id))
	s.Expect(s.metrics()).To(ConsistOf("mapi_machine_created_timestamp_seconds"))
	s.Consistently(s.machine).Should(HaveField("ResourceVersion", machine.ResourceVersion))
}

func TestAnInstanceThatDiesWhilePendingFailsItsMachine(t *testing.T) {
	s := newSubject(t)
	s.onEC2(func(a *account) { a.staysPending = true })
	s.create(`{}`, "")
	s.Eventually(s.instances).Should(HaveLen(1))
	s.onEC2(func(a *account) {
		a.instances[0].state, a.instances[0].reason = "shutting-down", "Client.InvalidKMSKey.InvalidState"
	})
	s.Eventually(s.phase).Should(Equal("Failed"))
	s.Expect(s.machine().Status.ErrorReason).To(HaveValue(Equal(mapiv1.InvalidConfigurationMachineError)))
	s.Expect(s.machine().Status.ErrorMessage).To(HaveValue(ContainSubstring("InvalidKMSKey")))
	s.Expect(s.machine().Annotations).To(HaveKeyWithValue("machine.openshift.io/instance-state", "Unknown"))
	s.Expect(s.providerStatus()).To(ContainSubstring(`"instanceState":"Unknown"`))
}

func TestAnInstanceThatNeverAppearsEndsInFailed(t *testing.T) {
	s := newSubject(t)
	s.onEC2(func(a *account) { a.hidden = true })
	s.create(`{}`, "")
	s.Eventually(s.instances).Should(HaveLen(1))
	s.Consistently(s.phase).Should(Equal("Provisioning"))
	s.Eventually(s.phase).Should(Equal("Failed"))
	s.Expect(s.machine().Status.ErrorMessage).To(HaveValue(ContainSubstring("EC2 does not list the instance")))
	s.Expect(s.launchCalls()).To(Equal(1))
}

func TestARecordedIDIsNeverLaunchedAgain(t *testing.T) {
	s := newSubject(t)
	s.create(`{spec: {providerID: "aws:///us-east-1a/i-long-gone"}}`, "")
	s.Eventually(s.phase).Should(Equal("Failed"))
	s.Expect(s.machine().Status.ErrorReason).To(BeNil())
	s.Expect(s.condition("InstanceExists")()).To(HavePrefix("False/InstanceMissing"))
	s.delete()
	s.Eventually(s.machine).Should(BeNil())
	s.Expect(s.launchCalls()).To(BeZero())
}

func TestAnEditAfterALostReplyLaunchesNoSecondInstance(t *testing.T) {
	s := newSubject(t)
	s.onEC2(func(a *account) { a.hidden, a.losesReplies = true, true })
	s.create(`{}`, "")
	s.Eventually(s.condition("InstanceExists")).Should(HavePrefix("False/InstanceNotCreated: RunInstances"))
	s.patch(s.machine(), `{"spec": {"providerSpec": {"value": {"instanceType": "c7i.large"}}}}`)
	s.onEC2(func(a *account) { a.losesReplies = false })
	s.Eventually(s.condition("InstanceExists")).Should(ContainSubstring("edited while a launch may have been under way"))
	s.onEC2(func(a *account) { a.hidden = false })
	s.Eventually(s.phase).Should(Equal("Provisioned"))
	s.Expect(s.instances()).To(Equal([]string{"running"}))
}

func TestADeletionWaitsForAnInstanceThatEC2DoesNotListYet(t *testing.T) {
	for name, replyLost := range map[string]bool{"with its id": false, "after a lost reply": true} {
		t.Run(name, func(t *testing.T) {
			s := newSubject(t)
			s.onEC2(func(a *account) { a.hidden, a.losesReplies = true, replyLost })
			s.create(`{}`, "")
			s.Eventually(s.instances).Should(HaveLen(1))
			s.delete()
			s.Eventually(s.condition("InstanceExists")).Should(ContainSubstring("Waiting to see"))
			s.onEC2(func(a *account) { a.hidden = false })
			s.Eventually(s.machine).Should(BeNil())
			s.Expect(s.instances()).To(Equal([]string{"terminated"}))
		})
	}
}

func TestInstancesThatOthersLaunchedAreTakenOver(t *testing.T) {
	s := newSubject(t)
	s.onEC2(func(a *account) { a.add("running", url.Values{}).tags["Name"] = s.name })
	s.create(`{}`, `tags: [{name: team, value: red}]`)

	untagged := s.another()
	untagged.onEC2(func(a *account) { a.add("stopped", url.Values{}) })
	untagged.create(`{spec: {providerID: "aws://us-east-1a/i-`+untagged.name+`-0"}}`, "")

	for _, s := range []subject{s, untagged} {
		s.Eventually(s.phase).Should(Equal("Provisioned"))
		s.Expect(s.machine().Annotations).To(HaveKeyWithValue(keys.MetadataOptionsAnnotation, recordedOptions))
		s.Expect(s.launchCalls()).To(BeZero())
	}
	s.Eventually(s.events).Should(ContainElement(HavePrefix("Update: ")))
	s.onEC2(func(a *account) { s.Expect(a.instances[0].tags).To(HaveKeyWithValue("team", "red")) })
}

func TestANamesakesTerminatedInstanceIsNotTakenOver(t *testing.T) {
	s := newSubject(t)
	s.onEC2(func(a *account) { a.add("terminated", url.Values{}).tags["Name"] = s.name })
	s.create(`{}`, "")
	s.Eventually(s.phase).Should(Equal("Provisioned"))
	s.Expect(s.instances()).To(Equal([]string{"terminated", "running"}))
}

func TestAnAllocatedHostIsReleased(t *testing.T) {
	s := newSubject(t)
	hosts := func() (ids []string) {
		s.onEC2(func(a *account) { ids = a.hosts })
		return ids
	}
	s.create(`{}`, dynamicHost)
	s.Eventually(s.phase).Should(Equal("Provisioned"))
	s.Expect(hosts()).To(HaveLen(1))
	s.Expect(s.providerStatus()).To(ContainSubstring(`"dedicatedHost":{"id":"h-` + s.name + `"}`))
	s.delete()
	s.Eventually(s.machine).Should(BeNil())
	s.Expect(hosts()).To(BeEmpty())

	s = s.another()
	s.onEC2(func(a *account) { a.refusal = "InvalidParameterValue" })
	s.create(`{}`, dynamicHost)
	s.Eventually(s.phase).Should(Equal("Failed"))
	s.Eventually(hosts).Should(BeEmpty())
	s.Expect(s.machine().Status.ErrorMessage).To(HaveValue(Equal("RunInstances: InvalidParameterValue: EC2 explains")))
	s.Expect(s.metrics()).To(ContainElement("mapi_instance_create_failed"))
	s.delete()
	s.Eventually(s.metrics).Should(BeEmpty())
}

func TestAMachineWaitsForItsSecrets(t *testing.T) {
	s := newSubject(t)
	fields := `credentialsSecret: {name: ` + s.name + `-keys}, userDataSecret: {name: ` + s.name + `-data}`
	s.create(`{}`, fields)
	s.Eventually(s.condition("InstanceExists")).Should(HavePrefix("Unknown/ErrorCheckingProvider: the Secret default/" + s.name + "-keys does not exist"))

	impatient := s.another()
	impatient.create(`{}`, fields)
	s.Eventually(impatient.machine).Should(HaveField("Finalizers", HaveLen(1)))
	impatient.delete()
	s.Eventually(impatient.machine).Should(BeNil())

	s.Expect(api.Create(s.ctx, secret(s.name+"-keys", someKeys))).To(Succeed())
	s.Eventually(s.condition("InstanceExists")).Should(HavePrefix("False/InstanceNotCreated: the Secret default/" + s.name + "-data does not exist"))
	s.Expect(api.Create(s.ctx, secret(s.name+"-data", map[string]string{"userData": "{}"}))).To(Succeed())
	s.Eventually(s.phase).Should(Equal("Provisioned"))
}
