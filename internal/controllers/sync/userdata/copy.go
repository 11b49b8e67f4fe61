package userdata

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// CopyAnnotation marks a Secret as a copy. Whoever removes it takes the Secret over.
const CopyAnnotation = "machine-handover.io/user-data"

const (
	markVersion = 1
	formatKey   = "format"
)

// mark is the value of CopyAnnotation.
type mark struct {
	Version int `json:"version"`
	// From is the original's namespace and name, so that the mark is void on a Secret made from a copy's manifest.
	From string `json:"from"`
	// Digest is that of the user data as it was copied. It tells an edit of the copy from one of the original.
	Digest string `json:"digest"`
}

func digestOf(userData []byte) string {
	sum := sha256.Sum256(userData)
	return fmt.Sprintf("%x", sum[:8])
}

// side is where and how one API keeps user data.
type side struct {
	namespace, key string
	// format is what the API wants under formatKey, if anything.
	format string
}

// userData returns what a Secret holds for a Machine, if it is a user-data Secret.
func (s side) userData(secret *corev1.Secret) ([]byte, bool) {
	// Cluster API keeps kubeconfigs under the same key. Naming one must not get it out of its namespace.
	if _, hasFormat := secret.Data[formatKey]; secret.Type == clusterv1.ClusterSecretType && !hasFormat {
		return nil, false
	}
	data, found := secret.Data[s.key]
	return data, found
}

// markOn returns the mark of a Secret that is our copy of one on this side.
func (s side) markOn(secret *corev1.Secret) (m mark, isCopy bool) {
	if secret == nil || json.Unmarshal([]byte(secret.Annotations[CopyAnnotation]), &m) != nil {
		return m, false
	}
	return m, m.Version == markVersion && m.From == s.namespace+"/"+secret.Name && metav1.GetControllerOfNoCopy(secret) == nil
}

// fill makes a Secret on this side a copy of user data from the other. Other keys stay.
func (s side) fill(secret *corev1.Secret, from side, userData []byte) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[s.key] = userData
	if s.format != "" {
		secret.Data[formatKey] = []byte(s.format)
	}
	value, _ := json.Marshal(mark{markVersion, from.namespace + "/" + secret.Name, digestOf(userData)}) // Strings and numbers always encode.
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, CopyAnnotation, string(value))
}
