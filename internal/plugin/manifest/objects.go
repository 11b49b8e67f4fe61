package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1" //nolint:staticcheck // Repositories still have this version.
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
	strictjson "sigs.k8s.io/json"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/pkg/unknownkeys"
)

// RetiredGroup is the API group that Machine API had before OpenShift 4.1.
const RetiredGroup = "cluster.k8s.io"

const noKind = "without a kind"

var (
	nearMachineKind = regexp.MustCompile(`(?i)^\W*machine\W*(set)?s?\W*$`)
	providerSpecKey = regexp.MustCompile(`"providerSpec"\s*:\s*\{`)
	metadataKey     = regexp.MustCompile(`"metadata"\s*:\s*\{`)
)

// Kinds has an empty object of each kind that is read in full.
type Kinds map[schema.GroupVersionKind]client.Object

// HealthChecks are read only for a verb that has a use for them.
var HealthChecks = Kinds{
	mapiv1.GroupVersion.WithKind("MachineHealthCheck"):         &mapiv1.MachineHealthCheck{},
	clusterv1.GroupVersion.WithKind("MachineHealthCheck"):      &clusterv1.MachineHealthCheck{},
	clusterv1beta1.GroupVersion.WithKind("MachineHealthCheck"): &clusterv1beta1.MachineHealthCheck{},
}

func kindsOf(provider *platform.Provider) Kinds {
	kinds := Kinds{
		configv1.GroupVersion.WithKind("Infrastructure"):   &configv1.Infrastructure{},
		clusterv1beta1.GroupVersion.WithKind("Machine"):    &clusterv1beta1.Machine{},
		clusterv1beta1.GroupVersion.WithKind("MachineSet"): &clusterv1beta1.MachineSet{},
	}
	for _, kind := range pair.Kinds {
		kinds[mapiv1.GroupVersion.WithKind(string(kind))], kinds[clusterv1.GroupVersion.WithKind(string(kind))] = kind.New(pair.MAPI), kind.New(pair.CAPI)
	}
	for _, kind := range []platform.Kind{provider.Machine, provider.Template, provider.Cluster} {
		kinds[provider.GroupVersion.WithKind(kind.Name)] = kind.New()
	}
	return kinds
}

// hasInfra reports whether that is another version of one of the provider's kinds.
func (k Kinds) hasInfra(other schema.GroupVersionKind) bool {
	return strings.HasPrefix(other.Group, "infrastructure.") && lo.SomeBy(lo.Keys(k), func(known schema.GroupVersionKind) bool { return known.GroupKind() == other.GroupKind() })
}

// document returns an error for text that does not parse. What is wrong with an object it reports itself.
func (r *reader) document(file string, d document) (err error) {
	if bytes.Count(d.text, []byte(","))+bytes.Count(d.text, []byte("\n")) > maxValues {
		err = errorAt(d.line, "the document has over %d million lines and values: split it into several with ---", maxValues/1_000_000)
	}
	for err == nil && len(d.text) > 0 {
		var v value
		if v, d, err = d.next(); err == nil && !r.collection(file, v, metav1.TypeMeta{}) {
			err = errorAt(v.outline.line(), "this is plain text, not a manifest: expected an object with apiVersion and kind")
		}
	}
	return err
}

// collection reads an object, a List or an array, and reports whether v is one. A broken item hides no other.
func (r *reader) collection(file string, v value, implied metav1.TypeMeta) bool {
	var top struct {
		metav1.TypeMeta
		Items []json.RawMessage `json:"items"`
	}
	top.TypeMeta = implied
	_ = strictjson.UnmarshalCaseSensitivePreserveInts(v.json, &top) // Other kinds may use these keys otherwise.
	itemKind, isList := strings.CutSuffix(top.Kind, "List")
	switch {
	case isList && top.Items != nil:
		// The API server leaves the header out of a typed list's items.
		if v.outline, implied = v.outline.find("items"), (metav1.TypeMeta{}); itemKind != "" {
			implied = metav1.TypeMeta{APIVersion: top.APIVersion, Kind: itemKind}
		}
	case bytes.HasPrefix(v.json, []byte("{")):
		if err := r.object(file, v, top.TypeMeta); err != nil {
			r.report(file, err)
		}
		return true
	case len(v.json) > 0 && json.Unmarshal(v.json, &top.Items) != nil:
		return false
	}
	for i, item := range top.Items {
		r.collection(file, value{item, v.outline.child(i)}, implied)
	}
	return true
}

func (r *reader) object(file string, v value, header metav1.TypeMeta) error {
	gvk := header.GroupVersionKind()
	object := Object{Location: Location{file, v.outline.line()}, Named: r.source.named, Unlisted: !r.source.named && len(r.source.within) > 0}
	r.noteNeighbour(object.Location, v, header)
	prototype, known := r.kinds[gvk]
	var whole struct{ Metadata, Spec json.RawMessage }
	switch _ = json.Unmarshal(v.json, &whole); { // It is known to be an object.
	case whole.Metadata == nil && whole.Spec == nil && !r.source.named && len(wrappedIn(v.json)) == 0:
		r.Skipped[cmp.Or(header.Kind, noKind)]++ // It only names a kind, as a reference or a row of a table does.
		return nil
	case known:
		object.Object = prototype.DeepCopyObject().(client.Object)
	case isMachineKind(gvk.Kind) && (isMachineGroup(gvk.Group) || gvk.Group == RetiredGroup), r.kinds.hasInfra(gvk):
		object.Object = &metav1.PartialObjectMetadata{}
	default:
		return r.skip(v, header)
	}

	unknown, err := strictjson.UnmarshalStrict(v.json, object.Object, strictjson.DisallowUnknownFields)
	if err != nil {
		return explainDecoding(v.outline, err)
	}
	if known && len(unknown) > 0 {
		object.Unknown = strays(v.json, object.Object)
	}
	if old, isOld := object.Object.(conversion.Convertible); isOld && gvk.Group == clusterv1.GroupVersion.Group {
		gvk.Version = clusterv1.GroupVersion.Version
		object.Object = r.kinds[gvk].DeepCopyObject().(client.Object)
		if err := old.ConvertTo(object.Object.(conversion.Hub)); err != nil {
			return errorAt(v.outline.line(), "Cluster API cannot read the object as %s: %v", gvk.Version, err)
		}
	}
	object.GetObjectKind().SetGroupVersionKind(gvk)
	object.SetManagedFields(nil)
	r.Objects = append(r.Objects, object)
	return nil
}

// strays leaves out status, which in an export from a later release may have more than we know.
func strays(data []byte, typed client.Object) []unknownkeys.Stray {
	var document map[string]any
	_ = json.Unmarshal(data, &document) // It has just been decoded as an object.
	delete(document, "status")
	return unknownkeys.Find(document, reflect.TypeOf(typed))
}

func isMachineKind(kind string) bool { return kind == "Machine" || kind == "MachineSet" }

func isMachineGroup(group string) bool {
	return group == mapiv1.GroupName || group == clusterv1.GroupVersion.Group
}

// skip counts a document of another kind, unless it is one of ours with a slip in its header.
func (r *reader) skip(v value, header metav1.TypeMeta) error {
	group, _, _ := strings.Cut(header.APIVersion, "/")
	hasProviderSpec := providerSpecKey.Match(v.json)
	misspelt := !isMachineKind(header.Kind) &&
		(nearMachineKind.MatchString(header.Kind) || hasProviderSpec && header.Kind != "" && header.Kind != "ControlPlaneMachineSet")
	switch {
	case isMachineGroup(group) && misspelt:
		return errorAt(v.outline.line(), "there is no kind %q: write Machine or MachineSet", header.Kind)
	case header.Kind == "" && (isMachineGroup(group) || r.source.named && hasProviderSpec && metadataKey.Match(v.json)):
		return errorAt(v.outline.line(), "the object has no kind: add kind: MachineSet or kind: Machine")
	case isMachineKind(header.Kind) && (header.APIVersion == "" || hasProviderSpec && (r.source.named || bytes.Contains(v.json, []byte("openshift.io")))):
		return errorAt(v.outline.line(), "the %s has apiVersion %q: Machine API's is %s", header.Kind, header.APIVersion, mapiv1.GroupVersion)
	case header.Kind == "Template" && hasProviderSpec:
		return errorAt(v.outline.line(), "this Template holds Machines: pipe the output of oc process to -f -")
	}
	if wrapped := wrappedIn(v.json); len(wrapped) > 0 {
		return errorAt(v.outline.line(), "this %s holds %s, which was not judged: take it out, and pipe it to -f -",
			cmp.Or(header.Kind, "document"), strings.Join(wrapped, ", "))
	}
	r.Skipped[cmp.Or(header.Kind, noKind)]++
	return nil
}

func explainDecoding(root outline, err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return errorAt(root.line(), "the object cannot be read: %v", err)
	}
	at := root.find(strings.Split(mismatch.Field, ".")...)
	if mismatch.Type.Kind() == reflect.String {
		at = at.firstNotText()
	}
	holds, needs := unknownkeys.Mismatch(mismatch)
	return errorAt(at.line(), "%s holds %s, but needs %s", mismatch.Field, holds, needs)
}
