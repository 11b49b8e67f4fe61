package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const otherToolsFile = "file of another tool"

var ourKind = regexp.MustCompile(`(?i)\bkind\W+((AWS)?Machine ?(Set|Template)?|AWSCluster|Infrastructure)\b`)

// mentionsMachines reports whether a file that cannot be parsed may be one of ours all the same.
func mentionsMachines(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxDocumentSize)) // What was read before an error is enough to go by.
	return ourKind.Match(bytes.ReplaceAll(text, []byte{0}, nil)) // Without its zeros, any Unicode spells ASCII alike.
}

// embeddedSet matches a manifest inside a string, as a ConfigMap, a Policy or Helm's values may hold one.
var embeddedSet = regexp.MustCompile(`(?s)\bkind\W+Machine(Set)?\b.*\b(providerSpec|infrastructureRef)\b`)

// wrappedIn names the sets and Machines inside a document of another kind. A mere reference to one has no spec.
func wrappedIn(data []byte) (found []string) {
	if !bytes.Contains(data, []byte("Machine")) {
		return nil
	}
	var search func(value any)
	search = func(value any) {
		switch node := value.(type) {
		case string:
			if embeddedSet.MatchString(node) {
				found = append(found, "the text of a MachineSet or Machine")
			}
		case []any:
			for _, item := range node {
				search(item)
			}
		case map[string]any:
			obj := unstructured.Unstructured{Object: node}
			if kind := obj.GroupVersionKind(); isMachineKind(kind.Kind) && isMachineGroup(kind.Group) && node["spec"] != nil {
				found = append(found, fmt.Sprintf("the %s %q", kind.Kind, obj.GetName()))
				return
			}
			for _, key := range slices.Sorted(maps.Keys(node)) {
				if key != corev1.LastAppliedConfigAnnotation {
					search(node[key])
				}
			}
		}
	}
	var document any
	_ = json.Unmarshal(data, &document) // It has been parsed before.
	search(document)
	return lo.Uniq(found)
}

// Neighbour is a MachineAutoscaler, which has a Target, or a MachineHealthCheck, which has a Selector.
type Neighbour struct {
	Location     Location
	Name, Target string
	Selector     *metav1.LabelSelector
}

// noteNeighbour is lenient: a fault in one of these is no concern of a handover.
func (r *reader) noteNeighbour(at Location, v value, header metav1.TypeMeta) {
	if header.Kind != "MachineAutoscaler" && header.Kind != "MachineHealthCheck" {
		return
	}
	var written struct {
		Metadata struct{ Name string }
		Spec     struct {
			ScaleTargetRef struct{ Name string }
			Selector       *metav1.LabelSelector
		}
	}
	if json.Unmarshal(v.json, &written) == nil {
		r.Neighbours = append(r.Neighbours, Neighbour{at, written.Metadata.Name, written.Spec.ScaleTargetRef.Name, written.Spec.Selector})
	}
}
