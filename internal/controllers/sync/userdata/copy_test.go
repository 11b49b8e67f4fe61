package userdata

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

func TestOnlyOurOwnCopyIsTakenForOne(t *testing.T) {
	g, from, to := NewWithT(t), side{namespace: "mapi", key: "userData"}, side{"capi", "value", "ignition"}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "workers"}, Data: map[string][]byte{"other": nil}}
	to.fill(secret, from, []byte("{}"))
	g.Expect(secret.Data).To(Equal(map[string][]byte{"other": nil, "value": []byte("{}"), "format": []byte("ignition")}))
	isCopy := func(change func(*corev1.Secret)) bool {
		changed := secret.DeepCopy()
		change(changed)
		_, is := from.markOn(changed)
		return is
	}
	g.Expect(isCopy(func(*corev1.Secret) {})).To(BeTrue())
	g.Expect(isCopy(func(s *corev1.Secret) { s.Name = "renamed" })).To(BeFalse())
	g.Expect(isCopy(func(s *corev1.Secret) { s.OwnerReferences = []metav1.OwnerReference{{Controller: new(true)}} })).To(BeFalse())
}

func TestAKubeconfigIsNoUserData(t *testing.T) {
	_, found := side{key: "value"}.userData(&corev1.Secret{Type: clusterv1.ClusterSecretType, Data: map[string][]byte{"value": []byte("keys")}})
	NewWithT(t).Expect(found).To(BeFalse())
}
