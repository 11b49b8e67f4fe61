// Package cloud is mapi-machine's side of AWS. It turns a providerSpec into requests and replies into Instances, and
// writes nothing to the cluster.
package cloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CloudConfig is the optional ConfigMap that holds the CA bundle for AWS's endpoints.
var CloudConfig = client.ObjectKey{Namespace: "openshift-config-managed", Name: "kube-cloud-config"}

// TrustedCAName is that of the ConfigMap, beside the Machines, which OpenShift fills with the authorities that the cluster
// trusts, such as a proxy's. Mounted among the system's roots it would be read only once.
const TrustedCAName = "machine-handover-trusted-ca"

const (
	caBundleKey  = "ca-bundle.pem"
	trustedCAKey = "ca-bundle.crt"
	userDataKey  = "userData"
	roleLabel    = "machine.openshift.io/cluster-api-machine-role"
)

// ZoneLabel records the zone of a Machine's instance.
const ZoneLabel = "machine.openshift.io/zone"

// Secrets reads Secrets.
type Secrets interface {
	Get(context.Context, client.ObjectKey) (*corev1.Secret, error)
}

// Provider hands out Clients, and shares connections and look-ups among those with the same Secret and region.
type Provider struct {
	cluster, live client.Reader
	secrets       Secrets

	mu       sync.Mutex
	sessions map[sessionKey]*session
}

type sessionKey struct {
	secret client.ObjectKey
	region string
}

// NewProvider returns a Provider that reads the Infrastructure and the ConfigMaps with authorities from cluster.
// live serves what is asked too seldom to be watched.
func NewProvider(cluster, live client.Reader, secrets Secrets) *Provider {
	return &Provider{cluster: cluster, live: live, secrets: secrets, sessions: map[sessionKey]*session{}}
}

// Client acts on AWS for one Machine, as it was configured when the Client was made.
type Client struct {
	session  *session
	live     client.Reader
	secrets  Secrets
	config   *mapiv1.AWSMachineProviderConfig
	platform configv1.AWSPlatformStatus

	machine      client.ObjectKey
	uid          types.UID
	attempt      int
	clusterID    string
	controlPlane bool
	// zone is where the instance is or should be, as far as the Machine says.
	zone string
	// searchLifetime is how old a look-up may be.
	searchLifetime time.Duration
	// turnAsked is when LaunchTurn was last called.
	turnAsked time.Time
}

// Connect returns the Client for a Machine, or for a set with its template's providerSpec. It does not call AWS.
func (p *Provider) Connect(ctx context.Context, owner metav1.Object, spec mapiv1.ProviderSpec) (*Client, error) {
	config, err := decode(spec, owner.GetDeletionTimestamp() != nil)
	if err != nil {
		return nil, err
	}
	infra := &configv1.Infrastructure{}
	if err := p.cluster.Get(ctx, client.ObjectKey{Name: "cluster"}, infra); err != nil {
		return nil, fmt.Errorf("cannot read the Infrastructure: %w", err)
	}
	c := &Client{
		live: p.live, secrets: p.secrets, config: config, attempt: attemptOf(owner), searchLifetime: SearchLifetime,
		controlPlane: slices.Contains([]string{"master", "control-plane"}, owner.GetLabels()[roleLabel]),
		zone:         cmp.Or(owner.GetLabels()[ZoneLabel], config.Placement.AvailabilityZone),
		machine:      client.ObjectKey{Namespace: owner.GetNamespace(), Name: owner.GetName()}, uid: owner.GetUID(),
		clusterID: cmp.Or(owner.GetLabels()[mapiv1.MachineClusterIDLabel], infra.Status.InfrastructureName),
	}
	if status := infra.Status.PlatformStatus; status != nil && status.AWS != nil {
		c.platform = *status.AWS
	}
	applyDefaults(config, c.platform.Region)
	if c.session, err = p.sessionFor(ctx, c); err != nil {
		return nil, err
	}
	return c, nil
}

func (p *Provider) sessionFor(ctx context.Context, c *Client) (*session, error) {
	named := lo.FromPtr(c.config.CredentialsSecret).Name
	key := sessionKey{client.ObjectKey{Namespace: c.machine.Namespace, Name: cmp.Or(named, defaultCredentialsSecret)}, c.Region()}
	wanted, err := p.endpointSettings(ctx, c)
	if err != nil {
		return nil, err
	}
	switch secret, err := p.secrets.Get(ctx, key.secret); {
	case err == nil:
		if wanted.profile, err = readProfile(secret); err != nil {
			return nil, err
		}
	case named != "" || !apierrors.IsNotFound(err):
		return nil, unreadableSecret("credentialsSecret", key.secret, err)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if current := p.sessions[key]; current != nil && current.settings == wanted {
		return current, nil
	}
	created, err := newSession(ctx, wanted)
	if err == nil {
		p.sessions[key] = created
	}
	return created, err
}

func (p *Provider) endpointSettings(ctx context.Context, c *Client) (settings, error) {
	endpointCA, endpointErr := p.bundle(ctx, CloudConfig, caBundleKey)
	trustedCA, trustedErr := p.bundle(ctx, client.ObjectKey{Namespace: c.machine.Namespace, Name: TrustedCAName}, trustedCAKey)
	if err := cmp.Or(endpointErr, trustedErr); err != nil {
		return settings{}, err
	}
	s := settings{region: c.Region(), authorities: [...]bundle{endpointCA, trustedCA}}
	for _, endpoint := range c.platform.ServiceEndpoints {
		switch endpoint.Name {
		case "ec2":
			s.ec2URL = endpoint.URL
		case "elasticloadbalancing":
			s.elbURL = endpoint.URL
		case "sts":
			s.stsURL = endpoint.URL
		}
	}
	return s, nil
}

func (p *Provider) bundle(ctx context.Context, from client.ObjectKey, key string) (bundle, error) {
	stored := &corev1.ConfigMap{}
	if err := p.cluster.Get(ctx, from, stored); client.IgnoreNotFound(err) != nil {
		return bundle{}, fmt.Errorf("cannot read the ConfigMap %s: %w", from, err)
	}
	return bundle{from, key, stored.Data[key]}, nil
}

// Region is where the Client's requests go.
func (c *Client) Region() string { return c.config.Placement.Region }

// UserData returns what the instance is to boot with.
func (c *Client) UserData(ctx context.Context) ([]byte, error) {
	key := client.ObjectKey{Namespace: c.machine.Namespace, Name: cmp.Or(lo.FromPtr(c.config.UserDataSecret).Name, defaultUserDataSecret)}
	secret, err := c.secrets.Get(ctx, key)
	if err != nil {
		return nil, unreadableSecret("userDataSecret", key, err)
	}
	data, ok := secret.Data[userDataKey]
	if !ok {
		return nil, fmt.Errorf("the Secret %s has no key %q: add it, or name another Secret in %s.userDataSecret", key, userDataKey, specPath)
	}
	return data, nil
}

func unreadableSecret(field string, key client.ObjectKey, err error) error {
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the Secret %s does not exist: create it, or name another in %s.%s", key, specPath, field)
	}
	return fmt.Errorf("cannot read the Secret %s: %v", key, err) //nolint:errorlint // Not to be taken for an error about the Machine.
}
