package machine

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestTheResyncWaitsBehindEveryOtherPass(t *testing.T) {
	g := NewWithT(t)
	queue := priorityqueue.New[reconcile.Request](t.Name())
	defer queue.ShutDown()

	answered := passOnAnswer(queue)
	answered(client.ObjectKey{Name: "at-rest"}, true)
	answered(client.ObjectKey{Name: "last-look"}, false)
	queue.Add(reconcile.Request{NamespacedName: client.ObjectKey{Name: "edited"}})
	g.Eventually(queue.Len).Should(Equal(3))

	for _, name := range []string{"last-look", "edited", "at-rest"} {
		next, _ := queue.Get()
		g.Expect(next.Name).To(Equal(name))
	}
}
