package wire

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/randfill"
)

func TestEachKindDecodesAsInClientGo(t *testing.T) {
	filler := randfill.NewWithSeed(1).NilChance(0.2).NumElements(0, 2).Funcs(
		func(j *apiextensionsv1.JSON, _ randfill.Continue) { j.Raw = []byte(`[1]`) },
		func(s *apiextensionsv1.JSONSchemaProps, c randfill.Continue) {
			leaf := apiextensionsv1.JSONSchemaProps{Type: c.String(0), MaxItems: new(c.Int63()), Maximum: new(c.Float64())}
			s.Properties, s.Items = map[string]apiextensionsv1.JSONSchemaProps{"a": leaf}, &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &leaf}
		},
		func(*metav1.TypeMeta, randfill.Continue) {},
		func(f *metav1.FieldsV1, _ randfill.Continue) { *f = *metav1.NewFieldsV1(`{"f:spec":{}}`) },
		func(r *runtime.RawExtension, c randfill.Continue) {
			r.Raw = fmt.Appendf(nil, `{"b":%d,"a":null}`, c.Int63())
		},
	)
	for _, example := range []runtime.Object{
		&mapiv1.Machine{}, &mapiv1.MachineSet{}, &mapiv1.MachineList{}, &configv1.Infrastructure{}, &apiextensionsv1.CustomResourceDefinition{},
		&clusterv1.Machine{}, &clusterv1.MachineSet{}, &clusterv1.Cluster{}, &awsv1.AWSMachine{}, &awsv1.AWSMachineTemplate{}, &awsv1.AWSCluster{},
	} {
		t.Run(reflect.TypeOf(example).String(), func(t *testing.T) {
			g, ours := NewWithT(t), example.DeepCopyObject() // It is reused, so what one reply leaves out must not survive.
			for range 50 {
				sent, theirs := example.DeepCopyObject(), example.DeepCopyObject()
				filler.Fill(sent)
				data, err := json.Marshal(sent)
				g.Expect(err).NotTo(HaveOccurred())
				data = append([]byte(`{"METADATA":{"name":"ignored"},"fromALaterRelease":[1],`), data[1:]...)
				g.Expect(kjson.Unmarshal(data, theirs)).To(Succeed())
				g.Expect(decode(data, ours)).To(Succeed())
				g.Expect(ours).To(Equal(theirs))
			}
		})
	}
}

// serve returns controller-runtime's client and a connection, for a server that notes its last request.
func serve(t *testing.T, code int, reply string) (theirs client.Client, ours *connection, last *string) {
	g, scheme, last := NewWithT(t), runtime.NewScheme(), new("")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		*last = fmt.Sprintln(r.Method, r.URL, r.Header.Get("Content-Type"), string(body))
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_, _ = io.WriteString(w, reply)
	}))
	t.Cleanup(server.Close)
	g.Expect(new(runtime.NewSchemeBuilder(mapiv1.Install, corev1.AddToScheme)).AddToScheme(scheme)).To(Succeed())
	ours = &connection{config: &rest.Config{Host: server.URL}, httpClient: server.Client(), scheme: scheme, mapper: testrestmapper.TestOnlyStaticRESTMapper(scheme)}
	theirs, err := client.New(ours.config, client.Options{HTTPClient: ours.httpClient, Scheme: scheme, Mapper: ours.mapper})
	g.Expect(err).NotTo(HaveOccurred())
	return theirs, ours, last
}

func TestRequestsAndTheirResultsAreThoseOfControllerRuntime(t *testing.T) {
	ctx, edit := t.Context(), client.RawPatch("application/merge-patch+json", []byte(`{"a":1}`))
	for name, request := range map[string]func(client.Reader, client.Client, *mapiv1.Machine) error{
		"get": func(r client.Reader, _ client.Client, m *mapiv1.Machine) error {
			return r.Get(ctx, client.ObjectKeyFromObject(m), m)
		},
		"list": func(r client.Reader, _ client.Client, _ *mapiv1.Machine) error {
			return r.List(ctx, &mapiv1.MachineList{}, client.InNamespace("ns"), client.MatchingLabels{"a": "b"}, client.Limit(1))
		},
		"create": func(_ client.Reader, w client.Client, m *mapiv1.Machine) error {
			return w.Create(ctx, m, client.DryRunAll, client.FieldOwner("us"))
		},
		"patch": func(_ client.Reader, w client.Client, m *mapiv1.Machine) error {
			return w.Patch(ctx, m, edit, client.DryRunAll, client.FieldOwner("us"))
		},
		"patch status": func(_ client.Reader, w client.Client, m *mapiv1.Machine) error {
			return w.Status().Patch(ctx, m, edit, client.DryRunAll, client.FieldOwner("us"))
		},
	} {
		for code, reply := range map[int]string{
			http.StatusOK:       `{"metadata":{"resourceVersion":"2"}}`,
			http.StatusConflict: `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Conflict","message":"it has changed","code":409}`,
		} {
			t.Run(fmt.Sprint(name, " ", code), func(t *testing.T) {
				g := NewWithT(t)
				theirs, ours, last := serve(t, code, reply)
				want := &mapiv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "m"}}
				got := want.DeepCopy()
				wantErr := request(theirs, theirs, want)
				wantRequest := *last
				*last = ""
				err := request(reader{nil, ours}, writer{theirs, ours}, got)
				g.Expect([]any{*last, got, err}).To(Equal([]any{wantRequest, want, wantErr}))
				g.Expect(apierrors.IsConflict(err)).To(Equal(code == http.StatusConflict))
			})
		}
	}
}

func TestOnlyTypedCustomResourcesAreTakenOver(t *testing.T) {
	g, kind := NewWithT(t), mapiv1.GroupVersion.WithKind("Machine")
	_, c, _ := serve(t, http.StatusOK, "")
	partial, untyped := &metav1.PartialObjectMetadata{}, &unstructured.Unstructured{}
	partial.SetGroupVersionKind(kind)
	untyped.SetGroupVersionKind(kind)
	g.Expect(c.resourceOf(&mapiv1.MachineList{})).To(HaveField("Scope.Name()", meta.RESTScopeNameNamespace))
	for _, obj := range []runtime.Object{&corev1.Node{}, &clusterv1.Machine{}, partial, untyped} {
		g.Expect(c.resourceOf(obj)).To(BeNil(), "%T", obj)
	}
}

func TestAWatchEndsAsInClientGo(t *testing.T) {
	const added = `{"type":"ADDED","object":{"metadata":{"name":"m"}}}` + "\n"
	machine := watch.Event{Type: watch.Added, Object: &mapiv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "m"}}}
	for name, c := range map[string]struct {
		stream string
		want   []any
	}{
		"between events": {added + added, []any{machine, machine}},
		"within one":     {added + added[:30], []any{machine}},
		"with an error":  {`{"type":"ERROR","object":{"code":410}}`, []any{watch.Event{Type: watch.Error, Object: &metav1.Status{Code: http.StatusGone}}}},
		"out of order":   {added + `{"object":{},"type":"ADDED"}`, []any{machine, HaveField("Type", watch.Error)}},
		"with nonsense":  {added + "<html>", []any{machine, HaveField("Type", watch.Error)}},
	} {
		t.Run(name, func(t *testing.T) {
			_, connection, last := serve(t, http.StatusOK, c.stream)
			w, err := connection.resourceOf(machine.Object).watch("ns", machine.Object)(t.Context(), metav1.ListOptions{ResourceVersion: "7"})
			g, got := NewWithT(t), []watch.Event{}
			g.Expect(err).NotTo(HaveOccurred())
			for event := range w.ResultChan() {
				got = append(got, event)
			}
			g.Expect(got).To(HaveExactElements(c.want...))
			g.Expect(strings.Fields(*last)).To(ContainElement(HaveSuffix("/namespaces/ns/machines?resourceVersion=7&watch=true")))
		})
	}
}
