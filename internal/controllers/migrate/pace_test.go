package migrate

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestHandoversWaitOnlyWhileAWriteIsLate(t *testing.T) {
	at := func(name, version string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version}}
	}
	for name, c := range map[string]struct {
		written *corev1.ConfigMap
		after   time.Duration
		behind  bool
	}{
		"on its way":             {at("cached", "10"), toleratedLag, false},
		"late":                   {at("cached", "10"), 2 * toleratedLag, true},
		"come back":              {at("cached", "9"), 2 * toleratedLag, false},
		"overtaken":              {at("cached", "8"), 2 * toleratedLag, false},
		"to a deleted object":    {at("deleted", "10"), 2 * toleratedLag, false},
		"lost by a broken watch": {at("cached", "10"), 2 * longestLag, false},
	} {
		g, start := NewWithT(t), time.Now()
		p := &pace{cache: fake.NewClientBuilder().WithObjects(at("cached", "9")).Build()}
		p.wrote(t.Context(), at("cached", "9"), start) // It has come back, so it does not stand in the next one's way.
		p.wrote(t.Context(), c.written, start)
		p.wrote(t.Context(), at("cached", "11"), start.Add(c.after))
		g.Expect(p.behind(t.Context(), start.Add(c.after))).To(Equal(c.behind), name)
	}
}
