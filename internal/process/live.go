package process

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Live is a reader past our own cache whose lists cannot swamp the API server.
type Live struct{ client.Reader }

// List is as current as a plain list. But for a plain one, a server whose watch cache is 3 s behind decodes the whole
// fleet from etcd, which puts it further behind. So this learns the current version from one item, and waits for the cache.
func (l Live) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	one, namespace := list.DeepCopyObject().(client.ObjectList), new(client.ListOptions).ApplyOptions(options).Namespace
	if err := l.Reader.List(ctx, one, client.InNamespace(namespace), client.Limit(1)); err != nil {
		return err
	}
	current := &metav1.ListOptions{ResourceVersion: one.GetResourceVersion(), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan}
	return l.Reader.List(ctx, list, append(options, &client.ListOptions{Raw: current})...)
}
