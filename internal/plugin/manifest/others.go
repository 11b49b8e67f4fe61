package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const otherToolsFile = "file of another tool"

// A text holds a set or Machine if it has the kind and, as a key, what only a whole one has. A reference, a rule or a schema
// does not. A manifest that breaks off before that key still has its kind at the margin.
var (
	kindKey     = regexp.MustCompile(`(?i)\bkind\W*[:=]\W*Machine ?(Set)?\b`)
	specKey     = regexp.MustCompile(`(?m)(^|[\s{,"'])(providerSpec|infrastructureRef)\\?["']?\s*[:=][ \t]*([{#&*\r]|\\n|$)`)
	kindAtStart = regexp.MustCompile(`(?im)^\W?kind\W*:\W*(Machine ?(Set)?|AWSMachine(Template)?)\b`)
)

func holdsSet(text []byte) bool {
	text = bytes.ReplaceAll(text, []byte{0}, nil) // Without its zeros, any Unicode spells ASCII alike.
	return bytes.Contains(text, []byte("achine")) && !bytes.Contains(text, []byte("openAPIV3Schema")) &&
		(kindKey.Match(text) && specKey.Match(text) || kindAtStart.Match(text))
}

func fileHoldsSet(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxDocumentSize)) // What was read before an error is enough to go by.
	return strings.HasPrefix(http.DetectContentType(bytes.ReplaceAll(text[:min(len(text), sniffSize)], []byte{0}, nil)), "text/") && holdsSet(text)
}

// wrappedIn names the sets and Machines inside a document of another kind. A mere reference to one has no spec.
func wrappedIn(data []byte) (found []string) {
	if !bytes.Contains(data, []byte("Machine")) {
		return nil
	}
	var search func(value any)
	search = func(value any) {
		switch node := value.(type) {
		case string:
			if specKey.MatchString(node) && holdsSet([]byte(node)) {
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
