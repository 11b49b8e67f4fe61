package fitness

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// SendProbe asks the provider to look for an instance that does not exist. Only a manager that works, with credentials
// and a route to its cloud, finds that out. It answers only for what a Machine owns, so the anchor does.
func SendProbe(ctx context.Context, c client.Client, facts *cluster.Facts) error {
	anchor := &clusterv1.Machine{}
	if err := c.Get(ctx, client.ObjectKey{Namespace: facts.CAPINamespace, Name: keys.AnchorName}, anchor); err != nil {
		return err
	}
	probe := facts.NewProbe()
	probe.SetNamespace(facts.CAPINamespace)
	probe.SetName(keys.ProbeName)
	probe.SetAnnotations(map[string]string{"kubernetes.io/description": "This is no real machine. It goes once its manager has shown that it reaches the cloud."})
	probe.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Machine", Name: anchor.Name, UID: anchor.UID}})
	return client.IgnoreAlreadyExists(c.Create(ctx, probe))
}
