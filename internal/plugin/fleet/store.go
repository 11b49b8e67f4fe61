package fleet

import (
	"context"
	"sync/atomic"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// store holds the objects of one kind in one namespace.
type store struct {
	toolscache.Indexer
	owner     *cache
	empty     client.ObjectList
	namespace string
	// unavailable is the error of a kind that the cluster does not serve, or not to this user.
	unavailable error
	trouble     atomic.Pointer[error]
}

// bySet makes finding every set's members linear.
var bySet = toolscache.Indexers{mapi.SetLabel: func(obj any) ([]string, error) {
	return []string{obj.(client.Object).GetLabels()[mapi.SetLabel]}, nil
}}

// follow keeps the contents current until ctx ends.
func (s *store) follow(ctx context.Context) {
	source := toolscache.ToListWatcherWithWatchListSemantics(&toolscache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}, s)
	toolscache.NewReflectorWithOptions(source, nil, s, toolscache.ReflectorOptions{Backoff: &wait.Backoff{Duration: time.Second}}).RunWithContext(ctx)
}

func (s *store) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	page := s.empty.DeepCopyObject().(client.ObjectList)
	if err := s.owner.client.List(ctx, page, client.InNamespace(s.namespace), client.Limit(options.Limit), client.Continue(options.Continue)); err != nil {
		return nil, s.note(err)
	}
	return page, meta.EachListItem(page, func(item runtime.Object) error {
		switch item.(type) {
		case *mapiv1.MachineSet, *corev1.Node: // Theirs tell what Git applies, and which values are the Node's own.
		default:
			history.TrimManagedFields(item.(client.Object))
		}
		return nil
	})
}

func (s *store) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	events, err := s.owner.client.Watch(ctx, s.empty, &client.ListOptions{Namespace: s.namespace, Raw: &options})
	return events, s.note(err)
}

// note keeps the outcome of a request, because the reflector retries in silence.
func (s *store) note(err error) error {
	if !apierrors.IsResourceExpired(err) {
		s.trouble.Store(&err)
	}
	s.owner.notify()
	return err
}

// UpdateResourceVersion is the reflector's word that it has stored a change.
func (s *store) UpdateResourceVersion(string) { s.owner.notify() }

// IsWatchListSemanticsUnSupported keeps the reflector to plain lists, which need no right to watch.
func (*store) IsWatchListSemanticsUnSupported() bool { return true }

func (s *store) matching(selector labels.Selector) (matches []runtime.Object) {
	var candidates []any
	if set, exact := selector.RequiresExactMatch(mapi.SetLabel); exact {
		candidates, _ = s.ByIndex(mapi.SetLabel, set) // The index exists.
	} else {
		candidates = s.List()
	}
	for _, obj := range candidates {
		if selector.Matches(labels.Set(obj.(client.Object).GetLabels())) {
			matches = append(matches, obj.(client.Object))
		}
	}
	return matches
}
