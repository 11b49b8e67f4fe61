package history

import (
	"encoding/json"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

const askerVersion = 1

// Asker is who made a request, when and why.
type Asker struct {
	// User and Reason are the requester's own word, and only the plugin gives them.
	User   string `json:"user,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Tool is the field manager that set spec.authoritativeAPI.
	Tool  string      `json:"tool,omitempty"`
	Asked metav1.Time `json:"asked"`
	// Whole is set if a set's members were to follow it.
	Whole bool `json:"whole,omitempty"`
}

type signature struct {
	Version int `json:"version"`
	Asker
	Retires bool `json:"retires,omitempty"`
}

// Sign notes on an object who makes its request. It must be stored by the same write as the request.
func Sign(obj metav1.Object, asker Asker) { signature{Version: askerVersion, Asker: asker}.store(obj) }

// SignRetirement notes on a mirror who is about to retire it.
func SignRetirement(obj metav1.Object, asker Asker) { signature{askerVersion, asker, true}.store(obj) }

func (s signature) store(obj metav1.Object) {
	text, _ := json.Marshal(s) // Strings and times always encode.
	keys.SetAnnotation(obj, keys.RequestAnnotation, string(text))
}

func signatureOf(obj metav1.Object) (signed signature, valid bool) {
	err := json.Unmarshal([]byte(obj.GetAnnotations()[keys.RequestAnnotation]), &signed)
	return signed, err == nil && signed.Version == askerVersion
}

// AskerOf tells what is known of who last set spec.authoritativeAPI. A signature counts only while its tool manages
// that field: after a request by other means it is left over.
func AskerOf(obj metav1.Object) (asker Asker) {
	if entry := RequestManager(obj); entry != nil {
		asker.Tool, asker.Asked = entry.Manager, lo.FromPtr(entry.Time)
	}
	if signed, valid := signatureOf(obj); valid && !signed.Retires && signed.Tool == asker.Tool {
		return signed.Asker
	}
	return asker
}

const requestField = `{"f:spec":{"f:authoritativeAPI":{}}}`

// RequestManager returns the latest of the managed fields' entries that has spec.authoritativeAPI, or nil.
func RequestManager(obj metav1.Object) (latest *metav1.ManagedFieldsEntry) {
	for _, entry := range obj.GetManagedFields() {
		if entry.Subresource != "" || entry.FieldsV1 == nil || !strings.Contains(entry.FieldsV1.GetRawString(), `"f:authoritativeAPI"`) {
			continue
		}
		var fields struct {
			Spec struct {
				Request *struct{} `json:"f:authoritativeAPI"`
			} `json:"f:spec"`
		}
		if json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && fields.Spec.Request != nil && (latest == nil || !entry.Time.Before(latest.Time)) {
			latest = &entry
		}
	}
	return latest
}

// TrimManagedFields leaves a cache's object only what RequestManager needs.
func TrimManagedFields(obj metav1.Object) {
	entry := RequestManager(obj)
	if obj.SetManagedFields(nil); entry != nil {
		entry.FieldsV1 = metav1.NewFieldsV1(requestField)
		obj.SetManagedFields([]metav1.ManagedFieldsEntry{*entry})
	}
}
