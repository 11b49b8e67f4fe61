package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	strictjson "sigs.k8s.io/json"

	"github.com/machine-handover/machine-handover/internal/api/unknownkeys"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/platform"
)

// RetiredGroup is the API group that Machine API had before OpenShift 4.1.
const RetiredGroup = "cluster.k8s.io"

const noKind = "without a kind"

var nearMachineKind = regexp.MustCompile(`(?i)^\W*machine\W*(set)?s?\W*$`)

// kindsOf returns the kinds that are read in full.
func kindsOf(provider *platform.Provider) map[schema.GroupVersionKind]client.Object {
	kinds := map[schema.GroupVersionKind]client.Object{configv1.GroupVersion.WithKind("Infrastructure"): &configv1.Infrastructure{}}
	for _, kind := range pair.Kinds {
		kinds[mapiv1.GroupVersion.WithKind(string(kind))], kinds[clusterv1.GroupVersion.WithKind(string(kind))] = kind.New(pair.MAPI), kind.New(pair.CAPI)
	}
	for _, kind := range []platform.Kind{provider.Machine, provider.Template, provider.Cluster} {
		kinds[provider.GroupVersion.WithKind(kind.Name)] = kind.New()
	}
	return kinds
}

// documentReader finds the objects in one document.
type documentReader struct {
	*reader
	*expander
	file string
}

func (r *reader) document(file string, doc document) {
	damaged := !utf8.Valid(doc.text)
	if damaged {
		doc.text = bytes.ToValidUTF8(doc.text, []byte(string(utf8.RuneError)))
	}
	values, err := doc.parse()
	if err != nil {
		r.report(file, err)
		return
	}
	documentReader{r, newExpander(doc, damaged), file}.each(values, metav1.TypeMeta{}, 0)
}

// each reads the values one by one, so that a broken item hides no other.
func (r documentReader) each(values []*yaml.Node, implied metav1.TypeMeta, depth int) {
	for _, value := range values {
		if r.exhausted() {
			return
		}
		if err := r.value(value, implied, depth); err != nil {
			r.report(r.file, err)
		}
	}
}

func (r documentReader) value(node *yaml.Node, implied metav1.TypeMeta, depth int) error {
	node, err := r.enter(node, depth)
	switch {
	case err != nil:
		return err
	case node.Kind == yaml.SequenceNode:
		r.each(node.Content, implied, depth+1)
		return nil
	case node.Kind == yaml.MappingNode:
		return r.mapping(node, implied, depth)
	case depth > 0 || node.ShortTag() == "!!null":
		return nil
	}
	return errorAt(r.line(node), "this is plain text, not a manifest: expected an object with apiVersion and kind")
}

func (r documentReader) mapping(node *yaml.Node, implied metav1.TypeMeta, depth int) error {
	fields, err := r.fields(node, depth)
	if err != nil {
		return err
	}
	header := metav1.TypeMeta{
		APIVersion: cmp.Or(lookup(fields, "apiVersion").Value, implied.APIVersion),
		Kind:       cmp.Or(lookup(fields, "kind").Value, implied.Kind),
	}
	if itemKind, isList := strings.CutSuffix(header.Kind, "List"); isList && lookup(fields, "items").Kind == yaml.SequenceNode {
		implied = metav1.TypeMeta{}
		if itemKind != "" { // The API server leaves the header out of a typed list's items.
			implied = metav1.TypeMeta{APIVersion: header.APIVersion, Kind: itemKind}
		}
		r.each(lookup(fields, "items").Content, implied, depth+1)
		return nil
	}
	data, err := r.appendJSON(nil, node, depth)
	if err != nil {
		return err
	}
	return r.object(node, header, data)
}

// lookup returns the value of a key, or an empty node.
func lookup(fields []field, key string) *yaml.Node {
	i := slices.IndexFunc(fields, func(f field) bool { return f.key == key })
	if i < 0 {
		return &yaml.Node{}
	}
	return cmp.Or(fields[i].value.Alias, fields[i].value)
}

func (r documentReader) object(node *yaml.Node, header metav1.TypeMeta, data []byte) error {
	gvk := header.GroupVersionKind()
	object := Object{Location: Location{r.file, r.line(node)}}
	prototype, known := r.kinds[gvk]
	switch {
	case known:
		object.Object = prototype.DeepCopyObject().(client.Object)
	case isMachineKind(gvk.Kind) && (isMachineGroup(gvk.Group) || gvk.Group == RetiredGroup):
		object.Object = &metav1.PartialObjectMetadata{}
	default:
		return r.skip(node, header, data)
	}

	unknown, err := strictjson.UnmarshalStrict(data, object.Object, strictjson.DisallowUnknownFields)
	if err != nil {
		return r.explainDecoding(node, err)
	}
	if known && len(unknown) > 0 {
		object.Unknown = strays(data, object.Object)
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
func (r documentReader) skip(node *yaml.Node, header metav1.TypeMeta, data []byte) error {
	group, _, _ := strings.Cut(header.APIVersion, "/")
	hasProviderSpec := bytes.Contains(data, []byte(`"providerSpec":{`))
	misspelt := !isMachineKind(header.Kind) &&
		(nearMachineKind.MatchString(header.Kind) || hasProviderSpec && header.Kind != "" && header.Kind != "ControlPlaneMachineSet")
	switch {
	case isMachineGroup(group) && misspelt:
		return errorAt(r.line(node), "there is no kind %q: write Machine or MachineSet", header.Kind)
	case header.Kind == "" && (isMachineGroup(group) || hasProviderSpec && bytes.Contains(data, []byte(`"metadata":{`))):
		return errorAt(r.line(node), "the object has no kind: add kind: MachineSet or kind: Machine")
	case isMachineKind(header.Kind) && (header.APIVersion == "" || hasProviderSpec):
		return errorAt(r.line(node), "the %s has apiVersion %q: Machine API's is %s", header.Kind, header.APIVersion, mapiv1.GroupVersion)
	case header.Kind == "Template" && hasProviderSpec:
		return errorAt(r.line(node), "this Template holds Machines: pipe the output of oc process to -f -")
	}
	r.Skipped[cmp.Or(header.Kind, noKind)]++
	return nil
}

func (r documentReader) explainDecoding(root *yaml.Node, err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return errorAt(r.line(root), "the object cannot be read: %v", err)
	}
	got, _, _ := strings.Cut(mismatch.Value, " ")
	node := r.find(root, strings.Split(mismatch.Field, "."), mismatch.Type.Kind() == reflect.String)
	wanted := "an object"
	switch kind := mismatch.Type.Kind(); {
	case kind == reflect.String && (got == "number" || got == "bool"):
		wanted = "text: put the value in quotes"
	case kind == reflect.String:
		wanted = "text"
	case kind == reflect.Bool:
		wanted = "true or false, without quotes"
	case kind == reflect.Slice:
		wanted = "a list"
	case kind >= reflect.Int && kind <= reflect.Uint64:
		wanted = "a whole number, without quotes"
		if got == "number" {
			wanted = fmt.Sprintf("a whole one that fits in %d bits", mismatch.Type.Bits())
		}
	}
	return errorAt(r.line(node), "%s holds %s, but needs %s", mismatch.Field, withArticle[got], wanted)
}

var withArticle = map[string]string{"string": "text", "number": "a number", "bool": "a boolean", "array": "a list", "object": "an object"}

// find follows a path as far as it leads. The decoder's paths leave out list indexes and the keys of string maps.
func (r documentReader) find(node *yaml.Node, path []string, wantsText bool) *yaml.Node {
	if node.Kind != yaml.MappingNode {
		return node
	}
	fields, _ := r.fields(node, 0) // They have been read once already.
	if len(path) > 0 {
		if next := lookup(fields, path[0]); next.Kind != 0 {
			return r.find(next, path[1:], wantsText)
		}
		return r.find(node, path[1:], wantsText) // The name of an embedded struct.
	}
	for _, f := range fields {
		if !wantsText || f.value.Kind != yaml.ScalarNode {
			continue
		}
		if value, _ := r.scalar(f.value); value != nil && reflect.TypeOf(value).Kind() != reflect.String {
			return f.value
		}
	}
	return node
}
