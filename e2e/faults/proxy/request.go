package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Request is what a controller asked of the API server.
type Request struct {
	Actor, Method string
	// Resource reads like machines.cluster.x-k8s.io/status. Name is empty for a collection, and so for a creation.
	Resource, Name string
	Watch, DryRun  bool
	Body           []byte
}

// IsWrite reports whether the request is meant to change what is stored.
func (r Request) IsWrite() bool { return r.Method != http.MethodGet && !r.DryRun }

func parse(actor string, raw *http.Request) (request Request, err error) {
	query := raw.URL.Query()
	request = Request{Actor: actor, Method: raw.Method, Watch: query.Get("watch") == "true", DryRun: query.Has("dryRun")}
	request.Resource, request.Name = parsePath(raw.URL.Path)
	if raw.Body != nil {
		request.Body, err = io.ReadAll(raw.Body)
	}
	return request, err
}

// parsePath reads /api/VERSION/REST and /apis/GROUP/VERSION/REST. Other paths name no resource.
func parsePath(path string) (resource, name string) {
	var group string
	switch parts := strings.Split(strings.Trim(path, "/"), "/"); {
	case parts[0] == "api" && len(parts) > 2:
		path = strings.Join(parts[2:], "/")
	case parts[0] == "apis" && len(parts) > 3:
		group, path = "."+parts[1], strings.Join(parts[3:], "/")
	default:
		return "", ""
	}
	if parts := strings.SplitN(path, "/", 3); parts[0] == "namespaces" && len(parts) == 3 {
		path = parts[2]
	}
	resource, path, _ = strings.Cut(path, "/")
	name, subresource, found := strings.Cut(path, "/")
	if found {
		return resource + group + "/" + subresource, name
	}
	return resource + group, name
}

// Reply is the answer to a Request.
type Reply struct {
	Status int
	header http.Header
	body   []byte
}

// Succeeded reports whether the server did as it was asked.
func (r Reply) Succeeded() bool {
	return r.Status >= http.StatusOK && r.Status < http.StatusMultipleChoices
}

var (
	// Lost drops the connection without an answer.
	Lost = Reply{}
	// Failed is an internal error of the server.
	Failed = Reply{http.StatusInternalServerError, http.Header{"Content-Type": {"application/json"}},
		[]byte(`{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"InternalError","code":500,"message":"injected fault"}`)}
)

// Denied is an admission policy's refusal.
func Denied(message string) Reply {
	return Reply{http.StatusForbidden, Failed.header, fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Forbidden","code":403,"message":%q}`, message)}
}
