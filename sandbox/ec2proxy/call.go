package ec2proxy

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Call is one request to AWS.
type Call struct {
	Time time.Time
	// AccessKey tells the callers apart.
	AccessKey, Region, Service string
	Action                     string
	Params                     url.Values
	// Names are the Name tags of the instances that the call launches, searches for or mentions.
	Names []string
}

// Selector picks calls. An empty field matches any.
type Selector struct {
	Action string
	// Name is a prefix of one of the call's Names, so a set's name picks the calls about its members.
	Name      string
	AccessKey string
}

func (s Selector) matches(c Call) bool {
	return (s.Action == "" || s.Action == c.Action) &&
		(s.AccessKey == "" || s.AccessKey == c.AccessKey) &&
		(s.Name == "" || slices.ContainsFunc(c.Names, func(name string) bool { return strings.HasPrefix(name, s.Name) }))
}

// Reply is the answer to a Call. The zero Reply drops the connection.
type Reply struct {
	Status int
	Body   []byte
}

// Error returns an error reply in EC2's format.
func Error(status int, code, message string) Reply {
	const format = `<Response><Errors><Error><Code>%s</Code><Message>%s</Message></Error></Errors><RequestID>sandbox</RequestID></Response>`
	return Reply{status, fmt.Appendf(nil, format, code, html.EscapeString(message))}
}

func parseCall(r *http.Request) (Call, error) {
	if err := r.ParseForm(); err != nil {
		return Call{}, err
	}
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	call := Call{Time: time.Now(), Action: r.Form.Get("Action"), Params: r.Form}
	if scope := strings.Split(credential, "/"); len(scope) > 3 { // key/date/region/service/...
		call.AccessKey, call.Region, call.Service = scope[0], scope[2], scope[3]
	}
	return call, nil
}

// list returns the values of prefix.1, prefix.2 and so on.
func list(params url.Values, prefix string) []string {
	var values []string
	for i := 1; params.Has(fmt.Sprintf("%s.%d", prefix, i)); i++ {
		values = append(values, params.Get(fmt.Sprintf("%s.%d", prefix, i)))
	}
	return values
}

// filterKey returns the key of the named filter, such as Filter.2, or "".
func filterKey(params url.Values, name string) string {
	for key := range params {
		if strings.HasPrefix(key, "Filter.") && strings.HasSuffix(key, ".Name") && params.Get(key) == name {
			return strings.TrimSuffix(key, ".Name")
		}
	}
	return ""
}

// nameTag returns the Name tag that a launch asks for.
func nameTag(params url.Values) string {
	for key := range params {
		specification, _, isTag := strings.Cut(key, ".Tag.")
		if isTag && strings.HasSuffix(key, ".Key") && params.Get(key) == "Name" && params.Get(specification+".ResourceType") == "instance" {
			return params.Get(strings.TrimSuffix(key, "Key") + "Value")
		}
	}
	return ""
}
