package cluster

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/pkg/release"
)

// webhook gives one answer to every trial. The upgrade spec has the real ones.
type webhook struct {
	client.Writer
	answer error
	trials int
}

func (w *webhook) Create(context.Context, client.Object, ...client.CreateOption) error {
	w.trials++
	return w.answer
}

func TestTheWebhookIsAskedAboutTaintsOnlyWhileItsAnswerMayChange(t *testing.T) {
	invalid := func(why string) error {
		return apierrors.NewInvalid(schema.GroupKind{}, "trial", field.ErrorList{field.Forbidden(field.NewPath("spec", "taints"), why)})
	}
	g, clock, server := NewWithT(t), clocktesting.NewFakeClock(time.Now()), &webhook{}
	schemas := release.Limits{}.Without(release.Taints)
	limits := NewLimits(func(context.Context) (release.Limits, error) { return schemas, nil }, func(ctx context.Context) (bool, error) {
		return TaintsAllowed(ctx, server, aws.Platform{}.Provider(), "capi")
	}, clock)
	expect := func(lacks bool, trials int, when string) {
		t.Helper()
		got, err := limits.Get(t.Context())
		g.Expect(err).NotTo(HaveOccurred(), when)
		g.Expect([]any{got.Lacks(release.Taints), server.trials}).To(Equal([]any{lacks, trials}), when)
	}
	expect(true, 0, "without the field")

	schemas, server.answer = release.Limits{}.Without(release.MetadataIPv6), errors.New("connection refused")
	expect(true, 1, "while the webhook is being upgraded too")
	server.answer = invalid("the feature gate MachineTaintPropagation is disabled")
	expect(true, 1, "a moment later")
	clock.Step(askAgain)
	expect(true, 2, "with the gate off")

	schemas, server.answer = release.Limits{}, invalid("taint key is not allowed")
	expect(false, 3, "at once after the next upgrade")
	clock.Step(time.Hour)
	expect(false, 3, "from then on")
}
