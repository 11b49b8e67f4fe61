package test

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
)

// kind is a kind that can be a mirror, with the least spec that its CRD accepts and an edit to that spec.
type kind struct{ apiVersion, name, namespace, spec, edit string }

const capiMachineSpec = `{clusterName: c, bootstrap: {dataSecretName: s}, infrastructureRef: {apiGroup: g, kind: K, name: i}}`

var (
	mapiMachine = kind{"machine.openshift.io/v1beta1", "Machine", mapiNamespace,
		`{authoritativeAPI: ClusterAPI, providerSpec: {value: {instanceType: small}}}`, `providerSpec: {value: {instanceType: big}}`}
	mapiSet     = kind{"machine.openshift.io/v1beta1", "MachineSet", mapiNamespace, `{authoritativeAPI: ClusterAPI, template: {spec: {}}}`, `replicas: 5`}
	capiMachine = kind{"cluster.x-k8s.io/v1beta2", "Machine", capiNamespace, capiMachineSpec, `failureDomain: b`}
	capiSet     = kind{"cluster.x-k8s.io/v1beta2", "MachineSet", capiNamespace,
		`{clusterName: c, selector: {}, template: {spec: ` + capiMachineSpec + `}}`, `replicas: 5`}
	awsMachine = kind{"infrastructure.cluster.x-k8s.io/v1beta2", "AWSMachine", capiNamespace, `{instanceType: small}`, `instanceType: big`}
)

func (k kind) String() string { return strings.TrimPrefix(k.namespace, "openshift-") + " " + k.name }

func (k kind) field() string {
	name, _, _ := strings.Cut(k.edit, ":")
	return "spec." + name
}

func (k kind) authority(ctx context.Context) *unstructured.Unstructured {
	GinkgoHelper()
	return create(ctx, parse(`{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: x%s, labels: {team: a}}, spec: %s}`,
		k.apiVersion, k.name, k.namespace, rand.String(8), k.spec))
}

func (k kind) mirror(ctx context.Context) *unstructured.Unstructured {
	GinkgoHelper()
	obj := k.authority(ctx)
	mark(ctx, obj, obj.GetName(), obj.GetUID())
	return obj
}

// mark writes a marker as sync does. The e2e suite checks that the policies recognise sync's own.
func mark(ctx context.Context, obj *unstructured.Unstructured, name string, uid types.UID) {
	GinkgoHelper()
	identity := fmt.Sprintf(`"name":%q`, name)
	if uid != "" {
		identity += fmt.Sprintf(`,"uid":%q`, uid)
	}
	annotations := map[string]string{keys.MarkerAnnotation: `{"version":1,` + identity + `,"authority":"other","base":{}}`}
	if obj.GetNamespace() == capiNamespace {
		annotations["cluster.x-k8s.io/paused"] = "machine-handover/mirror"
	}
	obj.SetAnnotations(annotations)
	Expect(exempt().Update(ctx, obj)).To(Succeed())
}

func exempt() client.Client {
	GinkgoHelper()
	c, err := client.New(sandbox.Exempt(sb.Config), client.Options{Mapper: sb.Client.RESTMapper()})
	Expect(err).NotTo(HaveOccurred())
	return c
}

func mergePatch(format string, args ...any) client.Patch {
	GinkgoHelper()
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	Expect(err).NotTo(HaveOccurred())
	return client.RawPatch(types.MergePatchType, data)
}
