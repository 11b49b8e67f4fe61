// Package proxy stands between controllers and the API server. It can fail, delay or hold any one request, lose any
// reply, and lag any watch.
package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"

	"k8s.io/client-go/rest"
)

// Fault decides what becomes of a request other than a watch. It may block, and it need not call forward. A request
// that is forwarded reaches the server even if its sender has given up or died.
type Fault func(r Request, forward func() Reply) Reply

// Proxy serves any number of actors, each at an address of its own.
type Proxy struct {
	observe func(Request)

	mu      sync.Mutex
	servers []*httptest.Server
	faults  []*Fault
	lags    []*lag
}

// New returns a Proxy that tells observe of each request as it arrives.
func New(observe func(Request)) *Proxy { return &Proxy{observe: observe} }

// Listen returns a loopback configuration that leads to upstream, with upstream's credentials.
func (p *Proxy) Listen(actor string, upstream *rest.Config) (*rest.Config, error) {
	target, err := url.Parse(upstream.Host)
	if err != nil {
		return nil, err
	}
	next, err := rest.TransportFor(upstream)
	if err != nil {
		return nil, err
	}
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:    &transport{p, actor, next},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     log.New(io.Discard, "", 0), // Broken connections are the point.
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.servers = append(p.servers, server)
	return &rest.Config{Host: server.URL}, nil
}

// Close drops every connection. It does not wait for requests that are held.
func (p *Proxy) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, server := range p.servers {
		_ = server.Listener.Close()
		server.CloseClientConnections()
	}
}

// Inject applies the fault to each request that arrives until remove is called.
func (p *Proxy) Inject(fault Fault) (remove func()) { return enlist(&p.mu, &p.faults, &fault) }

// Lag holds back the events of the matching watches, present and future, until catchUp is called.
func (p *Proxy) Lag(match func(Request) bool) (catchUp func()) {
	l := &lag{match, make(chan struct{})}
	remove := enlist(&p.mu, &p.lags, l)
	return sync.OnceFunc(func() {
		remove()
		close(l.over)
	})
}

type lag struct {
	match func(Request) bool
	over  chan struct{}
}

// enlist never changes a slice in place, so that readers can use one without the lock.
func enlist[T any](mu *sync.Mutex, list *[]*T, item *T) (remove func()) {
	mu.Lock()
	defer mu.Unlock()
	*list = append(slices.Clone(*list), item)
	return func() {
		mu.Lock()
		defer mu.Unlock()
		*list = slices.DeleteFunc(slices.Clone(*list), func(other *T) bool { return other == item })
	}
}

func (p *Proxy) current() ([]*Fault, []*lag) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.faults, p.lags
}

type transport struct {
	proxy *Proxy
	actor string
	next  http.RoundTripper
}

func (t *transport) RoundTrip(raw *http.Request) (*http.Response, error) {
	request, err := parse(t.actor, raw)
	if err != nil {
		return nil, err
	}
	t.proxy.observe(request)
	if request.Watch {
		response, err := t.next.RoundTrip(raw)
		if err == nil {
			response.Body = &laggingBody{response.Body, raw.Context(), t.proxy, request}
		}
		return response, err
	}

	forward := func() Reply { return t.send(raw, request.Body) }
	faults, _ := t.proxy.current()
	for _, fault := range faults {
		inner := forward
		forward = func() Reply { return (*fault)(request, inner) }
	}
	reply := forward()
	if reply.Status == 0 {
		return nil, errors.New("the reply is lost")
	}
	return &http.Response{
		StatusCode: reply.Status, Header: reply.header.Clone(), // ReverseProxy edits it, and replies such as Failed are shared.
		Body: io.NopCloser(bytes.NewReader(reply.body)), ContentLength: int64(len(reply.body)),
	}, nil
}

func (t *transport) send(raw *http.Request, body []byte) Reply {
	detached := raw.Clone(context.WithoutCancel(raw.Context()))
	if len(body) > 0 {
		detached.Body = io.NopCloser(bytes.NewReader(body))
	}
	response, err := t.next.RoundTrip(detached)
	if err != nil {
		return Lost
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return Lost
	}
	return Reply{response.StatusCode, response.Header, content}
}

type laggingBody struct {
	io.ReadCloser
	ctx     context.Context
	proxy   *Proxy
	request Request
}

// Read waits after reading, so that a lag also catches the read that was blocked when it began.
func (b *laggingBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	_, lags := b.proxy.current()
	for _, l := range lags {
		if l.match(b.request) {
			select {
			case <-l.over:
			case <-b.ctx.Done():
				return 0, b.ctx.Err()
			}
		}
	}
	return n, err
}
