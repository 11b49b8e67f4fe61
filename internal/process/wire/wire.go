// Package wire reads custom resources in one pass. They have no protobuf form, and client-go scans the JSON of a reply
// four times and that of a watch event ten times, which would be the controllers' largest cost.
//
// Requests are still client-go's, and all other kinds are left to controller-runtime.
package wire

import (
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// asKubernetes accepts what client-go does.
var asKubernetes = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsonv1.FormatDurationAsNano(true))

// decode replaces all of an object but its kind, as controller-runtime does.
func decode(data []byte, into runtime.Object) error {
	defer into.GetObjectKind().SetGroupVersionKind(into.GetObjectKind().GroupVersionKind())
	reflect.ValueOf(into).Elem().SetZero()
	return json.Unmarshal(data, into, asKubernetes)
}

// NewManager is ctrl.NewManager with this package's cache, client and API reader.
func NewManager(config *rest.Config, options ctrl.Options) (ctrl.Manager, error) {
	var c *connection
	options.NewCache = func(config *rest.Config, filled cache.Options) (cache.Cache, error) {
		c = &connection{config: config, httpClient: filled.HTTPClient, scheme: filled.Scheme, mapper: filled.Mapper}
		filled.NewInformer = c.informers(filled)
		return cache.New(config, filled)
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, err
	}
	return manager{mgr, client.WithFieldOwner(writer{mgr.GetClient(), c}, options.Client.FieldOwner), reader{mgr.GetAPIReader(), c}}, nil
}

type manager struct {
	ctrl.Manager
	client client.Client
	live   client.Reader
}

func (m manager) GetClient() client.Client    { return m.client }
func (m manager) GetAPIReader() client.Reader { return m.live }

type connection struct {
	config     *rest.Config
	httpClient *http.Client
	scheme     *runtime.Scheme
	mapper     meta.RESTMapper

	resources sync.Map
}

type resource struct {
	rest.Interface
	*meta.RESTMapping
}

func (r *resource) request(method, namespace string, options runtime.Object) *rest.Request {
	return r.Verb(method).NamespaceIfScoped(namespace, r.Scope.Name() == meta.RESTScopeNameNamespace).Resource(r.Resource.Resource).
		SpecificallyVersionedParams(options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// resourceOf takes an object or a list. It returns nil for what is controller-runtime's to serve, or to refuse: all but
// the typed custom resources that the cluster has.
func (c *connection) resourceOf(obj runtime.Object) *resource {
	if known, found := c.resources.Load(reflect.TypeOf(obj)); found {
		return known.(*resource)
	}
	kind, err := apiutil.GVKForObject(obj, c.scheme)
	if err != nil || clientgoscheme.Scheme.Recognizes(kind) || c.scheme.AllKnownTypes()[kind] != reflect.TypeOf(obj).Elem() {
		return nil
	}
	if meta.IsListType(obj) {
		kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	}
	const onlyJSON, unstructured = true, false
	mapping, mappingErr := c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	requests, err := apiutil.RESTClientForGVK(kind, onlyJSON, unstructured, c.config, serializer.NewCodecFactory(c.scheme), c.httpClient)
	if mappingErr != nil || err != nil {
		return nil
	}
	r := &resource{requests, mapping}
	c.resources.Store(reflect.TypeOf(obj), r)
	return r
}
