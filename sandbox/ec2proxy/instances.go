package ec2proxy

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// Instance is one that was launched through the proxy.
type Instance struct {
	ID         string `xml:"instanceId"`
	Type       string `xml:"instanceType"`
	Zone       string `xml:"placement>availabilityZone"`
	PrivateIP  string `xml:"privateIpAddress"`
	PrivateDNS string `xml:"privateDnsName"`
	// Name is the Name tag it was launched with: its Machine's name.
	Name       string `xml:"-"`
	Terminated bool   `xml:"-"`
	// Launch is the call that launched it.
	Launch Call `xml:"-"`

	hiddenBy *Fault
}

// ProviderID returns the id by which Machines and Nodes name the instance.
func (i Instance) ProviderID() string { return "aws:///" + i.Zone + "/" + i.ID }

// Instances returns every instance ever launched whose name has the prefix, oldest first.
func (p *Proxy) Instances(prefix string) []Instance {
	p.mu.Lock()
	defer p.mu.Unlock()
	var instances []Instance
	for _, instance := range p.instances {
		if strings.HasPrefix(instance.Name, prefix) {
			instances = append(instances, *instance)
		}
	}
	return instances
}

// Running returns those of Instances that are not terminated.
func (p *Proxy) Running(prefix string) []Instance {
	return slices.DeleteFunc(p.Instances(prefix), func(i Instance) bool { return i.Terminated })
}

// Observe has f told of each launch and termination. It must not block, nor call the Proxy.
func (p *Proxy) Observe(f func(Instance)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.observers = append(p.observers, f)
}

// launch is what a ClientToken was first used for. It has no instances if EC2 lacked the capacity.
type launch struct {
	params    string
	reply     Reply
	instances []*Instance
}

// tokenOf takes the subnet for the zone, beyond which EC2 does not honour a token.
func tokenOf(call Call) string {
	if !call.Params.Has("ClientToken") {
		return ""
	}
	return call.Params.Get("ClientToken") + " " + cmp.Or(call.Params.Get("NetworkInterface.1.SubnetId"), call.Params.Get("SubnetId"))
}

// bindToken uses up the token of a launch that was refused for lack of capacity, as EC2 does.
func (p *Proxy) bindToken(call Call, reply Reply) {
	if call.Action != "RunInstances" || tokenOf(call) == "" || !bytes.Contains(reply.Body, []byte("<Code>Insufficient")) {
		return
	}
	p.turn.Lock()
	defer p.turn.Unlock()
	if _, used := p.launches[tokenOf(call)]; !used {
		p.launches[tokenOf(call)] = launch{params: call.Params.Encode()}
	}
}

func (p *Proxy) launch(call Call, header http.Header) Reply {
	token, params := tokenOf(call), call.Params.Encode()
	switch first, used := p.launches[token]; {
	case used && first.params != params:
		return Error(http.StatusBadRequest, "IdempotentParameterMismatch", "Arguments on this idempotent request are inconsistent with arguments used in previous request(s).")
	case len(first.instances) > 0 && first.instances[0].Terminated:
		return Error(http.StatusBadRequest, "IdempotentInstanceTerminated", "The instance of this client token is terminated. Please use a different client token.")
	case len(first.instances) > 0:
		return first.reply
	}
	reply := p.forward(p.defaults.complete(call), header)
	if reply.Status != http.StatusOK {
		return reply
	}
	instances, err := instancesIn(reply)
	if err != nil {
		return Error(http.StatusInternalServerError, "InternalError", err.Error())
	}
	if token != "" {
		p.launches[token] = launch{params, reply, instances}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, instance := range instances {
		instance.Name, instance.Launch = nameTag(call.Params), call
		instance.hiddenBy = p.hiderOf(call)
		p.instances, p.byID[instance.ID] = append(p.instances, instance), instance
		p.announce(instance)
	}
	return reply
}

func instancesIn(launched Reply) ([]*Instance, error) {
	var reservation struct {
		Instances []*Instance `xml:"instancesSet>item"`
	}
	err := xml.Unmarshal(launched.Body, &reservation)
	return reservation.Instances, err
}

func (p *Proxy) terminate(call Call, header http.Header) Reply {
	reply := p.forward(call, header)
	if reply.Status != http.StatusOK {
		return reply
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, id := range list(call.Params, "InstanceId") {
		if instance := p.byID[id]; instance != nil && !instance.Terminated {
			instance.Terminated = true
			p.announce(instance)
		}
	}
	return reply
}

func (p *Proxy) announce(instance *Instance) {
	for _, observer := range p.observers {
		observer(*instance)
	}
}

func (p *Proxy) describe(call Call, header http.Header) Reply {
	reply := p.forward(p.resolveClientTokens(call), header)
	if reply.Status != http.StatusOK || !p.hidesAny() {
		return reply
	}
	type reservation struct {
		ID  string `xml:"instancesSet>item>instanceId"`
		XML string `xml:",innerxml"`
	}
	var listing struct {
		Reservations []reservation `xml:"reservationSet>item"`
	}
	if err := xml.Unmarshal(reply.Body, &listing); err != nil {
		return Error(http.StatusInternalServerError, "InternalError", err.Error())
	}
	body := string(reply.Body)
	for _, r := range listing.Reservations {
		if p.hidden(r.ID) {
			body = strings.Replace(body, "<item>"+r.XML+"</item>", "", 1)
		}
	}
	return Reply{reply.Status, []byte(body)}
}

// resolveClientTokens turns a client-token filter, which moto lacks, into one by instance id.
func (p *Proxy) resolveClientTokens(call Call) Call {
	key := filterKey(call.Params, "client-token")
	if key == "" {
		return call
	}
	call.Params = maps.Clone(call.Params)
	call.Params.Set(key+".Name", "instance-id")
	instances := p.Instances("")
	for n, token := range list(call.Params, key+".Value") {
		id := "i-none"
		if i := slices.IndexFunc(instances, func(i Instance) bool { return i.Launch.Params.Get("ClientToken") == token }); i >= 0 {
			id = instances[i].ID
		}
		call.Params.Set(fmt.Sprintf("%s.Value.%d", key, n+1), id)
	}
	return call
}

// hiddenIn returns a hidden instance that the call names outright. EC2 fails such a call, while a filter finds nothing.
func (p *Proxy) hiddenIn(call Call) string {
	for key := range call.Params {
		if id := call.Params.Get(key); !strings.HasPrefix(key, "Filter.") && p.hidden(id) {
			return id
		}
	}
	return ""
}

func (p *Proxy) hidden(id string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	instance := p.byID[id]
	return instance != nil && slices.Contains(p.faults, instance.hiddenBy)
}

func (p *Proxy) hidesAny() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.faults, (*Fault).hides)
}
