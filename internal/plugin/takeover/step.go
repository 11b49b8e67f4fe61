package takeover

import (
	"cmp"
	"context"
	"path"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// Step is a write or a wait. Its zero value has nothing left to do.
type Step struct {
	// Object and Change say what is written, or what is waited for.
	Object, Change string

	write func(context.Context, client.Client) error
	// unmet lists what a wait is still waiting for.
	isWait bool
	unmet  []string
	// stock is the object of stock's that the step stops, if it does.
	stock client.Object
}

func (s Step) String() string { return s.Object + ": " + s.Change }

// nameOf reads like "Deployment openshift-machine-api/machine-api-operator".
func nameOf(obj client.Object) string {
	kind := cmp.Or(obj.GetObjectKind().GroupVersionKind().Kind, reflect.TypeOf(obj).Elem().Name())
	return kind + " " + path.Join(obj.GetNamespace(), obj.GetName())
}

// edit plans a change to an object, which holds only if the object is still as it was read.
func edit[O client.Object](obj O, what string, change func(O)) Step {
	step, after := Step{Object: nameOf(obj), Change: what}, pair.Copy(obj).(O)
	if change(after); !equality.Semantic.DeepEqual(obj, after) {
		step.write = func(ctx context.Context, c client.Client) error {
			return c.Patch(ctx, pair.Copy(after), mapi.Conditional(obj))
		}
	}
	return step
}

func remove(obj client.Object) Step {
	step := Step{Object: nameOf(obj), Change: "delete"}
	if obj.GetDeletionTimestamp() == nil {
		step.write = func(ctx context.Context, c client.Client) error {
			return client.IgnoreNotFound(c.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())}))
		}
	}
	return step
}

func writes(steps []Step) []Step { return where(steps, func(s Step) bool { return s.write != nil }) }
