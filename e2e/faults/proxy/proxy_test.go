package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
)

const machinesPath = "/apis/cluster.x-k8s.io/v1beta2/namespaces/n/machines"

// start returns a proxy for a server that reports the bodies it gets, and sends events to whoever watches.
func start(t *testing.T) (p *Proxy, url string, arrived, events chan string) {
	arrived, events = make(chan string, 1), make(chan string)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			body, _ := io.ReadAll(r.Body)
			arrived <- string(body)
			return
		}
		w.(http.Flusher).Flush()
		for event := range events {
			fmt.Fprintln(w, event)
			w.(http.Flusher).Flush()
		}
	}))
	p = New(func(Request) {})
	config, err := p.Listen("sync", &rest.Config{Host: server.URL})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() {
		close(events)
		p.Close()
		server.Close()
	})
	return p, config.Host + machinesPath, arrived, events
}

func post(ctx context.Context, url string) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("body"))
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func TestFailedRequestDoesNotArrive(t *testing.T) {
	g := NewWithT(t)
	p, url, arrived, _ := start(t)
	remove := p.Inject(func(Request, func() Reply) Reply { return Failed })
	g.Expect(post(t.Context(), url)).To(Equal(http.StatusInternalServerError))
	g.Expect(arrived).To(BeEmpty())
	remove()
	g.Expect(post(t.Context(), url)).To(Equal(http.StatusOK))
}

func TestASharedReplyIsNotEdited(t *testing.T) {
	g := NewWithT(t)
	p, url, _, _ := start(t)
	shared := Reply{Status: http.StatusOK, header: http.Header{"Keep-Alive": {"timeout=1"}}} // A proxy drops this header.
	p.Inject(func(Request, func() Reply) Reply { return shared })
	g.Expect(post(t.Context(), url)).To(Equal(http.StatusOK))
	g.Expect(shared.header).To(HaveKey("Keep-Alive"))
}

func TestRequestWithLostReplyArrives(t *testing.T) {
	g := NewWithT(t)
	p, url, arrived, _ := start(t)
	p.Inject(func(_ Request, forward func() Reply) Reply { forward(); return Lost })
	g.Expect(post(t.Context(), url)).Error().To(HaveOccurred())
	g.Expect(arrived).To(Receive(Equal("body")))
}

func TestHeldRequestOutlivesItsSender(t *testing.T) {
	g := NewWithT(t)
	p, url, arrived, _ := start(t)
	ctx, giveUp := context.WithCancel(t.Context())
	release := make(chan struct{})
	p.Inject(func(_ Request, forward func() Reply) Reply {
		giveUp()
		<-release
		return forward()
	})
	g.Expect(post(ctx, url)).Error().To(MatchError(context.Canceled))
	g.Consistently(arrived).Should(BeEmpty())
	close(release)
	g.Eventually(arrived, "1m").Should(Receive(Equal("body")))
}

func TestLagHoldsAnOpenWatch(t *testing.T) {
	g := NewWithT(t)
	p, url, _, events := start(t)
	response, err := http.Get(url + "?watch=true")
	g.Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	seen := make(chan string, 1)
	lines := bufio.NewScanner(response.Body)
	go func() {
		for lines.Scan() {
			seen <- lines.Text()
		}
	}()

	p.Lag(func(r Request) bool { return r.Actor == "migrate" })
	events <- "first"
	g.Eventually(seen, "1m").Should(Receive(Equal("first")))
	catchUp := p.Lag(func(r Request) bool { return r.Actor == "sync" && r.Resource == "machines.cluster.x-k8s.io" })
	events <- "second"
	g.Consistently(seen).Should(BeEmpty())
	catchUp()
	g.Eventually(seen, "1m").Should(Receive(Equal("second")))
}

func TestParsePath(t *testing.T) {
	for path, want := range map[string][2]string{
		machinesPath:                  {"machines.cluster.x-k8s.io", ""},
		machinesPath + "/m/status":    {"machines.cluster.x-k8s.io/status", "m"},
		"/api/v1/namespaces/n/events": {"events", ""},
		"/api/v1/namespaces/n":        {"namespaces", "n"},
		"/api/v1/nodes/a":             {"nodes", "a"},
		"/apis/cluster.x-k8s.io/v1":   {},
	} {
		if resource, name := parsePath(path); [2]string{resource, name} != want {
			t.Errorf("%s: got %q and %q, want %q", path, resource, name, want)
		}
	}
}
