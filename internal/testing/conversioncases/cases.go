// Package conversioncases holds a worked example for every field of both APIs. The converter's tests check each result,
// and the end-to-end suite puts each before the real webhooks.
package conversioncases

import (
	"embed"
	"encoding/json"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

//go:embed *.yaml
var files embed.FS

// Cluster is where the cases live.
var Cluster = convert.Cluster{Name: "demo", MAPINamespace: keys.DefaultMAPINamespace, CAPINamespace: keys.DefaultCAPINamespace}

// Case is an input and its result, each as a change to base.yaml. The zero Case is the base.
type Case struct {
	Name string `json:"name"`
	// Only limits the case to "Machine" or "MachineSet".
	Only string `json:"only"`
	// Infrastructure and AWSCluster change the Infrastructure's AWS status and the AWSCluster's spec.
	Infrastructure json.RawMessage `json:"infrastructure"`
	AWSCluster     json.RawMessage `json:"awsCluster"`

	MAPI Side `json:"mapi"`
	CAPI Side `json:"capi"`
	// Findings read "<severity> <code> <path>". The path is that in a Machine, or in the provider's spec.
	Findings []string `json:"findings"`
	// SetFindings are the further ones of a set.
	SetFindings []string `json:"setFindings"`
}

// Side holds JSON merge patches for one API.
type Side struct {
	// Provider is for the providerSpec's value, or for the AWSMachineSpec.
	Provider json.RawMessage `json:"provider"`
	// Machine is for a Machine, or for a set's template.
	Machine json.RawMessage `json:"machine"`
	Set     json.RawMessage `json:"set"`
}

var base = load[Case]("base.yaml")

// ToCAPI returns the cases whose input is the Machine API side.
func ToCAPI() []Case { return load[[]Case]("to-capi.yaml") }

// ToMAPI returns the cases whose input is the Cluster API side.
func ToMAPI() []Case { return load[[]Case]("to-mapi.yaml") }

// HasMachine reports whether the case applies to a Machine.
func (c Case) HasMachine() bool { return c.Only != "MachineSet" }

// HasSet reports whether the case applies to a MachineSet.
func (c Case) HasSet() bool { return c.Only != "Machine" }

// Platform returns the case's platform. Of custom credentials, "copy" equals the default and "other" does not.
func (c Case) Platform() convert.AWS {
	return convert.AWS{
		Status:     decode[configv1.AWSPlatformStatus](patched(base.Infrastructure, c.Infrastructure)),
		AWSCluster: &awsv1.AWSCluster{Spec: *decode[awsv1.AWSClusterSpec](patched(base.AWSCluster, c.AWSCluster))},
		SameCredentials: func(secret string) (bool, error) {
			if secret != "copy" && secret != "other" {
				return false, fmt.Errorf("secret %q not found", secret)
			}
			return secret == "copy", nil
		},
	}
}

// Converter returns a converter for the case's platform.
func (c Case) Converter() *convert.Converter { return convert.New(Cluster, c.Platform()) }

// MAPIMachine returns the Machine API side as a Machine.
func (c Case) MAPIMachine() *mapiv1.Machine {
	machine := decode[mapiv1.Machine](patched(base.MAPI.Machine, c.MAPI.Machine))
	machine.Namespace, machine.Name = Cluster.MAPINamespace, "web-1"
	machine.Spec.ProviderSpec.Value = c.providerSpec()
	return machine
}

// MAPISet returns the Machine API side as a MachineSet.
func (c Case) MAPISet() *mapiv1.MachineSet {
	set := decode[mapiv1.MachineSet](patched(base.MAPI.Set, c.MAPI.Set))
	set.Namespace, set.Name = Cluster.MAPINamespace, "web"
	set.Spec.Template = *decode[mapiv1.MachineTemplateSpec](patched(base.MAPI.Machine, c.MAPI.Machine))
	set.Spec.Template.Spec.ProviderSpec.Value = c.providerSpec()
	return set
}

func (c Case) providerSpec() *runtime.RawExtension {
	return &runtime.RawExtension{Raw: patched(base.MAPI.Provider, c.MAPI.Provider)}
}

// CAPIMachine returns the Cluster API side as a Machine, with the webhook's defaults.
func (c Case) CAPIMachine() convert.Machine {
	defaulted := patched(base.CAPI.Machine, []byte(`{"spec": {"deletion": {"nodeDeletionTimeoutSeconds": 10}}}`))
	machine := decode[clusterv1.Machine](patched(defaulted, c.CAPI.Machine))
	machine.Namespace, machine.Name = Cluster.CAPINamespace, "web-1"
	machine.Spec.InfrastructureRef = reference("AWSMachine", machine.Name)
	return convert.Machine{Machine: machine, Infra: &awsv1.AWSMachine{ObjectMeta: *machine.ObjectMeta.DeepCopy(), Spec: c.awsSpec()}}
}

// CAPISet returns the Cluster API side as a MachineSet with a generated template.
func (c Case) CAPISet() convert.MachineSet {
	set := decode[clusterv1.MachineSet](patched(base.CAPI.Set, c.CAPI.Set))
	set.Namespace, set.Name = Cluster.CAPINamespace, "web"
	template := &awsv1.AWSMachineTemplate{ObjectMeta: metav1.ObjectMeta{
		Namespace: set.Namespace,
		Labels:    map[string]string{convert.TemplateLabel: set.Name, clusterv1.ClusterNameLabel: Cluster.Name},
	}}
	template.Spec.Template.Spec = c.awsSpec()
	template.Name = c.Converter().TemplateName(set.Name, template)
	set.Spec.Template = *decode[clusterv1.MachineTemplateSpec](patched(base.CAPI.Machine, c.CAPI.Machine))
	set.Spec.Template.Spec.InfrastructureRef = reference("AWSMachineTemplate", template.Name)
	return convert.MachineSet{MachineSet: set, Template: template}
}

func (c Case) awsSpec() awsv1.AWSMachineSpec {
	return *decode[awsv1.AWSMachineSpec](patched(base.CAPI.Provider, c.CAPI.Provider))
}

func reference(kind, name string) clusterv1.ContractVersionedObjectReference {
	return clusterv1.ContractVersionedObjectReference{APIGroup: awsv1.GroupVersion.Group, Kind: kind, Name: name}
}

// The files are part of the program, so a fault in them is a bug, and panics.

func load[T any](name string) T {
	return *decode[T](lo.Must(yaml.YAMLToJSONStrict(lo.Must(files.ReadFile(name)))))
}

func decode[T any](data []byte) *T {
	value := new(T)
	return lo.Must(value, yaml.UnmarshalStrict(data, value))
}

func patched(document, patch []byte) []byte {
	if patch == nil {
		return document
	}
	return lo.Must(jsonpatch.MergePatch(document, patch))
}
