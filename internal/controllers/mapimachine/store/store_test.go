package store

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestWhatWasReadBeforeOurWriteIsOutdated(t *testing.T) {
	g, read := NewWithT(t), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", UID: "n"}}
	c := fake.NewFakeClient(read)
	s := New(c, c, nil, nil)
	labelled := func(value string) *corev1.Node {
		node := read.DeepCopy()
		node.Labels = map[string]string{"a": value}
		return node
	}
	written := labelled("first")
	g.Expect(s.Save(t.Context(), read, written)).To(Succeed())
	g.Expect(s.Lags(read)).To(BeTrue())
	g.Expect(s.Lags(written)).To(BeFalse())
	g.Expect(s.Save(t.Context(), read, labelled("second"))).To(MatchError(ErrOutdated))
}

func TestTheEarliestWishToRunAgainWins(t *testing.T) {
	var timer Timer
	for _, wish := range []time.Duration{time.Hour, time.Minute, 0, -time.Second} {
		timer.After(wish)
	}
	NewWithT(t).Expect(timer.Result(nil)).To(HaveField("RequeueAfter", time.Minute))
	NewWithT(t).Expect(timer.Result(ErrOutdated)).To(HaveField("RequeueAfter", fallback))
}
