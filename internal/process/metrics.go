package process

import (
	"crypto/tls"
	"net/http"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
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
			return filters.WithAuthenticationAndAuthorization(config, httpClient)
		},
	}
}
