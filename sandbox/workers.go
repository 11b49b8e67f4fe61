package sandbox

import (
	"cmp"
	"encoding/json"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Labels that the installer puts on workers.
const (
	SetLabel  = "machine.openshift.io/cluster-api-machineset"
	RoleLabel = "machine.openshift.io/cluster-api-machine-role"
	TypeLabel = "machine.openshift.io/cluster-api-machine-type"
)

// WorkerSet returns a set as the installer writes it, which launches in this sandbox. It is not created.
func (s *Sandbox) WorkerSet(name string, replicas int32, changes ...func(*mapiv1.AWSMachineProviderConfig)) *mapiv1.MachineSet {
	config := s.workerConfig()
	for _, change := range changes {
		change(config)
	}
	providerSpec, err := json.Marshal(config)
	utilruntime.Must(err)
	return InstallerSet(ClusterName, name, replicas, mapiv1.ProviderSpec{Value: &runtime.RawExtension{Raw: providerSpec}})
}

// InstallerSet returns a worker set with the labels and the selector that the installer gives one.
func InstallerSet(cluster, name string, replicas int32, providerSpec mapiv1.ProviderSpec) *mapiv1.MachineSet {
	return &mapiv1.MachineSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: MAPINamespace, Name: name, Labels: map[string]string{mapiv1.MachineClusterIDLabel: cluster}},
		Spec: mapiv1.MachineSetSpec{
			Replicas: &replicas,
			Selector: metav1.LabelSelector{MatchLabels: map[string]string{mapiv1.MachineClusterIDLabel: cluster, SetLabel: name}},
			Template: mapiv1.MachineTemplateSpec{
				ObjectMeta: mapiv1.ObjectMeta{Labels: map[string]string{
					mapiv1.MachineClusterIDLabel: cluster, SetLabel: name, RoleLabel: "worker", TypeLabel: "worker",
				}},
				Spec: mapiv1.MachineSpec{ProviderSpec: providerSpec},
			},
		},
	}
}

func (s *Sandbox) workerConfig() *mapiv1.AWSMachineProviderConfig {
	byName := func(name string) mapiv1.AWSResourceReference {
		return mapiv1.AWSResourceReference{Filters: []mapiv1.Filter{{Name: "tag:Name", Values: []string{name}}}}
	}
	return &mapiv1.AWSMachineProviderConfig{
		TypeMeta:           metav1.TypeMeta{APIVersion: mapiv1.GroupVersion.String(), Kind: "AWSMachineProviderConfig"},
		AMI:                mapiv1.AWSResourceReference{ID: new(cmp.Or(s.Account.AMI, "ami-0123456789abcdef0"))},
		InstanceType:       "m6i.xlarge",
		BlockDevices:       []mapiv1.BlockDeviceMappingSpec{{EBS: &mapiv1.EBSBlockDeviceSpec{Encrypted: new(true), VolumeSize: new(int64(120)), VolumeType: new("gp3")}}},
		IAMInstanceProfile: &mapiv1.AWSResourceReference{ID: new(InstanceProfile)},
		Placement:          mapiv1.Placement{Region: Region, AvailabilityZone: Zone},
		Subnet:             byName(SubnetName),
		SecurityGroups:     []mapiv1.AWSResourceReference{byName(SecurityGroupName)},
		Tags:               []mapiv1.TagSpecification{{Name: "kubernetes.io/cluster/" + ClusterName, Value: "owned"}},
		CredentialsSecret:  &corev1.LocalObjectReference{Name: CredentialsSecret},
		UserDataSecret:     &corev1.LocalObjectReference{Name: UserDataSecret},
	}
}
