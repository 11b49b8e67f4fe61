package process

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	oneItem      = "/api/v1/namespaces/fleet/pods?limit=1"
	currentCache = "/api/v1/namespaces/fleet/pods?labelSelector=set%3Da&resourceVersion=7&resourceVersionMatch=NotOlderThan"
)

// listLive lists from a server that has these answers and refuses all else.
func listLive(t *testing.T, answers map[string]string) ([]corev1.Pod, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, known := answers[r.RequestURI]
		if !known {
			http.Error(w, r.RequestURI, http.StatusGatewayTimeout)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, answer)
	}))
	defer server.Close()
	reader, err := client.New(&rest.Config{Host: server.URL}, client.Options{Mapper: testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme)})
	pods := &corev1.PodList{}
	if err == nil {
		err = Live{reader}.List(t.Context(), pods, client.InNamespace("fleet"), client.MatchingLabels{"set": "a"})
	}
	return pods.Items, err
}

func TestALiveListWaitsForTheServersCache(t *testing.T) {
	NewWithT(t).Expect(listLive(t, map[string]string{
		oneItem:      `{"metadata": {"resourceVersion": "7"}, "items": [{"metadata": {"name": "stranger"}}]}`,
		currentCache: `{"items": [{"metadata": {"name": "member"}}]}`,
	})).To(ConsistOf(HaveField("Name", "member")))
}

func TestALiveListFailsIfTheCurrentVersionIsUnknown(t *testing.T) {
	_, err := listLive(t, map[string]string{
		"/api/v1/namespaces/fleet/pods?labelSelector=set%3Da&resourceVersionMatch=NotOlderThan": `{"items": []}`,
	})
	NewWithT(t).Expect(err).To(MatchError(apierrors.IsTimeout, "IsTimeout"))
}
