package aws

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/equality"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

func (p Platform) Unlike(template, infra client.Object) (fields []string) {
	wanted, machine := p.NewMachine(template).(*awsv1.AWSMachine), infra.(*awsv1.AWSMachine).DeepCopy()
	// An instance's metadata options also come from AWS's defaults, so only one that falls short counts.
	if want, has := lo.FromPtr(wanted.Spec.InstanceMetadataOptions), lo.FromPtr(machine.Spec.InstanceMetadataOptions); want.HTTPTokens == awsv1.HTTPTokensStateRequired &&
		has.HTTPTokens != want.HTTPTokens || want.HTTPPutResponseHopLimit > max(1, has.HTTPPutResponseHopLimit) {
		fields = append(fields, metadataOptions)
	}
	a, b := reflect.ValueOf(launchOf(wanted)), reflect.ValueOf(launchOf(machine))
	for field := range a.Type().Fields() {
		if !equality.Semantic.DeepEqual(a.FieldByIndex(field.Index).Interface(), b.FieldByIndex(field.Index).Interface()) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			fields = append(fields, name)
		}
	}
	return fields
}

// launchOf strips a machine of what the launch, a webhook, a policy or another converter adds to its template.
func launchOf(machine *awsv1.AWSMachine) awsv1.AWSMachineSpec {
	spec := machine.Spec
	spec.ProviderID, spec.InstanceID, spec.InstanceMetadataOptions = nil, nil, nil
	spec.Ignition, spec.CloudInit, spec.UncompressedUserData = nil, awsv1.CloudInit{}, nil
	hinted := strings.Split(strings.TrimPrefix(machine.Annotations[keys.HintedGroupsAnnotation], "v1/"), ",")
	spec.AdditionalSecurityGroups = slices.DeleteFunc(spec.AdditionalSecurityGroups, func(group awsv1.AWSResourceReference) bool {
		return group.ID != nil && slices.Contains(hinted, *group.ID)
	})
	maps.DeleteFunc(spec.AdditionalTags, func(key, _ string) bool { return strings.HasPrefix(key, awsv1.NameKubernetesAWSCloudProviderPrefix) })
	if spec.HostID == nil && spec.DynamicHostAllocation == nil {
		spec.HostAffinity = nil
	}
	if spec.MarketType == awsv1.MarketTypeOnDemand || spec.SpotMarketOptions != nil {
		spec.MarketType = ""
	}
	return spec
}
