package ec2proxy

import (
	"net/http"
	"slices"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// Always, as a number of times, keeps a fault until it is cleared.
const Always = -1

// Effect answers a call in EC2's place. If it calls serve, the call takes effect.
type Effect func(call Call, serve func() Reply) Reply

// Fault is a misbehaviour that the proxy has been told to show.
type Fault struct {
	proxy    *Proxy
	selector Selector
	effect   Effect
	times    int
	hits     int
	cleared  chan struct{}
}

// Inject applies the effect to the next so many selected calls. Of several faults, the oldest applies.
func (p *Proxy) Inject(selector Selector, times int, effect Effect) *Fault {
	return p.add(&Fault{selector: selector, times: times, effect: effect, cleared: make(chan struct{})})
}

// LoseReply lets calls take effect, and then drops the connection.
func (p *Proxy) LoseReply(selector Selector, times int) *Fault {
	return p.Inject(selector, times, func(_ Call, serve func() Reply) Reply {
		serve()
		return Reply{}
	})
}

// Fail answers calls with the reply, usually an Error.
func (p *Proxy) Fail(selector Selector, times int, reply Reply) *Fault {
	return p.Inject(selector, times, func(Call, func() Reply) Reply { return reply })
}

// Throttle refuses calls as EC2's rate limit does.
func (p *Proxy) Throttle(selector Selector, times int) *Fault {
	return p.Fail(selector, times, tooManyRequests)
}

var tooManyRequests = Error(http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded.")

// Limit puts the calls behind a token bucket, as EC2 does for each action of an account.
func (p *Proxy) Limit(selector Selector, size int, refillPerSecond float64) (fault *Fault, refused *atomic.Int32) {
	bucket, refused := rate.NewLimiter(rate.Limit(refillPerSecond), size), &atomic.Int32{}
	return p.Inject(selector, Always, func(_ Call, serve func() Reply) Reply {
		if bucket.Allow() {
			return serve()
		}
		refused.Add(1)
		return tooManyRequests
	}), refused
}

// Hold keeps calls from taking effect until the fault is cleared. Then they do, even if the caller is gone.
func (p *Proxy) Hold(selector Selector) *Fault {
	cleared := make(chan struct{})
	return p.add(&Fault{selector: selector, times: Always, cleared: cleared, effect: func(_ Call, serve func() Reply) Reply {
		<-cleared
		return serve()
	}})
}

// HoldReply lets calls take effect, and keeps their replies until the fault is cleared.
func (p *Proxy) HoldReply(selector Selector) *Fault {
	cleared := make(chan struct{})
	return p.add(&Fault{selector: selector, times: Always, cleared: cleared, effect: func(_ Call, serve func() Reply) Reply {
		reply := serve()
		<-cleared
		return reply
	}})
}

// Hide makes instances that are launched from now on, with names that have the prefix, unknown to every other call
// until the fault is cleared. That is how EC2's eventual consistency looks.
func (p *Proxy) Hide(prefix string) *Fault {
	return p.Inject(Selector{Name: prefix}, Always, nil)
}

// Impair disrupts a zone: DescribeInstances then works only if it names instances, and none of them is in that zone.
func (p *Proxy) Impair(zone string) *Fault {
	return p.Inject(Selector{Action: "DescribeInstances"}, Always, func(call Call, serve func() Reply) Reply {
		ids := list(call.Params, "InstanceId")
		if len(ids) == 0 || slices.ContainsFunc(p.Instances(""), func(i Instance) bool { return i.Zone == zone && slices.Contains(ids, i.ID) }) {
			return Error(http.StatusInternalServerError, "InternalError", "An internal error has occurred.")
		}
		return serve()
	})
}

// ClearFaults clears every fault.
func (p *Proxy) ClearFaults() {
	p.mu.Lock()
	faults := slices.Clone(p.faults)
	p.mu.Unlock()
	for _, fault := range faults {
		fault.Clear()
	}
}

// Hits returns how many calls have met the fault; for Hide, how many instances.
func (f *Fault) Hits() int {
	f.proxy.mu.Lock()
	defer f.proxy.mu.Unlock()
	return f.hits
}

// Clear ends the fault and releases what it holds. Repeating it does nothing.
func (f *Fault) Clear() {
	f.proxy.mu.Lock()
	defer f.proxy.mu.Unlock()
	if i := slices.Index(f.proxy.faults, f); i >= 0 {
		f.proxy.faults = slices.Delete(f.proxy.faults, i, i+1)
		close(f.cleared)
	}
}

func (f *Fault) hides() bool { return f.effect == nil }

func (p *Proxy) add(fault *Fault) *Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	fault.proxy = p
	p.faults = append(p.faults, fault)
	return fault
}

func (p *Proxy) effectOn(call Call) Effect {
	for _, fault := range p.faults {
		if !fault.hides() && fault.hits != fault.times && fault.selector.matches(call) {
			fault.hits++
			return fault.effect
		}
	}
	return func(_ Call, serve func() Reply) Reply { return serve() }
}

func (p *Proxy) hiderOf(launch Call) *Fault {
	for _, fault := range p.faults {
		if fault.hides() && fault.selector.matches(launch) {
			fault.hits++
			return fault
		}
	}
	return nil
}
