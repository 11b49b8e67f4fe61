package driver

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
)

func TestAReadIsNeverOlderThanOurOwnWrite(t *testing.T) {
	at := func(version string) client.Object {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "web", ResourceVersion: version}}
	}
	holding := func(version string) client.Reader {
		builder := fake.NewClientBuilder()
		if version != "" {
			builder.WithObjects(at(version))
		}
		return builder.Build()
	}
	const written = "10"
	for name, c := range map[string]struct {
		cached, live, want string
		remembered         bool
	}{
		"the cache is behind":    {cached: "9", live: "12", want: written, remembered: true},
		"the cache has it":       {cached: written, live: "12", want: written},
		"the cache is past it":   {cached: "11", live: "12", want: "11"},
		"it is new to the cache": {live: "12", want: "12", remembered: true},
		"it has gone":            {},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			var recent recentWrites
			recent.note(plan.Write{Verb: plan.Patch, After: at(written)})

			found, err := pair.Get(t.Context(), caughtUpReader{holding(c.cached), holding(c.live), &recent}, "ns", "web", &corev1.ConfigMap{})
			g.Expect(err).NotTo(HaveOccurred())
			if c.want == "" {
				g.Expect(found).To(BeNil())
			} else {
				g.Expect(found.GetResourceVersion()).To(Equal(c.want))
			}
			remembered := false
			for range recent.replies.Range {
				remembered = true
			}
			g.Expect(remembered).To(Equal(c.remembered))
		})
	}
}
