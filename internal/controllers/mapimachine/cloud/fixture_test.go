package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		_ = os.Setenv(name, value)
	}
	os.Exit(m.Run())
}

// reply is the content of an answer. With a status, it is an error's code.
type reply struct {
	status int
	body   string
}

func always(body string) func(url.Values) reply {
	return func(url.Values) reply { return reply{body: body} }
}

func refuse(status int, code string) func(url.Values) reply {
	return func(url.Values) reply { return reply{status, code} }
}

// fakeAWS speaks the query protocol of EC2, ELB and STS, and records what it is sent.
type fakeAWS struct {
	mu       sync.Mutex
	replies  map[string]func(url.Values) reply
	requests []url.Values
}

func newFakeAWS() *fakeAWS {
	return &fakeAWS{replies: map[string]func(url.Values) reply{
		"DescribeImages": func(r url.Values) reply {
			image := `<item><imageId>%s</imageId><creationDate>%s</creationDate><rootDeviceName>/dev/xvda</rootDeviceName></item>`
			if id := r.Get("ImageId.1"); id != "" {
				return reply{body: "<imagesSet>" + fmt.Sprintf(image, id, "2020") + "</imagesSet>"}
			}
			return reply{body: "<imagesSet>" + fmt.Sprintf(image+image+image, "ami-old", "2024", "ami-newest", "2026", "ami-older", "2023") + "</imagesSet>"}
		},
		"DescribeSubnets": func(r url.Values) reply {
			id, zone := cmp.Or(r.Get("SubnetId.1"), "subnet-found"), "us-east-1a"
			if id == "subnet-edge" {
				zone = "us-east-1-wl1"
			}
			return reply{body: fmt.Sprintf(`<subnetSet><item><subnetId>%s</subnetId><availabilityZone>%s</availabilityZone></item></subnetSet>`, id, zone)}
		},
		"DescribeAvailabilityZones": func(r url.Values) reply {
			if r.Get("ZoneName.1") == "us-east-1-wl1" {
				return reply{body: `<availabilityZoneInfo><item><zoneType>wavelength-zone</zoneType></item></availabilityZoneInfo>`}
			}
			return reply{body: `<availabilityZoneInfo><item><zoneType>availability-zone</zoneType></item></availabilityZoneInfo>`}
		},
		"DescribeSecurityGroups": func(r url.Values) reply {
			if r.Has("NextToken") {
				return reply{body: `<securityGroupInfo><item><groupId>sg-a</groupId></item></securityGroupInfo>`}
			}
			return reply{body: `<securityGroupInfo><item><groupId>sg-b</groupId></item></securityGroupInfo><nextToken>more</nextToken>`}
		},
		"AllocateHosts":         always(`<hostIdSet><item>h-0000aaaa</item></hostIdSet>`),
		"RunInstances":          always(`<instancesSet><item><instanceId>i-1</instanceId><privateIpAddress>10.0.0.7</privateIpAddress></item></instancesSet>`),
		"DescribeLoadBalancers": always(`<LoadBalancers><member><LoadBalancerArn>arn:lb</LoadBalancerArn></member></LoadBalancers>`),
		"DescribeTargetGroups": func(r url.Values) reply {
			if r.Has("Marker") {
				return reply{body: `<TargetGroups><member><TargetGroupArn>arn:by-ip</TargetGroupArn><TargetType>ip</TargetType></member></TargetGroups>`}
			}
			return reply{body: `<TargetGroups><member><TargetGroupArn>arn:by-id</TargetGroupArn><TargetType>instance</TargetType></member></TargetGroups><NextMarker>more</NextMarker>`}
		},
	}}
}

func (f *fakeAWS) on(action string, answer func(url.Values) reply) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replies[action] = answer
}

// ServeHTTP records, as the parameter Scope, the key id and region that a request was signed with.
func (f *fakeAWS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	form, _ := url.ParseQuery(string(body))
	if _, scope, signed := strings.Cut(r.Header.Get("Authorization"), "Credential="); signed {
		parts := strings.Split(scope, "/")
		form.Set("Scope", parts[0]+"/"+parts[2])
	}
	action := form.Get("Action")
	f.mu.Lock()
	f.requests = append(f.requests, form)
	answer := f.replies[action]
	f.mu.Unlock()

	var out reply
	if answer != nil {
		out = answer(form)
	}
	isEC2 := form.Get("Version") == "2016-11-15"
	failure := fmt.Sprintf("<Error><Code>%s</Code><Message>AWS explains</Message></Error>", out.body)
	w.WriteHeader(cmp.Or(out.status, http.StatusOK))
	switch {
	case out.status != 0 && out.body == "":
	case out.status != 0 && isEC2:
		fmt.Fprintf(w, "<Response><Errors>%s</Errors><RequestID>unique</RequestID></Response>", failure)
	case out.status != 0:
		fmt.Fprintf(w, "<ErrorResponse>%s</ErrorResponse>", failure)
	case isEC2:
		fmt.Fprintf(w, "<%[1]sResponse>%[2]s</%[1]sResponse>", action, out.body)
	default:
		fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult>%[2]s</%[1]sResult></%[1]sResponse>", action, out.body)
	}
}

// Do serves the SDK without a socket.
func (f *fakeAWS) Do(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	f.ServeHTTP(w, r)
	return w.Result(), nil
}

func (f *fakeAWS) sent(action string) (matching []url.Values) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, request := range f.requests {
		if request.Get("Action") == action {
			matching = append(matching, request)
		}
	}
	return matching
}

// transcript empties the record, and returns each parameter as "Action name=value".
func (f *fakeAWS) transcript() (lines []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, request := range f.requests {
		for name := range request {
			lines = append(lines, fmt.Sprintf("%s %s=%s", request.Get("Action"), name, request.Get(name)))
		}
	}
	f.requests = nil
	return lines
}

// fixture is a cluster whose service endpoints all lead to a fakeAWS.
type fixture struct {
	*WithT
	*fakeAWS
	client.Reader
	ctx                 context.Context
	provider            *Provider
	platform            configv1.AWSPlatformStatus
	caBundle, trustedCA string
	secrets             secretMap
	machine             metav1.ObjectMeta
}

type secretMap map[string]map[string]string

func (s secretMap) Get(_ context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	data, ok := s[key.Name]
	if !ok {
		return nil, apierrors.NewNotFound(corev1.Resource("secrets"), key.Name)
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Data: map[string][]byte{}}
	for name, value := range data {
		secret.Data[name] = []byte(value)
	}
	return secret, nil
}

func staticKeys(id string) map[string]string {
	return map[string]string{"aws_access_key_id": id, "aws_secret_access_key": "hush"}
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{
		WithT: NewWithT(t), fakeAWS: newFakeAWS(), ctx: t.Context(),
		platform: configv1.AWSPlatformStatus{Region: "us-east-1"},
		machine:  metav1.ObjectMeta{Namespace: "mapi", Name: "worker-1", UID: "uid-1"},
		secrets: secretMap{
			defaultCredentialsSecret: staticKeys("DEFAULT"), "other-keys": staticKeys("OTHER"),
			defaultUserDataSecret: {"userData": "default"}, "other-data": {"userData": "other"},
		},
	}
	server := httptest.NewServer(f.fakeAWS)
	t.Cleanup(server.Close)
	f.useEndpoint(server.URL)
	f.provider = NewProvider(f, f, f.secrets)
	return f
}

func (f *fixture) useEndpoint(url string) {
	f.platform.ServiceEndpoints = []configv1.AWSServiceEndpoint{{Name: "ec2", URL: url}, {Name: "elasticloadbalancing", URL: url}, {Name: "sts", URL: url}}
}

func (f *fixture) Get(_ context.Context, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	switch obj := obj.(type) {
	case *configv1.Infrastructure:
		obj.Status = configv1.InfrastructureStatus{InfrastructureName: "demo", PlatformStatus: &configv1.PlatformStatus{AWS: &f.platform}}
	case *corev1.ConfigMap:
		obj.Data = map[string]string{caBundleKey: f.caBundle, trustedCAKey: f.trustedCA}
	}
	return nil
}

// fields returns the least providerSpec that launches, with the given top-level fields replacing its own.
func (f *fixture) fields(overrides string) map[string]any {
	var spec, top map[string]any
	f.Expect(yaml.Unmarshal([]byte(`{ami: {id: ami-1}, subnet: {id: subnet-1}, securityGroups: [{id: sg-1}]}`), &spec)).To(Succeed())
	f.Expect(yaml.Unmarshal([]byte(strings.ReplaceAll(overrides, "\t", " ")), &top)).To(Succeed())
	maps.Copy(spec, top)
	return spec
}

func (f *fixture) connect(fields map[string]any) (*Client, error) {
	raw, err := json.Marshal(fields)
	f.Expect(err).NotTo(HaveOccurred())
	return f.provider.Connect(f.ctx, &f.machine, mapiv1.ProviderSpec{Value: &runtime.RawExtension{Raw: raw}})
}

func (f *fixture) client(overrides string) *Client {
	c, err := f.connect(f.fields(overrides))
	f.Expect(err).NotTo(HaveOccurred())
	return c
}

// launch does all that the controller does to bring an instance up.
func (f *fixture) launch(fields map[string]any) error {
	c, err := f.connect(fields)
	if err != nil {
		return err
	}
	userData, err := c.UserData(f.ctx)
	host := ""
	if err == nil && c.NeedsHost() {
		host, err = c.AllocateHost(f.ctx)
	}
	if err != nil {
		return err
	}
	instance, err := c.Launch(f.ctx, userData, host)
	if err == nil {
		_, err = c.register(f.ctx, instance)
	}
	return err
}
