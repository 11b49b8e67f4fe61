package admin

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/pkg/release"
	"github.com/machine-handover/machine-handover/sandbox"
)

// repository returns twelve sets that differ as a real fleet's do, and a Machine without a set.
func repository(t *f.T) (objects []client.Object) {
	type config = mapiv1.AWSMachineProviderConfig
	add := func(name string, replicas int32, change func(*mapiv1.MachineSet, *config)) {
		set := t.WorkerSet("-"+name, "", replicas)
		t.Configure(&set.Spec.Template.Spec, func(c *config) {
			c.MetadataServiceOptions.Authentication = mapiv1.MetadataServiceAuthenticationRequired
			change(set, c)
		})
		set.APIVersion, set.Kind = mapiv1.GroupVersion.String(), "MachineSet"
		objects = append(objects, set)
	}
	add("api", 2, func(*mapiv1.MachineSet, *config) {})
	add("batch", 1, func(set *mapiv1.MachineSet, _ *config) { f.Autoscaled(set) })
	add("cache", 1, func(set *mapiv1.MachineSet, _ *config) {
		set.Spec.DeletePolicy, set.Spec.MinReadySeconds = string(mapiv1.OldestMachineSetDeletePolicy), 1
	})
	add("db", 1, func(set *mapiv1.MachineSet, _ *config) {
		set.Spec.Template.Spec.LifecycleHooks.PreDrain = []mapiv1.LifecycleHook{{Name: "Failover", Owner: "db-operator"}}
	})
	add("gpu", 1, func(set *mapiv1.MachineSet, c *config) {
		if c.InstanceType = "g4dn.xlarge"; !env.Limits().Lacks(release.Taints) {
			set.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule}}
		}
	})
	add("idle", 0, func(set *mapiv1.MachineSet, _ *config) {
		f.Autoscaled(set)
		set.Spec.Template.Spec.Labels = map[string]string{"example.com/pool": "idle"}
	})
	add("infra", 1, func(set *mapiv1.MachineSet, _ *config) {
		set.Spec.Template.Spec.Labels = map[string]string{"node-role.kubernetes.io/infra": ""}
	})
	add("ledger", 1, func(set *mapiv1.MachineSet, _ *config) {
		set.Annotations = map[string]string{"argocd.argoproj.io/sync-options": "Prune=false", "argocd.argoproj.io/tracking-id": "nodes:ledger"}
	})
	add("logs", 1, func(_ *mapiv1.MachineSet, c *config) {
		c.BlockDevices = append(c.BlockDevices, mapiv1.BlockDeviceMappingSpec{DeviceName: new("/dev/sdb"), EBS: &mapiv1.EBSBlockDeviceSpec{VolumeSize: new(int64(500))}})
	})
	add("search", 1, func(set *mapiv1.MachineSet, _ *config) {
		set.Labels["kustomize.toolkit.fluxcd.io/name"], set.Spec.AuthoritativeAPI = "nodes", f.MAPI
	})
	add("spot", 1, func(_ *mapiv1.MachineSet, c *config) { c.SpotMarketOptions = &mapiv1.SpotMarketOptions{} })
	add("web", 1, func(_ *mapiv1.MachineSet, c *config) {
		c.Tags = append(c.Tags, mapiv1.TagSpecification{Name: "team", Value: "web"})
	})
	bastion := t.Worker("-bastion", "")
	bastion.APIVersion, bastion.Kind, bastion.Spec = mapiv1.GroupVersion.String(), "Machine", objects[0].(*mapiv1.MachineSet).Spec.Template.Spec
	return append(objects, bastion, &mapiv1.MachineHealthCheck{
		TypeMeta:   metav1.TypeMeta{APIVersion: mapiv1.GroupVersion.String(), Kind: "MachineHealthCheck"},
		ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.MAPINamespace, Name: t.Name + "-api"},
		Spec: mapiv1.MachineHealthCheckSpec{
			Selector:            metav1.LabelSelector{MatchLabels: map[string]string{sandbox.SetLabel: t.Name + "-api"}},
			UnhealthyConditions: []mapiv1.UnhealthyCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Timeout: metav1.Duration{Duration: 5 * time.Minute}}},
		},
	})
}

// commit writes the objects as base/, with an overlay prod/ that patches one set.
func commit(dir string, objects []client.Object) {
	files := map[string]string{"base/kustomization.yaml": "resources:\n", "prod/kustomization.yaml": `resources: [../base]
patches:
  - target: {kind: MachineSet, name: .*-cache}
    patch: |
      - {op: replace, path: /spec/template/spec/providerSpec/value/instanceType, value: r5.large}
`}
	for i, obj := range objects {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		Expect(err).NotTo(HaveOccurred())
		delete(fields, "status")
		text, err := yaml.Marshal(fields)
		Expect(err).NotTo(HaveOccurred())
		files[fmt.Sprintf("base/%d.yaml", i)] = string(text)
		files["base/kustomization.yaml"] += fmt.Sprintf("  - %d.yaml\n", i)
	}
	for name, text := range files {
		Expect(os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o755)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)).To(Succeed())
	}
}
