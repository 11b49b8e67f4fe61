package schemas

import (
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Strict wraps a transport so that every write asks for strict field validation. The API server would otherwise prune a
// field that it lacks, and its absence would read as somebody's edit. controller-runtime's option for this does not
// reach the clientsets that write Leases, Events and evictions.
func Strict(next http.RoundTripper) http.RoundTripper { return strict{next} }

type strict struct{ next http.RoundTripper }

func (s strict) RoundTrip(request *http.Request) (*http.Response, error) {
	switch request.Method {
	case http.MethodPost, http.MethodPut, http.MethodPatch:
		request = request.Clone(request.Context())
		query := request.URL.Query()
		query.Set("fieldValidation", metav1.FieldValidationStrict)
		request.URL.RawQuery = query.Encode()
	}
	return s.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go close idle connections.
func (s strict) WrappedRoundTripper() http.RoundTripper { return s.next }
