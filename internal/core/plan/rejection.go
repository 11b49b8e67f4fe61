package plan

import (
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// RejectedError reports converted content that the API server or a webhook will not store.
type RejectedError struct {
	Write Write
	Cause error
}

func (e *RejectedError) Error() string {
	if e.Write.Foresees != "" {
		return fmt.Sprintf("the API server would reject the step %s: %v", e.Write.Foresees, e.Cause)
	}
	return fmt.Sprintf("the API server rejects the converted object: %v", e.Cause)
}

// Unanswered reports whether a request failed because a webhook could not be called. Cluster API and CAPA serve their
// webhooks from their managers, so that is how one that is not running shows.
func Unanswered(err error) bool {
	return apierrors.IsInternalError(err) && strings.Contains(err.Error(), "failed calling webhook")
}
