package aws

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	contract "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// unknownInstance is how CAPA says that EC2 has answered, and has no instance of that id.
const unknownInstance = "failed to find instance by id"

func (Platform) Launched(infra client.Object) (bool, error) {
	status := infra.(*awsv1.AWSMachine).Status
	if status.FailureMessage != nil {
		return false, errors.New(*status.FailureMessage)
	}
	secured := false
	for _, c := range status.Conditions {
		// Ready only sums up the others.
		if c.Status == corev1.ConditionFalse && c.Type != "Ready" && c.Severity == "Error" {
			return false, errors.New(cmp.Or(c.Message, c.Reason))
		}
		if c.Reason == awsv1.InstanceNotFoundReason && c.Message != "" {
			return false, errors.New(c.Message) // It could not even look for the instance.
		}
		secured = secured || c.Type == awsv1.SecurityGroupsReadyCondition && c.Status == corev1.ConditionTrue
	}
	return status.Ready && secured, nil
}

func (Platform) InstanceState(infra client.Object) string {
	if machine, isMachine := infra.(*awsv1.AWSMachine); isMachine {
		return string(lo.FromPtr(machine.Status.InstanceState))
	}
	return ""
}

// Adopted goes by the condition that CAPA sets last, and that a mirror lacks.
func (Platform) Adopted(infra client.Object) (bool, error) {
	machine := infra.(*awsv1.AWSMachine)
	groups := conditionOf(machine, awsv1.SecurityGroupsReadyCondition)
	if failure := cmp.Or(lo.FromPtr(machine.Status.FailureMessage), searchFailure(machine), groups.Message); failure != "" {
		return false, errors.New(failure)
	}
	return groups.Status == corev1.ConditionTrue, nil
}

func (Platform) Lost(infra client.Object) bool {
	machine, isMachine := infra.(*awsv1.AWSMachine)
	if !isMachine {
		return false
	}
	state := lo.FromPtr(machine.Status.InstanceState)
	return state == awsv1.InstanceStateShuttingDown || state == awsv1.InstanceStateTerminated || strings.Contains(searchFailure(machine), unknownInstance)
}

// NewProbe has no image either, without which CAPA launches nothing.
func (Platform) NewProbe() client.Object {
	return &awsv1.AWSMachine{Spec: awsv1.AWSMachineSpec{
		InstanceType: "none", ProviderID: new("aws:///none/i-00000000000000000"),
		Ignition: &awsv1.Ignition{StorageType: awsv1.IgnitionStorageTypeOptionUnencryptedUserData}, // OpenShift denies the default, cloud-init.
	}}
}

func (Platform) Probed(probe client.Object) (bool, error) {
	failure := searchFailure(probe.(*awsv1.AWSMachine))
	if failure == "" || strings.Contains(failure, unknownInstance) {
		return failure != "", nil
	}
	return false, errors.New(failure)
}

var tokenFile = regexp.MustCompile(`(?m)^\s*web_identity_token_file\s*=\s*(\S+)`)

func (Platform) TokenFile(credentials *corev1.Secret) string {
	return lo.LastOrEmpty(tokenFile.FindStringSubmatch(string(credentials.Data["credentials"])))
}

func searchFailure(machine *awsv1.AWSMachine) string {
	ready := conditionOf(machine, awsv1.InstanceReadyCondition)
	return lo.Ternary(ready.Reason == awsv1.InstanceNotFoundReason, ready.Message, "")
}

func conditionOf(machine *awsv1.AWSMachine, kind contract.ConditionType) contract.Condition {
	found, _ := lo.Find(machine.Status.Conditions, func(c contract.Condition) bool { return c.Type == kind })
	return found
}
