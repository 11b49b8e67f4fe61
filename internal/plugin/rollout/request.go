package rollout

import (
	"context"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
)

const writeTimeout = 30 * time.Second

// Request is a request that stands.
type Request struct {
	Kind pair.Kind `json:"kind"`
	Name string    `json:"name"`
	To   pair.Side `json:"to"`
	// Reason is that of the Handover condition, if it answers this request.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message"`
}

// needsRequest reports whether ask would change anything.
func needsRequest(p *pair.Pair, target pair.Side) bool {
	return p.MAPI != nil && (p.State().Requested != target || target == pair.MAPI && launchesUnderCAPI(p.MAPI))
}

// launchesUnderCAPI reports whether a set, while Machine API runs it, gives its new Machines to Cluster API.
func launchesUnderCAPI(obj client.Object) bool {
	set, isSet := obj.(*mapiv1.MachineSet)
	return isSet && set.Spec.Template.Spec.AuthoritativeAPI == pair.CAPI
}

// ask leaves a set's template alone on the way to Cluster API: there it has no effect, and if the request were refused
// or withdrawn it would.
func ask(obj client.Object, target pair.Side) {
	mapi.Request(obj, target)
	if target == pair.MAPI && launchesUnderCAPI(obj) {
		obj.(*mapiv1.MachineSet).Spec.Template.Spec.AuthoritativeAPI = pair.MAPI
	}
}

// patch stores a change unless the object has changed since it was read. Ctrl-C does not cut it short, which would
// leave it unknown whether the change was stored.
func patch(ctx context.Context, c client.Client, before client.Object, change func(client.Object)) (client.Object, error) {
	after := pair.Copy(before)
	change(after)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	return after, safety.Patch(ctx, c, before, after)
}
