package migrate

import (
	"crypto/sha256"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/plan"
)

// firstKnock is how soon a webhook that did not answer is asked again. The wait doubles, up to recheck.
const firstKnock = 5 * time.Second

// failedTrial remembers why the dry runs before a handover failed. No watch tells when a webhook changes its mind or
// comes back, so they are repeated at a slow pace, and at once when the pair is edited.
type failedTrial struct {
	cause   error
	content [sha256.Size]byte
	wait    time.Duration
	retryAt time.Time
}

// recall puts the cause into the pair if it still stands.
func (t *failedTrial) recall(p *pair.Pair, now time.Time) {
	if now.Before(t.retryAt) && !p.UnderWay() && t.content == contentOf(p) {
		p.Rejection = t.cause
	}
}

// uphold is for a pair that cannot be tried just now. A refusal stands until a trial says otherwise.
func (t *failedTrial) uphold(p *pair.Pair) {
	if t.cause != nil && !plan.Unanswered(t.cause) && t.content == contentOf(p) {
		p.Rejection = t.cause
	}
}

// note keeps what a pass has learned, and returns when to try again, or 0.
func (t *failedTrial) note(p *pair.Pair, now time.Time) time.Duration {
	switch {
	case p.Tried && p.Rejection == nil:
		*t = failedTrial{}
		return 0
	case p.Rejection == nil || p.UnderWay():
		return 0
	case p.Rejection == t.cause: //nolint:errorlint // It is the very error that recall put there.
		return t.retryAt.Sub(now)
	case plan.Unanswered(p.Rejection):
		t.wait = min(max(firstKnock, 2*t.wait), recheck)
	default:
		t.wait = recheck
	}
	t.cause, t.content, t.retryAt = p.Rejection, contentOf(p), now.Add(t.wait)
	return t.wait
}

// contentOf changes with everything that a trial sends, and not with status.
func contentOf(p *pair.Pair) [sha256.Size]byte {
	var text []byte
	for _, obj := range []client.Object{p.MAPI, p.CAPI, p.Infra} {
		if obj != nil {
			text = fmt.Append(text, obj.GetUID(), obj.GetGeneration(), obj.GetLabels(), obj.GetAnnotations())
		}
	}
	return sha256.Sum256(text)
}
