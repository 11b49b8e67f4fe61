package fleet

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	pageSize      = 500
	retryInterval = time.Second
)

// store holds the objects of one kind in one namespace.
type store struct {
	storeKey
	client client.WithWatch
	notify func()
	// unavailable is the error of a kind that the cluster does not serve, or not to this user.
	unavailable error
	trouble     atomic.Pointer[error]

	mu      sync.Mutex
	objects map[string]client.Object
	// byLabel is built on demand, and dropped by any change.
	byLabel map[label][]client.Object
}

type label struct{ key, value string }

func (s *store) newList() (client.ObjectList, error) {
	list, err := s.client.Scheme().New(s.kind.GroupVersion().WithKind(s.kind.Kind + "List"))
	if err != nil {
		return nil, err
	}
	return list.(client.ObjectList), nil
}

// list replaces the contents, and returns their resourceVersion.
func (s *store) list(ctx context.Context) (string, error) {
	all := map[string]client.Object{}
	for next := ""; ; {
		page, err := s.newList()
		if err != nil {
			return "", err
		}
		if err := s.client.List(ctx, page, client.InNamespace(s.namespace), client.Limit(pageSize), client.Continue(next)); err != nil {
			return "", err
		}
		if err := meta.EachListItem(page, func(item runtime.Object) error {
			put(all, item)
			return nil
		}); err != nil {
			return "", err
		}
		if next = page.GetContinue(); next == "" {
			s.change(func() { s.objects = all })
			return page.GetResourceVersion(), nil
		}
	}
}

func put(objects map[string]client.Object, item runtime.Object) {
	obj := item.(client.Object)
	obj.SetManagedFields(nil)
	objects[obj.GetName()] = obj
}

// follow keeps the contents current until ctx ends. Whenever a watch ends it lists again.
func (s *store) follow(ctx context.Context, version string) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var err error
		if version == "" {
			version, err = s.list(ctx)
		}
		if err == nil {
			err = s.watch(ctx, version)
		}
		if version = ""; err != nil && !apierrors.IsResourceExpired(err) {
			s.trouble.Store(&err)
		}
		s.notify()
	}, retryInterval)
}

func (s *store) watch(ctx context.Context, version string) error {
	list, err := s.newList()
	if err != nil {
		return err
	}
	events, err := s.client.Watch(ctx, list, &client.ListOptions{Namespace: s.namespace, Raw: &metav1.ListOptions{ResourceVersion: version}})
	if err != nil {
		return err
	}
	defer events.Stop()
	s.trouble.Store(nil)
	s.notify()
	for event := range events.ResultChan() {
		switch event.Type {
		case watch.Added, watch.Modified:
			s.change(func() { put(s.objects, event.Object) })
		case watch.Deleted:
			s.change(func() { delete(s.objects, event.Object.(client.Object).GetName()) })
		case watch.Error:
			return apierrors.FromObject(event.Object)
		}
		s.notify()
	}
	return nil
}

func (s *store) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	s.byLabel = nil
}

func (s *store) get(name string) client.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[name]
}

func (s *store) matching(selector labels.Selector) []runtime.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	var matches []runtime.Object
	for obj := range s.candidates(selector) {
		if selector.Matches(labels.Set(obj.GetLabels())) {
			matches = append(matches, obj)
		}
	}
	return matches
}

// candidates are the objects with the selector's rarest label, which makes finding every set's members linear.
func (s *store) candidates(selector labels.Selector) iter.Seq[client.Object] {
	if s.byLabel == nil {
		s.byLabel = map[label][]client.Object{}
		for _, obj := range s.objects {
			for key, value := range obj.GetLabels() {
				s.byLabel[label{key, value}] = append(s.byLabel[label{key, value}], obj)
			}
		}
	}
	candidates, count := maps.Values(s.objects), len(s.objects)
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		value, exact := selector.RequiresExactMatch(requirement.Key())
		if found := s.byLabel[label{requirement.Key(), value}]; exact && len(found) < count {
			candidates, count = slices.Values(found), len(found)
		}
	}
	return candidates
}
