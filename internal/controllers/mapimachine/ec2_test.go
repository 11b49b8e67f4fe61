package mapimachine_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// fakeEC2 does what the sandbox's EC2 cannot: instances that stay pending, dedicated hosts, faults for one Machine only.
type fakeEC2 struct {
	mu       sync.Mutex
	accounts map[string]*account
}

// account is what EC2 has and does for one Machine, known by its Name tag.
type account struct {
	name      string
	instances []*instance
	hosts     []string
	// tokens has the request that each client token was first used for, even if that was refused.
	tokens map[string]string
	// launchCalls counts RunInstances requests, whatever came of them.
	launchCalls int

	hidden, staysPending, losesReplies bool
	// refusal is the code of a 400 for every launch.
	refusal string
	// launching holds back the reply to a launch until it is closed.
	launching chan struct{}
}

type instance struct {
	id, ip, state, reason string
	request               url.Values
	tags                  map[string]string
}

func (a *account) add(state string, request url.Values) *instance {
	i := &instance{id: fmt.Sprintf("i-%s-%d", a.name, len(a.instances)), ip: nextAddress(), state: state, request: request, tags: map[string]string{}}
	i.tag(request, "TagSpecification.1.")
	a.instances = append(a.instances, i)
	return i
}

var addresses atomic.Int32

func nextAddress() string { return fmt.Sprint("10.0.0.", addresses.Add(1)) }

func (i *instance) tag(form url.Values, prefix string) {
	for n := 1; form.Has(fmt.Sprint(prefix, "Tag.", n, ".Key")); n++ {
		i.tags[form.Get(fmt.Sprint(prefix, "Tag.", n, ".Key"))] = form.Get(fmt.Sprint(prefix, "Tag.", n, ".Value"))
	}
}

func (i *instance) String() string {
	var tags strings.Builder
	for key, value := range i.tags {
		fmt.Fprintf(&tags, "<item><key>%s</key><value>%s</value></item>", key, value)
	}
	return fmt.Sprintf(`<instancesSet><item><instanceId>%s</instanceId><instanceState><name>%s</name></instanceState>
		<stateReason><message>%s</message></stateReason><instanceType>%s</instanceType><instanceLifecycle>%s</instanceLifecycle>
		<clientToken>%s</clientToken><placement><availabilityZone>us-east-1a</availabilityZone></placement><tagSet>%s</tagSet>
		<metadataOptions><httpTokens>required</httpTokens><httpPutResponseHopLimit>2</httpPutResponseHopLimit></metadataOptions>
		<networkInterfaceSet><item><status>in-use</status><privateIpAddressesSet><item><privateIpAddress>%s</privateIpAddress></item>
		</privateIpAddressesSet></item></networkInterfaceSet></item></instancesSet>`,
		i.id, i.state, i.reason, i.request.Get("InstanceType"), i.request.Get("InstanceMarketOptions.MarketType"), i.request.Get("ClientToken"), &tags, i.ip)
}

func (f *fakeEC2) with(name string, use func(*account)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.accounts[name] == nil {
		f.accounts[name] = &account{name: name, tokens: map[string]string{}}
	}
	use(f.accounts[name])
}

func (f *fakeEC2) each(use func(*account, *instance)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, a := range f.accounts {
		for _, i := range a.instances {
			use(a, i)
		}
	}
}

func (f *fakeEC2) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseForm()
	if body, refusal := f.answer(r.PostForm); refusal != "" {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, "<Response><Errors><Error><Code>%s</Code><Message>EC2 explains</Message></Error></Errors></Response>", refusal)
	} else {
		fmt.Fprintf(w, "<Response>%s</Response>", body)
	}
}

func (f *fakeEC2) answer(form url.Values) (body, refusal string) {
	switch form.Get("Action") {
	case "DescribeImages":
		return "<imagesSet><item><imageId>ami-1</imageId></item></imagesSet>", ""
	case "DescribeSubnets":
		return "<subnetSet><item><availabilityZone>us-east-1a</availabilityZone></item></subnetSet>", ""
	case "RunInstances":
		return f.launch(form)
	case "DescribeInstances":
		return f.describe(form), ""
	case "TerminateInstances", "CreateTags":
		f.each(func(_ *account, i *instance) {
			if i.id == form.Get("InstanceId.1") {
				i.state = "terminated"
			} else if i.id == form.Get("ResourceId.1") {
				i.tag(form, "")
			}
		})
		return "", ""
	case "AllocateHosts":
		name := form.Get("TagSpecification.1.Tag.1.Value")
		var lost bool
		f.with(name, func(a *account) {
			if token := form.Get("ClientToken"); a.tokens[token] == "" {
				a.tokens[token], a.hosts = form.Encode(), append(a.hosts, "h-"+name)
			}
			lost = a.losesReplies
		})
		if lost {
			panic(http.ErrAbortHandler)
		}
		return "<hostIdSet><item>h-" + name + "</item></hostIdSet>", ""
	case "ReleaseHosts":
		f.with(strings.TrimPrefix(form.Get("HostId.1"), "h-"), func(a *account) { a.hosts = nil })
		return "", ""
	}
	return "", "InvalidAction"
}

func (f *fakeEC2) launch(form url.Values) (body, refusal string) {
	var then account
	f.with(form.Get("TagSpecification.1.Tag.1.Value"), func(a *account) {
		a.launchCalls++
		then = *a
		earlier := slices.IndexFunc(a.instances, func(i *instance) bool { return i.request.Get("ClientToken") == form.Get("ClientToken") })
		token := form.Get("ClientToken")
		a.tokens[token] = cmp.Or(a.tokens[token], form.Encode())
		switch {
		case a.tokens[token] != form.Encode():
			refusal = "IdempotentParameterMismatch"
		case a.refusal != "":
			refusal = a.refusal
		case earlier >= 0 && a.instances[earlier].state == "terminated":
			refusal = "IdempotentInstanceTerminated"
		case earlier >= 0:
			body = a.instances[earlier].String()
		default:
			body = a.add("pending", form).String()
		}
	})
	if then.launching != nil {
		<-then.launching
	}
	if then.losesReplies {
		panic(http.ErrAbortHandler)
	}
	return body, refusal
}

func (f *fakeEC2) describe(form url.Values) string {
	var found strings.Builder
	f.each(func(a *account, i *instance) {
		if i.state == "pending" && !a.staysPending {
			i.state = "running"
		}
		key := i.id
		if form.Get("Filter.1.Name") == "tag:Name" {
			key = i.tags["Name"]
		}
		for name := range form {
			if strings.HasPrefix(name, "Filter.1.Value.") && form.Get(name) == key && !a.hidden {
				fmt.Fprintf(&found, "<item>%s</item>", i)
			}
		}
	})
	return "<reservationSet>" + found.String() + "</reservationSet>"
}
