package convert

import (
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/machine-handover/machine-handover/pkg/release"
)

// Object is a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Cluster says where converted objects belong.
type Cluster struct {
	// Name is the Infrastructure's infrastructureName, which is also the name of Cluster API's Cluster.
	Name                         string
	MAPINamespace, CAPINamespace string
}

// Platform converts what is specific to a cloud: the providerSpec, the infrastructure objects and their status.
// AWS implements it.
type Platform interface {
	// newInfra returns an empty infrastructure machine, or an empty template of one.
	newInfra(template bool) Object
	// readInfra copies what conversion reads of an infrastructure object into a form. It is false for the wrong kind.
	readInfra(s *scope, infra Object, into *capiForm) bool
	// launchSpec returns the part of a template that cannot change.
	launchSpec(template Object) any

	toCAPI(s *scope, from *mapiForm, into *capiForm)
	toMAPI(s *scope, from *capiForm, into *mapiForm)
	// fit takes out of the infrastructure object what the release cannot hold. It is given the source's annotations.
	fit(s *scope, infra Object, annotations map[string]string)
	statusToCAPI(from *mapiv1.Machine, infra Object)
	statusToMAPI(infra Object, into *mapiv1.Machine)
}

// Machine is a Cluster API Machine with its infrastructure machine. On AWS that is an *AWSMachine.
type Machine struct {
	Machine *clusterv1.Machine
	Infra   Object
}

// MachineSet is a Cluster API MachineSet with its infrastructure template. On AWS that is an *AWSMachineTemplate.
type MachineSet struct {
	MachineSet *clusterv1.MachineSet
	Template   Object
}

// Converter converts the objects of one cluster. It is safe for concurrent use.
type Converter struct {
	cluster  Cluster
	platform Platform
	limits   release.Limits
}

// New returns a Converter for the newest OpenShift release.
func New(cluster Cluster, platform Platform) *Converter {
	return &Converter{cluster: cluster, platform: platform}
}

// Within returns a Converter whose results a cluster with those limits can store. A setting that it cannot hold is a
// CodeNeedsNewerRelease, and a default that it cannot hold is left out.
func (c *Converter) Within(limits release.Limits) *Converter {
	return &Converter{cluster: c.cluster, platform: c.platform, limits: limits}
}

// MachineToCAPI converts a Machine API Machine. Of the status it fills in only the instance's state, which Machine API
// keeps in an annotation.
func (c *Converter) MachineToCAPI(from *mapiv1.Machine) (Machine, Findings) {
	s := c.scopeOfMAPIMachine(from)
	form := carry(s, towardsCAPI, readMAPIMachine(from), from.Annotations)
	s.fit(form.form, from.Annotations)
	return s.writeCAPIMachine(form), s.findings
}

// MachineToMAPI converts a Cluster API Machine.
func (c *Converter) MachineToMAPI(from Machine) (*mapiv1.Machine, Findings) {
	s := c.scopeOfCAPIMachine(from.Machine)
	source := s.readCAPIMachine(from)
	if source.Infra == nil {
		return s.writeMAPIMachine(converted[mapiForm]{form: &mapiForm{}}), s.findings
	}
	form := carry(s, towardsMAPI, source, from.Infra.GetAnnotations())
	return s.writeMAPIMachine(form), s.findings
}

// MachineSetToCAPI converts a Machine API MachineSet. The template is named by TemplateName and has TemplateLabel,
// unless the set came from Cluster API with a template of the user's own that still has the right content.
func (c *Converter) MachineSetToCAPI(from *mapiv1.MachineSet) (MachineSet, Findings) {
	s := &scope{Converter: c, name: from.Name, isSet: true}
	form := carry(s, towardsCAPI, readMAPISet(from), from.Annotations)
	s.fit(form.form, nil)
	return s.writeCAPISet(form), s.findings
}

// MachineSetToMAPI converts a Cluster API MachineSet.
func (c *Converter) MachineSetToMAPI(from MachineSet) (*mapiv1.MachineSet, Findings) {
	s := &scope{Converter: c, name: from.MachineSet.Name, isSet: true}
	source := s.readCAPISet(from)
	if source.Infra == nil {
		return s.writeMAPISet(converted[mapiForm]{form: &mapiForm{}}), s.findings
	}
	form := carry(s, towardsMAPI, source, from.MachineSet.Annotations)
	return s.writeMAPISet(form), s.findings
}
