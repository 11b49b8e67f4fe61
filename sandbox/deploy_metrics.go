package sandbox

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"k8s.io/client-go/rest"
)

// Metrics scrapes one of our controllers as Prometheus would, and returns the text.
func (p *Process) Metrics(ctx context.Context) (string, error) {
	prometheus, err := p.sandbox.ServiceAccount(ctx, MAPINamespace, "prometheus")
	if err != nil {
		return "", err
	}
	return p.MetricsWithToken(ctx, prometheus.BearerToken)
}

// MetricsWithToken is Metrics for another caller. An empty token makes it anonymous.
func (p *Process) MetricsWithToken(ctx context.Context, token string) (string, error) {
	httpClient, err := rest.HTTPClientFor(&rest.Config{
		BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAFile: p.sandbox.metricsCertificate()},
	})
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+p.MetricsAddress+"/metrics", nil)
	if err != nil {
		return "", err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answers %s", p.Name, response.Status)
	}
	text, err := io.ReadAll(response.Body)
	return string(text), err
}
