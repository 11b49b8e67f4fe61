package cloud

import (
	"cmp"
	"encoding/json"
	"runtime"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// The Secrets that OpenShift's webhook names when a providerSpec does not.
const (
	defaultCredentialsSecret = "aws-cloud-credentials"
	defaultUserDataSecret    = "worker-user-data"
)

const specPath = "spec.providerSpec.value"

// decode reads a providerSpec as leniently as OpenShift does: keys match in any case, unknown ones are ignored and a
// number serves as a string. For a deletion it makes do with what it can read, if that says where the instance is.
func decode(spec mapiv1.ProviderSpec, deleting bool) (*mapiv1.AWSMachineProviderConfig, error) {
	config := &mapiv1.AWSMachineProviderConfig{}
	if spec.Value == nil || len(spec.Value.Raw) == 0 {
		return nil, misconfigured("%s is missing: give an AWSMachineProviderConfig", specPath)
	}
	err := json.Unmarshal(spec.Value.Raw, config)
	if err == nil {
		return config, nil
	}
	// The YAML decoder is much slower, but converts scalars to the type of their field.
	if coerced := (&mapiv1.AWSMachineProviderConfig{}); yaml.Unmarshal(spec.Value.Raw, coerced) == nil {
		return coerced, nil
	}
	var whereabouts struct {
		Placement         struct{ Region string }
		CredentialsSecret corev1.LocalObjectReference
	}
	if deleting && json.Unmarshal(spec.Value.Raw, &whereabouts) == nil {
		config.Placement.Region, config.CredentialsSecret = whereabouts.Placement.Region, &whereabouts.CredentialsSecret
		return config, nil
	}
	return nil, misconfigured("%s is malformed: %v", specPath, err)
}

// applyDefaults does in memory what OpenShift's webhook does on creation, if it is running.
func applyDefaults(config *mapiv1.AWSMachineProviderConfig, region string) {
	instanceType := "m5.large"
	if runtime.GOARCH == "arm64" {
		instanceType = "m6g.large"
	}
	config.InstanceType = cmp.Or(config.InstanceType, instanceType)
	config.Placement.Region = cmp.Or(config.Placement.Region, region)
}
