package driver

import (
	"cmp"
	"context"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
)

// knockLife is how long a webhook's answer speaks for the requests that were made before it was asked.
const knockLife = 5 * time.Second

// recentKnocks lets the pairs of a fleet that is requested at once share their dry runs. It holds, by the kind knocked
// at, when the last one that was answered was sent.
type recentKnocks struct{ sent sync.Map }

func (d *Driver) knock(ctx context.Context, p *pair.Pair, obj client.Object) error {
	kind, now := reflect.TypeOf(obj), time.Now()
	if last, known := d.knocks.sent.Load(kind); known && !p.Noticed.IsZero() && last.(time.Time).After(p.Noticed) && now.Sub(last.(time.Time)) < knockLife {
		return nil
	}
	err := d.Client.Patch(ctx, pair.Copy(obj), client.RawPatch(types.MergePatchType, []byte("{}")), client.DryRunAll)
	if err == nil {
		d.knocks.sent.Store(kind, now)
	} else if isRejection(err) {
		return nil
	}
	return err
}

// knockAll asks the webhooks side by side.
func (d *Driver) knockAll(ctx context.Context, p *pair.Pair, knocks []plan.Write) error {
	errs := make([]error, len(knocks))
	var asking sync.WaitGroup
	for i, w := range knocks {
		asking.Go(func() { errs[i] = d.knock(ctx, p, w.After) })
	}
	asking.Wait()
	return cmp.Or(errs...)
}
