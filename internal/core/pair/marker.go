package pair

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/merge"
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

// parsedMarkers saves decoding the same marker for each of the many questions asked of a pair.
var parsedMarkers = lru.New(256)

// markerOf returns the object's marker, if it was written for that object. Its Base is nil if this release cannot read it.
func markerOf(obj client.Object) (m marker, marked bool) {
	value, found := obj.GetAnnotations()[mapi.MarkerAnnotation]
	if !found {
		return marker{}, false
	}
	if parsed, known := parsedMarkers.Get(value); known {
		m = parsed.(marker)
	} else {
		m = parseMarker(value)
		parsedMarkers.Add(value, m)
	}
	if m.Name != obj.GetName() || m.UID != "" && m.UID != obj.GetUID() {
		return marker{}, false
	}
	return m, true
}

func parseMarker(value string) marker {
	var m marker
	if json.Unmarshal([]byte(value), &m) == nil && m.Version == markerVersion {
		return m
	}
	var identity markerIdentity
	_ = json.Unmarshal([]byte(value), &identity) // One that cannot be read names no object.
	return marker{markerIdentity: identity}
}

// restoredBase returns the base in a marker that a restore has made void, or nil. It still describes the object.
func restoredBase(obj client.Object) merge.Base {
	if !mapi.WasMirror(obj) || Marked(obj) {
		return nil
	}
	return parseMarker(obj.GetAnnotations()[mapi.MarkerAnnotation]).Base
}

// Marked reports whether the object carries a marker that was written for it.
func Marked(obj client.Object) bool {
	_, marked := markerOf(obj)
	return marked
}

// HasBase reports whether a part of that side is marked as a copy of the very object that is now on the other side.
func (p *Pair) HasBase(side Side, part client.Object) bool { return p.baseOf(side, part) != nil }

func (p *Pair) baseOf(side Side, part client.Object) merge.Base {
	m, _ := markerOf(part)
	if other := p.On(mapi.Other(side)); other == nil || m.Authority != other.GetUID() {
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
