package wire

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// send leaves the object as it was if the request fails.
func send(ctx context.Context, request *rest.Request, into runtime.Object) error {
	result := request.Do(ctx)
	body, err := result.Raw()
	if err != nil {
		return result.Error() // This one has the server's Status.
	}
	return decode(body, into)
}

// reader reads from the API server.
type reader struct {
	client.Reader
	*connection
}

func (c reader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	if r := c.resourceOf(obj); r != nil {
		return send(ctx, r.request(http.MethodGet, key.Namespace, new(client.GetOptions).ApplyOptions(options).AsGetOptions()).Name(key.Name), obj)
	}
	return c.Reader.Get(ctx, key, obj, options...)
}

func (c reader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if r := c.resourceOf(list); r != nil {
		all := new(client.ListOptions).ApplyOptions(options)
		return send(ctx, r.request(http.MethodGet, all.Namespace, all.AsListOptions()), list)
	}
	return c.Reader.List(ctx, list, options...)
}

// writer takes over the writes that a fleet needs for each Machine.
type writer struct {
	client.Client
	*connection
}

func (c writer) Create(ctx context.Context, obj client.Object, options ...client.CreateOption) error {
	if r := c.resourceOf(obj); r != nil {
		return send(ctx, r.request(http.MethodPost, obj.GetNamespace(), new(client.CreateOptions).ApplyOptions(options).AsCreateOptions()).Body(obj), obj)
	}
	return c.Client.Create(ctx, obj, options...)
}

func (c writer) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.PatchOption) error {
	if r := c.resourceOf(obj); r != nil {
		return r.patch(ctx, obj, patch, new(client.PatchOptions).ApplyOptions(options))
	}
	return c.Client.Patch(ctx, obj, patch, options...)
}

func (c writer) Status() client.SubResourceWriter {
	return statusWriter{c.Client.Status(), c.connection}
}

type statusWriter struct {
	client.SubResourceWriter
	*connection
}

func (c statusWriter) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.SubResourcePatchOption) error {
	if r := c.resourceOf(obj); r != nil {
		return r.patch(ctx, obj, patch, &new(client.SubResourcePatchOptions).ApplyOptions(options).PatchOptions, "status")
	}
	return c.SubResourceWriter.Patch(ctx, obj, patch, options...)
}

func (r *resource) patch(ctx context.Context, obj client.Object, patch client.Patch, options *client.PatchOptions, subresource ...string) error {
	data, err := patch.Data(obj)
	if err != nil {
		return err
	}
	request := r.request(http.MethodPatch, obj.GetNamespace(), options.AsPatchOptions()).Name(obj.GetName()).SubResource(subresource...)
	return send(ctx, request.SetHeader("Content-Type", string(patch.Type())).Body(data), obj)
}
