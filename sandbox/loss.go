package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
)

// Lose takes every Machine, set and AWS object whose name has the prefix out of etcd at once, as a disaster would. No
// finalizer runs and no garbage is collected, so the instances run on.
func (s *Sandbox) Lose(ctx context.Context, prefix string) error {
	type keyRange struct {
		Key []byte `json:"key"`
		End []byte `json:"range_end"`
	}
	type operation struct {
		Delete keyRange `json:"request_delete_range"`
	}
	var transaction struct {
		Operations []operation `json:"success"`
	}
	for _, folder := range []string{
		"machine.openshift.io/machinesets/" + MAPINamespace, "machine.openshift.io/machines/" + MAPINamespace,
		"cluster.x-k8s.io/machinesets/" + CAPINamespace, "cluster.x-k8s.io/machines/" + CAPINamespace,
		"infrastructure.cluster.x-k8s.io/awsmachinetemplates/" + CAPINamespace, "infrastructure.cluster.x-k8s.io/awsmachines/" + CAPINamespace,
	} {
		key := "/registry/" + folder + "/" + prefix
		transaction.Operations = append(transaction.Operations, operation{keyRange{[]byte(key), []byte(key + "\xff")}})
	}
	body, err := json.Marshal(transaction)
	if err != nil {
		return err
	}
	return AskEtcd(ctx, s.EtcdURL()+"/v3/kv/txn", body, func(*json.Decoder) error { return nil })
}

// AskEtcd goes through the server's JSON gateway, which spares the product's module a dependency on etcd and gRPC.
func AskEtcd(ctx context.Context, url string, body []byte, read func(*json.Decoder) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("etcd answered %s with %s", url, response.Status)
	}
	return read(json.NewDecoder(response.Body))
}
