package history

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/machine-handover/machine-handover/sandbox"
)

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
	err := sandbox.AskEtcd(ctx, e.url+"/v3/kv/range", []byte(`{"key":"AA=="}`), func(d *json.Decoder) error { return d.Decode(&reply) })
	return reply.Header.Revision, err
}

// watch passes on every change to every key, in order. It returns only with an error.
func (e etcd) watch(ctx context.Context, from int64, each func(change) error) error {
	request := fmt.Appendf(nil, `{"create_request":{"key":"AA==","range_end":"AA==","prev_kv":true,"start_revision":%d}}`, from)
	return sandbox.AskEtcd(ctx, e.url+"/v3/watch", request, func(d *json.Decoder) error {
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
