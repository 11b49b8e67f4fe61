package safety

import (
	"encoding/json"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// A forward writes to the authority, so it cannot update the mirror's marker in the same request. Until the next write
// to the mirror does, a receipt on the authority amends the base. Without it a second edit would look like a conflict,
// and one that takes the first back like no edit at all.

const receiptVersion = 1

// receipt is the value of keys.ReceiptAnnotation.
type receipt struct {
	Version int `json:"version"`
	// ID is the resourceVersion that the forward had as its precondition.
	ID     string     `json:"id"`
	Fields merge.Base `json:"fields"`
}

func receiptOf(authority client.Object) receipt {
	var r receipt
	value, found := authority.GetAnnotations()[keys.ReceiptAnnotation]
	if !found || json.Unmarshal([]byte(value), &r) != nil || r.Version != receiptVersion {
		return receipt{}
	}
	return r
}

// ReceiptID identifies the authority's latest forward, for Mark. It is "" if there has been none.
func ReceiptID(authority client.Object) string { return receiptOf(authority).ID }

func unseenFields(m role.Marker, authority client.Object) merge.Base {
	if r := receiptOf(authority); r.ID != m.Receipt {
		return r.Fields
	}
	return nil
}

// WriteReceipt records the mirror's edits in an authority that is about to be written with them.
func WriteReceipt(authority, mirror client.Object, edits merge.Fields) {
	m := markerOf(mirror)
	value, _ := json.Marshal(receipt{receiptVersion, authority.GetResourceVersion(), unseenFields(m, authority).With(merge.BaseOf(edits))}) // It always encodes.
	keys.SetAnnotation(authority, keys.ReceiptAnnotation, string(value))
}
