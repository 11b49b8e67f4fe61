// Package role tells from an object's own metadata whether it is a mirror, and whether it is held after a restore.
package role

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/machine-handover/machine-handover/pkg/keys"
)

// Role is what an object of either API says of itself.
type Role int

// The roles.
const (
	// Original wears nothing that makes it a copy: it is an authority, or none of our business.
	Original Role = iota
	// Mirror has a marker that was written for this very object.
	Mirror
	// RestoredMirror has the marker of an earlier object of its name.
	RestoredMirror
	// PausedSource has the pause that a handover gave this very object, and no marker yet.
	PausedSource
	// Copy has no marker for its name, but another's, or a mirror's pause. OpenShift's own mirrors are paused, with sync's finalizer.
	Copy
)

// The values of Cluster API's paused annotation that are ours. A handover's is PausePrefix, a random word, @ and the object's UID.
const (
	PausePrefix  = "machine-handover/"
	MirrorPause  = PausePrefix + "mirror"
	RestorePause = PausePrefix + "restored"
)

const pausedAnnotation = "cluster.x-k8s.io/paused"

// Marker is the value of keys.MarkerAnnotation. Every version must keep the fields up to Authority.
type Marker struct {
	Version int `json:"version"`
	// Name and UID are the marked object's own. UID is absent until the first write after the object's creation.
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
	Authority types.UID `json:"authority"`
	// Base is the encoded merge base.
	Base string `json:"base"`
	// Receipt is the id of the authority's receipt that Base has taken in.
	Receipt string `json:"receipt,omitempty"`
}

// Parse returns the object's role, and its marker if that is for its name.
func Parse(obj metav1.Object) (Role, Marker) {
	value, hasMarker := obj.GetAnnotations()[keys.MarkerAnnotation]
	var marker Marker
	if hasMarker {
		_ = json.Unmarshal([]byte(value), &marker) // A field of another type stays empty, and what is no JSON names no object.
	}
	isOwn := func(uid types.UID) bool { return (uid == "" || uid == obj.GetUID()) && !Held(obj) }
	pause, paused := obj.GetAnnotations()[pausedAnnotation]
	_, pausedUID, _ := strings.Cut(pause, "@")
	switch named := hasMarker && marker.Name == obj.GetName(); {
	case named && isOwn(marker.UID):
		return Mirror, marker
	case strings.HasPrefix(pause, PausePrefix) && pause != MirrorPause && pause != RestorePause && isOwn(types.UID(pausedUID)):
		return PausedSource, Marker{}
	case named:
		return RestoredMirror, marker
	case hasMarker, pause == MirrorPause, paused && !strings.HasPrefix(pause, PausePrefix) && slices.Contains(obj.GetFinalizers(), keys.SyncFinalizer):
		return Copy, Marker{}
	}
	return Original, Marker{}
}

// Of returns the object's role.
func Of(obj metav1.Object) Role {
	role, _ := Parse(obj)
	return role
}

// Mirrored reports whether the object is a mirror, or was one when it was backed up.
func (r Role) Mirrored() bool { return r == Mirror || r == RestoredMirror }
