package safety

import (
	"encoding/json"
	"slices"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/merge"
)

const markerVersion = 1

// marker is the value of keys.MarkerAnnotation. Every version must keep the fields of its identity.
type marker struct {
	markerIdentity
	Base merge.Base `json:"base"`
	// Receipt is the id of the authority's receipt that Base has taken in.
	Receipt string `json:"receipt,omitempty"`
}

type markerIdentity struct {
	Version int `json:"version"`
	// Name and UID are the marked object's own, so that a copy or a restore of it is not taken for a mirror.
	// UID is absent until the first write after the object's creation.
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
	Authority types.UID `json:"authority"`
	// Owner stands in for UID until then. It is that of the owner which the object was created with, and a restore drops it.
	Owner types.UID `json:"owner,omitempty"`
}

// parsedMarkers saves decoding the same marker for each of the many questions asked of a pair.
var parsedMarkers = lru.New(256)

// markerOf returns the object's marker, if it was written for that object. Its Base is nil if this release cannot read it.
func markerOf(obj client.Object) (m marker, marked bool) {
	value, found := obj.GetAnnotations()[keys.MarkerAnnotation]
	if !found {
		return marker{}, false
	}
	if parsed, known := parsedMarkers.Get(value); known {
		m = parsed.(marker)
	} else {
		m = parseMarker(value)
		parsedMarkers.Add(value, m)
	}
	if m.Name != obj.GetName() || m.UID != "" && m.UID != obj.GetUID() || m.UID == "" && m.Owner != "" && !slices.Contains(ownersOf(obj), m.Owner) {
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

// RestoredBase returns the base in a marker that a restore has made void, or nil. It still describes the object.
func RestoredBase(obj client.Object) merge.Base {
	if !mapi.WasMirror(obj) || Marked(obj) {
		return nil
	}
	return parseMarker(obj.GetAnnotations()[keys.MarkerAnnotation]).Base
}

// Marked reports whether the object carries a marker that was written for it.
func Marked(obj client.Object) bool {
	_, marked := markerOf(obj)
	return marked
}

// BaseFor returns the merge base of a mirror, if it is marked as a copy of that very authority, and else nil.
func BaseFor(mirror, authority client.Object) merge.Base {
	m, _ := markerOf(mirror)
	if authority == nil || m.Authority != authority.GetUID() {
		return nil
	}
	if forwarded := unseenFields(m, authority); m.Base != nil && forwarded != nil {
		return m.Base.With(forwarded)
	}
	return m.Base
}

// MarkedUID returns the UID that the object's marker is bound to, which is none until the first write after its creation.
func MarkedUID(obj client.Object) types.UID {
	m, _ := markerOf(obj)
	return m.UID
}

// Mark records the base in an object that is about to be written, so that fields and base are stored in one request.
func Mark(obj client.Object, uid, authority types.UID, base merge.Base, receipt string) {
	identity := markerIdentity{Version: markerVersion, Name: obj.GetName(), UID: uid, Authority: authority}
	if uid == "" {
		identity.Owner = lo.FirstOrEmpty(ownersOf(obj))
	}
	value, _ := json.Marshal(marker{identity, base, receipt}) // It always encodes.
	keys.SetAnnotation(obj, keys.MarkerAnnotation, string(value))
}

// ownersOf returns the UIDs of those that own a Cluster API set or Machine. Machine API's sets write to their members'
// owners themselves, and an AWSMachine is rebuilt from its Machine.
func ownersOf(obj client.Object) []types.UID {
	switch obj.(type) {
	case *clusterv1.MachineSet, *clusterv1.Machine:
		return lo.Map(obj.GetOwnerReferences(), func(ref metav1.OwnerReference, _ int) types.UID { return ref.UID })
	}
	return nil
}

// Bound reports whether a restore would make the object's marker void.
func Bound(obj client.Object) bool {
	m, _ := markerOf(obj)
	return m.UID != "" || m.Owner != ""
}

// Bind keeps a marker valid for an object that is about to lose its owner.
func Bind(obj client.Object) {
	if m, _ := markerOf(obj); m.Owner != "" {
		Mark(obj, obj.GetUID(), m.Authority, m.Base, m.Receipt)
	}
}

// Unbind keeps a marker valid for the object that will replace this one.
func Unbind(obj client.Object) {
	m, _ := markerOf(obj)
	Mark(obj, "", m.Authority, m.Base, m.Receipt)
}
