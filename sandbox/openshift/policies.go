package openshift

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

const (
	mapiGroup, capiGroup, awsGroup = "machine.openshift.io", "cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"
	mapiVersion, capiVersion       = mapiGroup + "/v1beta1", capiGroup + "/v1beta2"
)

// policy has OpenShift's name and effect, in expressions of our own.
type policy struct {
	name string
	// since is the first release with it, if that is not 4.21.
	since string
	// exempts lets stock's own accounts through.
	exempts, warns bool
	// stopsRestores marks the others that a takeover unbinds.
	stopsRestores bool
	// operations and resources are separated by spaces.
	operations, group, resources string
	// twin is the kind of the namesake in the other API, if the policy looks at one.
	twin          string
	when, require string
}

const (
	requestChanges = `object.spec.?authoritativeAPI != oldObject.spec.?authoritativeAPI`
	// locked holds if nothing has changed in the spec but the request, and in no reserved label or annotation.
	locked = `[[dyn(object.spec), dyn(oldObject.spec)]].all(s, (s[0].map(k, k) + s[1].map(k, k)).all(k,
		k == 'authoritativeAPI' || s[0][?k].orValue({}) == s[1][?k].orValue({}))) &&
		['labels', 'annotations'].map(m, [dyn(object.metadata)[?m].orValue({}), dyn(oldObject.metadata)[?m].orValue({})]).all(m,
		(m[0].map(k, k) + m[1].map(k, k)).all(k, !k.startsWith('machine.openshift.io') && !k.contains('cluster.x-k8s.io') || m[0][?k] == m[1][?k]))`
	isMAPIMirror = `oldObject.?status.?authoritativeAPI.orValue('') == 'ClusterAPI'`
	isCAPIMirror = `params.?status.?authoritativeAPI.orValue('') == 'MachineAPI'`
	oneIsPaused  = isCAPIMirror + ` ? object.metadata.?annotations[?'cluster.x-k8s.io/paused'].hasValue() :
		params.?status.?conditions.orValue([]).exists(c, c.type == 'Paused' && c.status == 'True')`
	underCAPI = `object.spec.?authoritativeAPI.orValue('') == 'ClusterAPI'`
	// machineSpec is a list of one: a Machine's spec, or that in a template.
	machineSpec = `[dyn(object.spec).?template.spec.orValue(dyn(object.spec))]`
)

var allPolicies = []policy{
	{name: "machine-api-machine-vap", exempts: true, operations: "UPDATE", group: mapiGroup, resources: "machines", twin: "Machine", when: isMAPIMirror, require: locked},
	{name: "cluster-api-machine-vap", exempts: true, operations: "UPDATE", group: capiGroup, resources: "machines", twin: "Machine", when: isCAPIMirror, require: locked},
	{
		name: "machine-api-machine-set-vap", since: "4.22", exempts: true,
		operations: "UPDATE", group: mapiGroup, resources: "machinesets", twin: "MachineSet", when: isMAPIMirror, require: locked,
	},
	{
		name: "cluster-api-machine-set-vap", since: "4.22", exempts: true,
		operations: "UPDATE", group: capiGroup, resources: "machinesets", twin: "MachineSet", when: isCAPIMirror, require: locked,
	},
	{
		name: "openshift-validate-capi-machine-creation", since: "4.22", exempts: true,
		operations: "CREATE", group: capiGroup, resources: "machines", twin: "Machine", require: oneIsPaused,
	},
	{
		name: "openshift-validate-capi-machine-set-creation", since: "4.22", exempts: true,
		operations: "CREATE", group: capiGroup, resources: "machinesets", twin: "MachineSet", require: oneIsPaused,
	},
	{
		name: "openshift-mapi-authoritative-api-transition-requires-capi-infrastructure-ready-and-not-deleting", exempts: true,
		operations: "UPDATE", group: mapiGroup, resources: "machines", twin: "Machine", when: requestChanges,
		require: `params.?status.?initialization.?infrastructureProvisioned.orValue(false) && !has(dyn(params.metadata).deletionTimestamp)`,
	},
	{
		name: "openshift-only-create-mapi-machine-if-authoritative-api-capi", stopsRestores: true,
		operations: "CREATE", group: mapiGroup, resources: "machines", twin: "Machine", require: underCAPI,
	},
	{
		name: "openshift-prevent-authoritative-mapi-machineset-create-when-capi-exists", stopsRestores: true,
		operations: "CREATE", group: mapiGroup, resources: "machinesets", twin: "MachineSet", require: underCAPI,
	},
	{
		name: "openshift-prevent-migration-when-machine-updating", operations: "UPDATE", group: mapiGroup, resources: "machines", when: requestChanges,
		require: `oldObject.?status.?phase.orValue('') != 'Provisioning' && !has(dyn(oldObject.metadata).deletionTimestamp)`,
	},
	{
		name: "openshift-provide-warning-when-not-synchronized", warns: true, operations: "UPDATE", group: mapiGroup, resources: "machines", when: requestChanges,
		require: `oldObject.?status.?conditions.orValue([]).exists(c, c.type == 'Synchronized' && c.status == 'True')`,
	},
	{
		name: "openshift-cluster-api-prevent-setting-of-capi-fields-unsupported-by-mapi", operations: "CREATE UPDATE", group: capiGroup, resources: "machines machinesets",
		require: machineSpec + `.all(s, !has(s.version) && !has(s.readinessGates))`,
	},
	{
		name: "openshift-cluster-api-unsupported-aws-spec-fields", operations: "CREATE UPDATE", group: awsGroup, resources: "awsmachines awsmachinetemplates",
		require: machineSpec + `.all(s, !s.exists(k, k.startsWith('imageLookup') || k in ['networkInterfaces', 'uncompressedUserData', 'securityGroupOverrides']) &&
			!s.?ami.eksLookupType.hasValue() && size(s.?cloudInit.orValue({})) == 0 && !s.?ignition.proxy.hasValue() && !s.?ignition.tls.hasValue())`,
	},
	{
		name: "openshift-cluster-api-deny-unsupported-resources", since: "5.0", operations: "CREATE UPDATE", group: "*",
		resources: "machinehealthchecks machinedeployments machinedrainrules clusterresourcesets",
		when:      `request.resource.group.endsWith('cluster.x-k8s.io')`, require: "false",
	},
}

// RemainingPolicies returns those of the release that stay in force after a takeover, each followed by its binding.
func RemainingPolicies(release string) []client.Object {
	return objectsOf(release, slices.DeleteFunc(slices.Clone(allPolicies), func(p policy) bool { return p.exempts || p.stopsRestores }))
}

func policies(release string) []client.Object { return objectsOf(release, allPolicies) }

func objectsOf(release string, policies []policy) (objects []client.Object) {
	for _, p := range policies {
		if p.since <= release { // These few sort as text.
			objects = append(objects, p.policy(release), p.binding())
		}
	}
	return objects
}

func (p policy) policy(release string) *admissionv1.ValidatingAdmissionPolicy {
	rule := admissionv1.RuleWithOperations{Rule: admissionv1.Rule{APIGroups: []string{p.group}, APIVersions: []string{"*"}, Resources: strings.Fields(p.resources)}}
	for operation := range strings.FieldsSeq(p.operations) {
		rule.Operations = append(rule.Operations, admissionv1.OperationType(operation))
	}
	spec := admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: rule}}},
		Validations:      []admissionv1.Validation{{Expression: p.require, Message: "OpenShift does not allow this"}},
	}
	match := func(name, expression string) {
		spec.MatchConditions = append(spec.MatchConditions, admissionv1.MatchCondition{Name: name, Expression: expression})
	}
	if p.exempts {
		match("not-stock", fmt.Sprintf(`!(request.userInfo.username in ['system:serviceaccount:%s:machine-api-controllers', 'system:serviceaccount:%s:%s'])`,
			MAPINamespace, CAPINamespace, MigrationDeployment(release)))
	}
	if p.twin != "" {
		spec.ParamKind = &admissionv1.ParamKind{APIVersion: map[string]string{mapiGroup: capiVersion, capiGroup: mapiVersion}[p.group], Kind: p.twin}
		match("namesake", `object.metadata.?name.orValue('') == params.metadata.name`)
	}
	if p.when != "" {
		match("applies", p.when)
	}
	return &admissionv1.ValidatingAdmissionPolicy{TypeMeta: admissionKind("ValidatingAdmissionPolicy"), ObjectMeta: metav1.ObjectMeta{Name: p.name}, Spec: spec}
}

func (p policy) binding() *admissionv1.ValidatingAdmissionPolicyBinding {
	spec := admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: p.name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}}
	if p.warns {
		spec.ValidationActions[0] = admissionv1.Warn
	}
	if p.twin != "" {
		spec.ParamRef = &admissionv1.ParamRef{
			Namespace: map[string]string{mapiGroup: CAPINamespace, capiGroup: MAPINamespace}[p.group],
			Selector:  &metav1.LabelSelector{}, ParameterNotFoundAction: new(admissionv1.AllowAction),
		}
	}
	return &admissionv1.ValidatingAdmissionPolicyBinding{TypeMeta: admissionKind("ValidatingAdmissionPolicyBinding"), ObjectMeta: metav1.ObjectMeta{Name: p.name}, Spec: spec}
}

func admissionKind(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: kind}
}

func policyConfigMap(release string) *corev1.ConfigMap {
	var documents []string
	for _, obj := range policies(release) {
		document, err := yaml.Marshal(obj)
		utilruntime.Must(err)
		documents = append(documents, string(document))
	}
	return &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Namespace: CAPINamespace, Name: PolicyConfigMap},
		Data:       map[string]string{"components": strings.Join(documents, "---\n")},
	}
}
