package secrets

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

func TestASecretIsReadOnceForEachChange(t *testing.T) {
	g, secret, reads := NewWithT(t), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "keys"}}, 0
	server, key := fake.NewFakeClient(secret), client.ObjectKeyFromObject(secret)
	secrets := NewCache(server, interceptor.NewClient(server, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			reads++
			return c.Get(ctx, key, obj)
		},
	}))
	for _, value := range []string{"old", "new"} {
		secret.Data = map[string][]byte{"key": []byte(value)}
		g.Expect(server.Update(t.Context(), secret)).To(Succeed())
		for range 3 {
			g.Expect(secrets.Get(t.Context(), key)).To(HaveField("Data", secret.Data))
		}
	}
	g.Expect(reads).To(Equal(2))
	g.Expect(server.Delete(t.Context(), secret)).To(Succeed())
	g.Expect(secrets.Get(t.Context(), key)).Error().To(Satisfy(apierrors.IsNotFound))
}
