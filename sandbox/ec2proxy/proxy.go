// Package ec2proxy stands in front of moto and adds what tests need from EC2 and moto lacks: idempotent launches,
// a record of calls and instances, and faults.
package ec2proxy

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"
)

// Proxy is an http.Handler for the AWS query protocol: EC2, load balancing, IAM and STS.
type Proxy struct {
	// turn lets one call at a time through to moto, which is not safe for concurrent use. It guards the next four.
	turn     sync.Mutex
	forward  func(Call, http.Header) Reply
	launches map[string]launch
	lookups  map[string]Reply
	defaults metadataDefaults

	mu        sync.Mutex
	calls     []Call
	faults    []*Fault
	instances []*Instance
	byID      map[string]*Instance
	observers []func(Instance)
}

// New returns a Proxy for the moto server at that URL.
func New(upstream string) *Proxy {
	return &Proxy{
		forward:  func(call Call, header http.Header) Reply { return post(upstream, call, header) },
		launches: map[string]launch{}, lookups: map[string]Reply{}, byID: map[string]*Instance{},
	}
}

// Calls returns the selected calls, oldest first. Those that met a fault are included.
func (p *Proxy) Calls(selector Selector) []Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return lo.Filter(p.calls, func(call Call, _ int) bool { return selector.matches(call) })
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call, err := parseCall(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	call, effect := p.record(call)
	reply := effect(call, func() Reply { return p.serve(call, r.Header) })
	p.bindToken(call, reply)
	if reply.Status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(reply.Status)
	_, _ = w.Write(reply.Body) // The caller may have been killed.
}

func (p *Proxy) record(call Call) (Call, Effect) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if name := nameTag(call.Params); name != "" {
		call.Names = append(call.Names, name)
	}
	if key := filterKey(call.Params, "tag:Name"); key != "" && call.Action == "DescribeInstances" {
		call.Names = append(call.Names, list(call.Params, key+".Value")...)
	}
	for key := range call.Params {
		if instance := p.byID[call.Params.Get(key)]; instance != nil {
			call.Names = append(call.Names, instance.Name)
		}
	}
	p.calls = append(p.calls, call)
	return call, p.effectOn(call)
}

// lookupActions ask for things that instances coming and going do not change. Moto is slow, so their replies are kept.
var lookupActions = []string{
	"DescribeAvailabilityZones", "DescribeDhcpOptions", "DescribeImages", "DescribeInstanceTypes",
	"DescribeSecurityGroups", "DescribeSubnets", "DescribeVpcs",
}

func (p *Proxy) serve(call Call, header http.Header) Reply {
	p.turn.Lock()
	defer p.turn.Unlock()
	if id := p.hiddenIn(call); id != "" {
		return Error(http.StatusBadRequest, "InvalidInstanceID.NotFound", "The instance ID '"+id+"' does not exist")
	}
	switch {
	case call.Action == "RunInstances":
		return p.launch(call, header)
	case call.Action == "TerminateInstances":
		return p.terminate(call, header)
	case call.Action == "DescribeInstances":
		return p.describe(call, header)
	case call.Action == "GetInstanceMetadataDefaults":
		return p.defaults.get()
	case call.Action == "ModifyInstanceMetadataDefaults":
		return p.defaults.modify(call)
	case call.Action == "RegisterImage":
		clear(p.lookups)
		return p.defaults.noteImage(call, p.forward(call, header))
	case call.Action == "DescribeImages":
		return p.defaults.describeImages(p.lookUp(call, header))
	case slices.Contains(lookupActions, call.Action):
		return p.lookUp(call, header)
	case !strings.HasPrefix(call.Action, "Describe") && !concernsAnInstance(call):
		clear(p.lookups)
	}
	return p.forward(call, header)
}

func concernsAnInstance(call Call) bool {
	resource := call.Params.Get("ResourceId.1")
	return len(call.Names) > 0 || call.Params.Has("NetworkInterfaceId") || strings.HasPrefix(resource, "eni-") || strings.HasPrefix(resource, "vol-")
}

func (p *Proxy) lookUp(call Call, header http.Header) Reply {
	key := call.Region + "?" + call.Params.Encode()
	reply, known := p.lookups[key]
	if !known {
		if reply = p.forward(call, header); reply.Status == http.StatusOK {
			p.lookups[key] = reply
		}
	}
	return reply
}

func post(upstream string, call Call, header http.Header) Reply {
	unavailable := func(err error) Reply { return Error(http.StatusServiceUnavailable, "Unavailable", err.Error()) }
	request, err := http.NewRequest(http.MethodPost, upstream, strings.NewReader(call.Params.Encode()))
	if err != nil {
		return unavailable(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", header.Get("Authorization")) // Moto takes the service and the region from it.
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return unavailable(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return unavailable(err)
	}
	return Reply{response.StatusCode, body}
}
