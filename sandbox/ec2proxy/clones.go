package ec2proxy

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// CloneInstances makes every instance after the first an alias of that one, under its own id, name and address.
// Moto passes over all its instances in each call, so with thousands a benchmark would measure nothing else.
//
// A change to one clone shows on all, so this suits only a fleet that is alike and never shrinks. Call it before any launch.
func (p *Proxy) CloneInstances() {
	p.turn.Lock()
	defer p.turn.Unlock()
	c := &cloner{moto: p.forward, byID: map[string]*Instance{}, byName: map[string]*Instance{}, replies: map[string]Reply{}}
	p.forward = c.answer
}

type cloner struct {
	moto func(Call, http.Header) Reply

	original     *Instance
	launched     Reply
	byID, byName map[string]*Instance
	// replies are moto's about the original, by request.
	replies map[string]Reply
}

func (c *cloner) answer(call Call, header http.Header) Reply {
	switch {
	case call.Action == "RunInstances":
		return c.launch(call, header)
	case c.original == nil || slices.Contains(lookupActions, call.Action):
		return c.moto(call, header)
	case call.Action == "DescribeInstances":
		return c.describe(call, header)
	}
	subject := c.original
	for key := range call.Params {
		if clone := c.byID[call.Params.Get(key)]; clone != nil {
			subject = clone
		}
	}
	params, toOriginal := url.Values{}, renamer(subject, c.original)
	for key := range call.Params {
		params.Set(key, toOriginal.Replace(call.Params.Get(key)))
	}
	call.Params = params
	return c.as(subject, c.once(call, header))
}

func (c *cloner) launch(call Call, header http.Header) Reply {
	if c.original == nil {
		c.launched = c.moto(call, header)
		if instances, err := instancesIn(c.launched); err == nil && len(instances) == 1 {
			c.original = instances[0]
			c.add(c.original, call)
		}
		return c.launched
	}
	n := len(c.byID)
	// The addresses lie outside the subnet, where moto gives none.
	clone := &Instance{ID: fmt.Sprintf("i-%017x", n), PrivateIP: fmt.Sprintf("10.1.%d.%d", n/256, n%256)}
	c.add(clone, call)
	return c.as(clone, c.launched)
}

func (c *cloner) add(instance *Instance, launch Call) {
	instance.Name = nameTag(launch.Params)
	c.byID[instance.ID], c.byName[instance.Name] = instance, instance
}

// describe finds instances by id or by name, and ignores other filters.
func (c *cloner) describe(call Call, header http.Header) Reply {
	known, wanted := c.byID, list(call.Params, "InstanceId")
	if key := filterKey(call.Params, "instance-id"); key != "" {
		wanted = list(call.Params, key+".Value")
	} else if key := filterKey(call.Params, "tag:Name"); key != "" {
		known, wanted = c.byName, list(call.Params, key+".Value")
	}

	call.Params = url.Values{"Action": {call.Action}, "Version": call.Params["Version"], "InstanceId.1": {c.original.ID}}
	reply := c.once(call, header)
	var listing struct {
		Reservations struct {
			XML string `xml:",innerxml"`
		} `xml:"reservationSet"`
	}
	if reply.Status != http.StatusOK || xml.Unmarshal(reply.Body, &listing) != nil {
		return reply
	}
	var found strings.Builder
	for _, value := range wanted {
		if clone := known[value]; clone != nil {
			found.WriteString(renamer(c.original, clone).Replace(listing.Reservations.XML))
		}
	}
	return Reply{reply.Status, []byte(strings.Replace(string(reply.Body), listing.Reservations.XML, found.String(), 1))}
}

// once spares moto a request that it has answered. A new change outdates what was described before it.
func (c *cloner) once(call Call, header http.Header) Reply {
	key := call.Action + "?" + call.Params.Encode()
	reply, known := c.replies[key]
	if known {
		return reply
	}
	if reply = c.moto(call, header); reply.Status != http.StatusOK {
		return reply
	}
	for earlier := range c.replies {
		if strings.HasPrefix(earlier, "Describe") && !strings.HasPrefix(key, "Describe") {
			delete(c.replies, earlier)
		}
	}
	c.replies[key] = reply
	return reply
}

func (c *cloner) as(clone *Instance, reply Reply) Reply {
	return Reply{reply.Status, []byte(renamer(c.original, clone).Replace(string(reply.Body)))}
}

func renamer(from, to *Instance) *strings.Replacer {
	dashed := func(i *Instance) string { return strings.ReplaceAll(i.PrivateIP, ".", "-") }
	return strings.NewReplacer(from.ID, to.ID, from.Name, to.Name, from.PrivateIP, to.PrivateIP, dashed(from), dashed(to))
}
