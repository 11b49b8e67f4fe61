package safety

import (
	"encoding/json"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

const markerVersion = 1

// markerOf returns the object's marker if that was written for it, and else an empty one.
func markerOf(obj client.Object) role.Marker {
	is, marker := role.Parse(obj)
	return lo.Ternary(is == role.Mirror, marker, role.Marker{})
}

// baseIn returns nil for a marker that this release cannot read.
func baseIn(marker role.Marker) (base merge.Base) {
	if marker.Version == markerVersion {
		_ = base.UnmarshalText([]byte(marker.Base)) // It stays nil.
	}
	return base
}

// RestoredBase returns the base in a marker that a restore has made void, or nil. It still describes the object.
func RestoredBase(obj client.Object) merge.Base {
	if is, marker := role.Parse(obj); is == role.RestoredMirror {
		return baseIn(marker)
	}
	return nil
}

// Marked reports whether the object carries a marker that was written for it.
func Marked(obj client.Object) bool { return role.Of(obj) == role.Mirror }

// BaseFor returns the merge base of a mirror, if it is marked as a copy of that very authority, and else nil.
func BaseFor(mirror, authority client.Object) merge.Base {
	m := markerOf(mirror)
	if authority == nil || m.Authority != authority.GetUID() {
		return nil
	}
	base := baseIn(m)
	if forwarded := unseenFields(m, authority); base != nil && forwarded != nil {
		return base.With(forwarded)
	}
	return base
}

// MarkedUID returns the UID that the object's marker is bound to, which is none until the first write after its creation.
func MarkedUID(obj client.Object) types.UID { return markerOf(obj).UID }

// Mark records the base in an object that is about to be written, so that fields and base are stored in one request.
func Mark(obj client.Object, uid, authority types.UID, base merge.Base, receipt string) {
	setMarker(obj, role.Marker{
		Version: markerVersion, Name: obj.GetName(), UID: uid, Authority: authority, Base: string(lo.Must(base.MarshalText())), Receipt: receipt,
	})
}

// Unbind keeps a marker valid for the object that will replace this one.
func Unbind(obj client.Object) {
	m := markerOf(obj)
	m.UID = ""
	setMarker(obj, m)
}

func setMarker(obj client.Object, marker role.Marker) {
	keys.SetAnnotation(obj, keys.MarkerAnnotation, string(lo.Must(json.Marshal(marker))))
}
