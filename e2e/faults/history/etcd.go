package history

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// etcd reads through the server's JSON gateway, which spares the product's module a dependency on etcd and gRPC.
type etcd struct{ url string }

type change struct {
	Type     string   `json:"type"`
	Current  keyValue `json:"kv"`
	Previous keyValue `json:"prev_kv"`
}

type keyValue struct {
	Key      []byte `json:"key"`
	Value    []byte `json:"value"`
	Revision int64  `json:"mod_revision,string"`
}

func (e etcd) revision(ctx context.Context) (int64, error) {
	var reply struct {
		Header struct {
			Revision int64 `json:"revision,string"`
		} `json:"header"`
	}
	err := e.post(ctx, "/v3/kv/range", `{"key":"AA=="}`, func(d *json.Decoder) error { return d.Decode(&reply) })
	return reply.Header.Revision, err
}

// watch passes on every change to every key, in order. It returns only with an error.
func (e etcd) watch(ctx context.Context, from int64, each func(change) error) error {
	request := fmt.Sprintf(`{"create_request":{"key":"AA==","range_end":"AA==","prev_kv":true,"start_revision":%d}}`, from)
	return e.post(ctx, "/v3/watch", request, func(d *json.Decoder) error {
		for {
			var reply struct {
				Result struct {
					Canceled bool     `json:"canceled"`
					Events   []change `json:"events"`
				} `json:"result"`
			}
			if err := d.Decode(&reply); err != nil {
				return err
			}
			if reply.Result.Canceled {
				return fmt.Errorf("etcd cancelled the watch from revision %d", from)
			}
			for _, c := range reply.Result.Events {
				if err := each(c); err != nil {
					return err
				}
			}
		}
	})
}

func (e etcd) post(ctx context.Context, path, body string, read func(*json.Decoder) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("etcd answered %s with %s", path, response.Status)
	}
	return read(json.NewDecoder(response.Body))
}
