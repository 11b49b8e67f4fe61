package convert

import (
	"cmp"
	"fmt"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"k8s.io/utils/ptr"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
)

const (
	smallestVolume               = 8
	minThroughput, maxThroughput = 125, 2000
)

func needsIOPS(t awsv1.VolumeType) bool { return t == awsv1.VolumeTypeIO1 || t == awsv1.VolumeTypeIO2 }

func (s awsScope) volumesToCAPI(devices []mapiv1.BlockDeviceMappingSpec, spec *awsv1.AWSMachineSpec) {
	sawRoot := false
	for i, device := range devices {
		path, name := item(s.root+"blockDevices", i), ptr.Deref(device.DeviceName, "")
		if device.EBS == nil {
			s.noEffect(path, "Machine API skips a device without ebs")
			continue
		}
		forSet(s.ignoredByMAPI, path, field{".noDevice", device.NoDevice != nil}, field{".virtualName", ptr.Deref(device.VirtualName, "") != ""})
		if name == "" && sawRoot {
			s.block(CodeMissingField, path+".deviceName", "only the root volume may go without a name", "name the device")
			continue
		}
		volume := s.volumeToCAPI(path+".ebs.", name, device.EBS)
		if name == "" {
			sawRoot, spec.RootVolume = true, volume
		} else if volume != nil {
			spec.NonRootVolumes = append(spec.NonRootVolumes, *volume)
		}
	}
}

// volumeToCAPI returns nil for a volume that CAPA would not accept.
func (s awsScope) volumeToCAPI(prefix, name string, ebs *mapiv1.EBSBlockDeviceSpec) *awsv1.Volume {
	volume := &awsv1.Volume{
		DeviceName:    name,
		Size:          ptr.Deref(ebs.VolumeSize, 0),
		Type:          awsv1.VolumeType(ptr.Deref(ebs.VolumeType, "")),
		Encrypted:     ebs.Encrypted,
		EncryptionKey: s.keyToCAPI(prefix, ebs),
	}
	volume.IOPS = s.iops(prefix+"iops", volume.Type, ptr.Deref(ebs.Iops, 0))
	volume.Throughput = lo.EmptyableToPtr(s.throughput(prefix+"throughputMib", volume.Type, int64(ptr.Deref(ebs.ThroughputMib, 0))))

	if !ptr.Deref(ebs.DeprecatedDeleteOnTermination, true) { //nolint:staticcheck // Manifests still have it.
		if path := prefix + "deleteOnTermination"; name == "" {
			s.noEffect(path, "both APIs delete the root volume with its instance")
		} else {
			s.block(CodeNoCounterpart, path, "CAPA deletes every volume with its instance",
				"keep the data in a PersistentVolume, and remove the field; current Machine API releases ignore it too")
		}
	}

	fit := true
	if ebs.VolumeSize == nil {
		s.block(CodeMissingField, prefix+"volumeSize", "CAPA cannot take a volume's size from its snapshot", "give the size in GiB")
		fit = false
	} else if volume.Size < smallestVolume {
		s.block(CodeInvalidValue, prefix+"volumeSize", fmt.Sprintf("CAPA makes no volume under %d GiB", smallestVolume), "raise it")
		fit = false
	}
	if needsIOPS(volume.Type) && volume.IOPS == 0 {
		s.block(CodeMissingField, prefix+"iops", fmt.Sprintf("a volume of type %s needs it", volume.Type), "give the IOPS, or use gp3")
		fit = false
	}
	if !fit {
		return nil
	}
	return volume
}

func (s awsScope) keyToCAPI(prefix string, ebs *mapiv1.EBSBlockDeviceSpec) string {
	key := ptr.Deref(ebs.KMSKey.ID, "")
	arn := ptr.Deref(ebs.KMSKey.ARN, "")
	forSet(s.ignoredByMAPI, prefix, field{"kmsKey.arn", key != "" && arn != ""}, field{"kmsKey.filters", len(ebs.KMSKey.Filters) > 0})
	key = cmp.Or(key, arn)
	if key != "" && !ptr.Deref(ebs.Encrypted, false) {
		s.warn(CodeLaunchDiffers, prefix+"encrypted", "CAPA turns encryption on when a key is given", "set it to true")
	}
	if key != "" && s.isSet {
		s.warn(CodeRightsDiffer, prefix+"kmsKey", "CAPA launches as another IAM principal than Machine API, and OpenShift does not request kms:ReEncrypt* for it",
			"make sure that the key's policy admits that principal, and grant it the right")
	}
	return key
}

// iops returns the IOPS that Machine API passes to EC2.
func (s awsScope) iops(path string, kind awsv1.VolumeType, iops int64) int64 {
	if iops > 0 && !needsIOPS(kind) && kind != awsv1.VolumeTypeGP3 {
		s.noEffect(path, "Machine API drops it unless the volume's type is io1, io2 or gp3")
		return 0
	}
	return max(iops, 0)
}

// throughput returns the throughput that Machine API passes to EC2.
func (s awsScope) throughput(path string, kind awsv1.VolumeType, throughput int64) int64 {
	switch {
	case throughput == 0:
	case kind != awsv1.VolumeTypeGP3:
		s.noEffect(path, "Machine API drops it unless the volume's type is gp3")
	case throughput < minThroughput || throughput > maxThroughput:
		s.block(CodeInvalidValue, path, fmt.Sprintf("%d MiB/s is out of range", throughput), fmt.Sprintf("use %d to %d", minThroughput, maxThroughput))
	default:
		return throughput
	}
	return 0
}

func (s awsScope) volumesToMAPI(spec *awsv1.AWSMachineSpec) (devices []mapiv1.BlockDeviceMappingSpec) {
	if root := spec.RootVolume; root != nil {
		if root.DeviceName != "" {
			s.noEffect(s.root+"rootVolume.deviceName", "both APIs take it from the image")
		}
		devices = append(devices, mapiv1.BlockDeviceMappingSpec{EBS: s.volumeToMAPI(s.root+"rootVolume.", *root)})
	}
	for i, volume := range spec.NonRootVolumes {
		prefix := item(s.root+"nonRootVolumes", i) + "."
		if volume.DeviceName == "" {
			s.block(CodeMissingField, prefix+"deviceName", "Machine API would take it for the root volume", "name the device")
			continue
		}
		devices = append(devices, mapiv1.BlockDeviceMappingSpec{DeviceName: &volume.DeviceName, EBS: s.volumeToMAPI(prefix, volume)})
	}
	return devices
}

func (s awsScope) volumeToMAPI(prefix string, volume awsv1.Volume) *mapiv1.EBSBlockDeviceSpec {
	ebs := &mapiv1.EBSBlockDeviceSpec{
		VolumeSize:    &volume.Size,
		VolumeType:    lo.EmptyableToPtr(string(volume.Type)),
		Encrypted:     volume.Encrypted,
		Iops:          lo.EmptyableToPtr(s.iops(prefix+"iops", volume.Type, volume.IOPS)),
		ThroughputMib: lo.EmptyableToPtr(int32(s.throughput(prefix+"throughput", volume.Type, ptr.Deref(volume.Throughput, 0)))),
	}
	if key := volume.EncryptionKey; strings.HasPrefix(key, "arn:") {
		ebs.KMSKey.ARN, ebs.Encrypted = &key, ptr.To(true)
	} else if key != "" {
		ebs.KMSKey.ID, ebs.Encrypted = &key, ptr.To(true)
	}
	return ebs
}
