package framework

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/onsi/ginkgo/v2"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/pkg/release"
	"github.com/machine-handover/machine-handover/sandbox"
)

// Environment is all that a spec without the label sandbox may know of the cluster.
type Environment interface {
	// Client is an administrator's, and reads live. Kubeconfig is the file that gives oc the same access.
	Client() client.WithWatch
	Kubeconfig() string
	// WorkerSet returns a set that would launch in this cluster. It is not created.
	WorkerSet(name string, replicas int32) *mapiv1.MachineSet
	// Instances returns those launched lately with a name that has the prefix, terminated ones too.
	Instances(ctx context.Context, prefix string) ([]Instance, error)
	// Limits are what the cluster cannot store.
	Limits() release.Limits
	// Patience is how long anything may take.
	Patience() time.Duration
}

// SkipUnless skips the spec on a release that lacks one of the features, and names it.
func SkipUnless(env Environment, needs ...release.Feature) {
	if why := lacking(env, needs); why != "" {
		ginkgo.Skip(why, 1)
	}
}

func lacking(env Environment, needs []release.Feature) string {
	if i := slices.IndexFunc(needs, env.Limits().Lacks); i >= 0 {
		return fmt.Sprintf("this release lacks %s, which comes with %s", needs[i], needs[i].Since())
	}
	return ""
}

// Instance is an EC2 instance.
type Instance struct {
	ID, Name   string
	Terminated bool
}

// InSandbox returns the Environment of a sandbox.
func InSandbox(sb *sandbox.Sandbox) Environment { return sandboxed{sb} }

type sandboxed struct{ sb *sandbox.Sandbox }

func (e sandboxed) Client() client.WithWatch { return e.sb.Client }
func (e sandboxed) Kubeconfig() string       { return e.sb.Kubeconfig }
func (e sandboxed) Limits() release.Limits   { return e.sb.Limits() }
func (e sandboxed) Patience() time.Duration  { return Patience(time.Minute) }

func (e sandboxed) WorkerSet(name string, replicas int32) *mapiv1.MachineSet {
	return e.sb.WorkerSet(name, replicas)
}

func (e sandboxed) Instances(_ context.Context, prefix string) ([]Instance, error) {
	var instances []Instance
	for _, i := range e.sb.EC2.Instances(prefix) {
		instances = append(instances, Instance{i.ID, i.Name, i.Terminated})
	}
	return instances, nil
}
