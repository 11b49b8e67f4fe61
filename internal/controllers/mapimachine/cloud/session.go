package cloud

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/metrics"
)

const callTimeout = 30 * time.Second

// settings is all that a session is made from. When one changes, the session is replaced.
type settings struct {
	region string
	// profile is zero for the SDK's default chain.
	profile                profile
	ec2URL, elbURL, stsURL string
	authorities            [2]bundle
}

// bundle is the certificates under one key of a ConfigMap.
type bundle struct {
	from     types.NamespacedName
	key, pem string
}

// session holds the clients and remembered look-ups of one identity in one region.
type session struct {
	settings settings
	ec2      *ec2.Client
	elb      *elb.Client
	elbv2    *elbv2.Client

	lookups  atomic.Pointer[cache.Expiring]
	flights  singleflight.Group
	launches pacer
}

func newSession(ctx context.Context, s settings) (*session, error) {
	httpClient, err := newHTTPClient(s.authorities[:])
	if err != nil {
		return nil, err
	}
	options := []func(*config.LoadOptions) error{
		config.WithRegion(s.region),
		config.WithHTTPClient(httpClient),
		// The SDK would sleep between attempts. The controllers retry from their queues instead.
		config.WithRetryer(func() aws.Retryer { return aws.NopRetryer{} }),
		config.WithAPIOptions([]func(*middleware.Stack) error{countRequests, awsmiddleware.AddUserAgentKey("machine-handover")}),
	}
	if s.profile != (profile{}) {
		options = append(options, config.WithCredentialsProvider(s.profile.keys()))
	}
	cfg, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, fmt.Errorf("cannot configure the AWS SDK: %w", err)
	}
	if s.profile.roleARN != "" {
		cfg.Credentials = s.profile.role(sts.NewFromConfig(cfg, func(o *sts.Options) { override(&o.BaseEndpoint, s.stsURL) }))
	}
	cfg.Credentials = withPlainErrors(cfg.Credentials)

	created := &session{
		settings: s,
		launches: pacer{clock: clock.RealClock{}},
		ec2:      ec2.NewFromConfig(cfg, func(o *ec2.Options) { override(&o.BaseEndpoint, s.ec2URL) }),
		elb:      elb.NewFromConfig(cfg, func(o *elb.Options) { override(&o.BaseEndpoint, s.elbURL) }),
		elbv2:    elbv2.NewFromConfig(cfg, func(o *elbv2.Options) { override(&o.BaseEndpoint, s.elbURL) }),
	}
	created.forgetLookups()
	return created, nil
}

func override(endpoint **string, url string) {
	if url != "" {
		*endpoint = &url
	}
}

func newHTTPClient(authorities []bundle) (*awshttp.BuildableClient, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, b := range authorities {
		if b.pem != "" && !roots.AppendCertsFromPEM([]byte(b.pem)) {
			return nil, fmt.Errorf("the key %s of the ConfigMap %s holds no PEM certificate", b.key, b.from)
		}
	}
	return awshttp.NewBuildableClient().WithTimeout(callTimeout).WithTransportOptions(func(t *http.Transport) { t.TLSClientConfig.RootCAs = roots }), nil
}

func countRequests(stack *middleware.Stack) error {
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("CountRequests",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
			service, operation := awsmiddleware.GetServiceID(ctx), awsmiddleware.GetOperationName(ctx)
			metrics.AWSRequests.WithLabelValues(service, operation).Inc()
			out, metadata, err := next.HandleInitialize(ctx, in)
			if err != nil {
				code := "NoAnswer"
				if answer, ok := errors.AsType[smithy.APIError](err); ok {
					code = answer.ErrorCode()
				}
				metrics.AWSErrors.WithLabelValues(service, operation, code).Inc()
			}
			return out, metadata, err
		}), middleware.After)
}

func (s *session) forgetLookups() { s.lookups.Store(cache.NewExpiring()) }

// remember shares one fetch among all who ask for the key at once or within the lifetime. Errors are not kept.
func remember[T any](s *session, key string, lifetime time.Duration, fetch func() (T, error)) (T, error) {
	type found struct {
		value T
		at    time.Time
	}
	value, err, _ := s.flights.Do(fmt.Sprint(key, lifetime), func() (any, error) {
		lookups := s.lookups.Load()
		if known, ok := lookups.Get(key); ok && time.Since(known.(found).at) < lifetime {
			return known.(found).value, nil
		}
		asked := time.Now()
		value, err := fetch()
		if err == nil {
			lookups.Set(key, found{value, asked}, max(lifetime, SearchLifetime))
		}
		return value, explain(err)
	})
	return value.(T), err
}

// pager is any of the SDK's paginators.
type pager[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (Page, error)
}

func allPages[Page, Options, Item any](ctx context.Context, pages pager[Page, Options], items func(Page) []Item) ([]Item, error) {
	var all []Item
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, explain(err)
		}
		all = append(all, items(page)...)
	}
	return all, nil
}
