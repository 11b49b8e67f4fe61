package schemas

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// Published returns the schemas of OfBoth that are served. It reads them from the OpenAPI documents, which unlike the
// CRDs every user may read.
func Published(ctx context.Context, server rest.Interface) (map[schema.GroupVersionResource]*Schema, error) {
	found := map[schema.GroupVersionResource]*Schema{}
	for _, version := range []schema.GroupVersion{MAPIMachines.GroupVersion(), CAPIMachines.GroupVersion(), AWSMachines.GroupVersion()} {
		var document struct {
			Components struct {
				Schemas map[string]json.RawMessage `json:"schemas"`
			} `json:"components"`
		}
		data, err := server.Get().AbsPath("/openapi/v3/apis", version.String()).SetHeader("Accept", "application/json").DoRaw(ctx)
		if apierrors.IsNotFound(err) {
			continue
		} else if err == nil {
			err = json.Unmarshal(data, &document)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the schemas of %s: %w", version, err)
		}
		for name, content := range document.Components.Schemas {
			kind := name[strings.LastIndexByte(name, '.')+1:]
			if s := (&Schema{resource: version.WithResource(strings.ToLower(kind) + "s")}); slices.Contains(OfBoth, s.resource) {
				if err := json.Unmarshal(content, &s.root); err != nil {
					return nil, fmt.Errorf("reading the schema of %s: %w", name, err)
				}
				found[s.resource] = s
			}
		}
	}
	return found, nil
}
