package pair

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/mapi"
	"github.com/machine-handover/machine-handover/internal/merge"
)

const markerVersion = 1

// marker is the value of mapi.MarkerAnnotation. Every version must keep the fields of its identity.
type marker struct {
	markerIdentity
	Base merge.Base `json:"base"`
}

type markerIdentity struct {
	Version int `json:"version"`
	// Name and UID are the marked object's own, so that a copy or a restore of it is not taken for a mirror.
	// UID is absent until the first write after the object's creation.
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
	Authority types.UID `json:"authority"`
}

func identityOf(obj client.Object) (identity markerIdentity, marked bool) {
	value, found := obj.GetAnnotations()[mapi.MarkerAnnotation]
	if !found || json.Unmarshal([]byte(value), &identity) != nil ||
		identity.Name != obj.GetName() || identity.UID != "" && identity.UID != obj.GetUID() {
		return markerIdentity{}, false
	}
	return identity, true
}

// Marked reports whether the object carries a marker that was written for it.
func Marked(obj client.Object) bool {
	_, marked := identityOf(obj)
	return marked
}

// HasBase reports whether a part of that side is marked as a copy of the very object that is now on the other side.
func (p *Pair) HasBase(side Side, part client.Object) bool { return p.baseOf(side, part) != nil }

func (p *Pair) baseOf(side Side, part client.Object) merge.Base {
	identity, marked := identityOf(part)
	other := p.On(mapi.Other(side))
	if !marked || identity.Version != markerVersion || other == nil || identity.Authority != other.GetUID() {
		return nil
	}
	return storedBase(part)
}

func storedBase(part client.Object) merge.Base {
	var m marker
	if json.Unmarshal([]byte(part.GetAnnotations()[mapi.MarkerAnnotation]), &m) != nil {
		return nil
	}
	return m.Base
}

func setMarker(obj client.Object, uid, authority types.UID, base merge.Base) {
	value, _ := json.Marshal(marker{markerIdentity{markerVersion, obj.GetName(), uid, authority}, base}) // It always encodes.
	setAnnotation(obj, mapi.MarkerAnnotation, string(value))
}

func setAnnotation(obj client.Object, key, value string) {
	annotations := obj.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	obj.SetAnnotations(annotations)
}
