package sandbox

import (
	"context"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The ServiceAccounts of the neighbours. neighbours.yaml has their rights.
const (
	AutoscalerUser         = "system:serviceaccount:" + MAPINamespace + ":cluster-autoscaler"
	AutoscalerOperatorUser = "system:serviceaccount:" + MAPINamespace + ":cluster-autoscaler-operator"
	MachineConfigUser      = "system:serviceaccount:openshift-machine-config-operator:machine-config-controller"
	HookOwnerUser          = "system:serviceaccount:default:hook-owner"
	healthCheckUser        = "system:serviceaccount:" + MAPINamespace + ":machine-healthcheck"
)

func (s *Sandbox) impersonating(user string) *rest.Config {
	config := rest.CopyConfig(s.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	return config
}

// As returns a client with only that user's rights, to which the policies apply.
func (s *Sandbox) As(user string) (client.WithWatch, error) {
	return client.NewWithWatch(s.impersonating(user), client.Options{Scheme: Scheme, Mapper: s.Client.RESTMapper()})
}

// StartHealthCheck runs OpenShift's real machine-healthcheck.
func (s *Sandbox) StartHealthCheck(ctx context.Context) error {
	return startStanding(ctx, s.add(&Process{
		Name: "machine-healthcheck", Path: s.Tool("machine-healthcheck"), Config: s.impersonating(healthCheckUser),
		Args:       []string{"--namespace=" + MAPINamespace, "--metrics-bind-address=0"},
		probeFlags: func(address string) []string { return []string{"--health-addr=" + address} },
		readyPath:  "/readyz",
	}))
}
