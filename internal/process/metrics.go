package process

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// metricsOptions serves metrics over HTTPS to callers whom RBAC allows to get /metrics. The reviews have a rate limit
// of their own, so that callers cannot use up the controllers'.
func metricsOptions(options Options, config *rest.Config) metricsserver.Options {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst = rest.DefaultQPS, rest.DefaultBurst
	return metricsserver.Options{
		BindAddress:   options.metricsAddress,
		SecureServing: true,
		CertDir:       options.metricsCertDir,
		TLSOpts:       []func(*tls.Config){func(c *tls.Config) { c.NextProtos = []string{"http/1.1"} }},
		FilterProvider: func(_ *rest.Config, httpClient *http.Client) (metricsserver.Filter, error) {
			tokens, err := authenticationclient.NewForConfigAndClient(config, httpClient)
			if err != nil {
				return nil, err
			}
			access, err := authorizationclient.NewForConfigAndClient(config, httpClient)
			if err != nil {
				return nil, err
			}
			return reviewer{tokens.TokenReviews(), access.SubjectAccessReviews()}.filter, nil
		},
	}
}

// reviewer asks the API server about each caller. controller-runtime's filter does the same, but links in the API
// server's libraries, with CEL, gRPC and OpenTelemetry.
type reviewer struct {
	tokens authenticationclient.TokenReviewInterface
	access authorizationclient.SubjectAccessReviewInterface
}

func (r reviewer) filter(log logr.Logger, next http.Handler) (http.Handler, error) {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		status, err := r.review(request)
		if err != nil {
			log.Error(err, "Cannot tell whether a caller may read metrics")
		}
		if status != http.StatusOK {
			http.Error(w, http.StatusText(status), status)
			return
		}
		next.ServeHTTP(w, request)
	}), nil
}

func (r reviewer) review(request *http.Request) (status int, err error) {
	token, found := strings.CutPrefix(request.Header.Get("Authorization"), "Bearer ")
	if !found || token == "" {
		return http.StatusUnauthorized, nil
	}
	who, err := r.tokens.Create(request.Context(),
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil {
		return http.StatusServiceUnavailable, fmt.Errorf("reviewing the token: %w", err)
	}
	if !who.Status.Authenticated {
		return http.StatusUnauthorized, nil
	}

	user := who.Status.User
	question := authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: request.URL.Path},
	}
	for key, values := range user.Extra { // OpenShift keeps a token's scopes here.
		question.Extra[key] = authorizationv1.ExtraValue(values)
	}
	answer, err := r.access.Create(request.Context(), &authorizationv1.SubjectAccessReview{Spec: question}, metav1.CreateOptions{})
	if err != nil {
		return http.StatusServiceUnavailable, fmt.Errorf("reviewing the access of %s: %w", user.Username, err)
	}
	if !answer.Status.Allowed {
		return http.StatusForbidden, nil
	}
	return http.StatusOK, nil
}
