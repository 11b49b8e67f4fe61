// Package fleettest is a cluster in memory, in which a test stages the moments that real controllers pass too quickly.
package fleettest

import (
	"context"
	"fmt"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

const providerSpec = `{"ami": {"id": "ami-0a1b2c3d4e5f60718"}, "instanceType": "m6i.large", "subnet": {"id": "subnet-1"},
	"securityGroups": [{"id": "sg-1"}], "userDataSecret": {"name": "worker-user-data"}, "metadataServiceOptions": {"authentication": "Required"}}`

// Cluster has an Infrastructure and a Cluster, and no controllers.
type Cluster struct {
	client.WithWatch
	// Intercept applies to the plugin's requests only.
	Intercept interceptor.Funcs
	t         *testing.T
}

// New returns a cluster with sets of two running members, NAME-0 and NAME-1, all under Machine API.
func New(t *testing.T, sets ...string) *Cluster {
	scheme, err := fleet.Scheme(aws.Platform{})
	c := &Cluster{WithWatch: fake.NewClientBuilder().WithScheme(scheme).Build(), t: t}
	c.must(err)
	c.Add(&configv1.Infrastructure{
		ObjectMeta: metav1.ObjectMeta{Name: "cluster"},
		Status:     configv1.InfrastructureStatus{InfrastructureName: "test", PlatformStatus: &configv1.PlatformStatus{Type: configv1.AWSPlatformType}},
	}, &clusterv1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: keys.DefaultCAPINamespace, Name: "test"},
		Status:     clusterv1.ClusterStatus{Conditions: []metav1.Condition{{Type: clusterv1.ClusterRemoteConnectionProbeCondition, Status: metav1.ConditionTrue}}},
	})
	for _, name := range []string{"capi-controller-manager", "capa-controller-manager"} {
		c.Add(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: keys.DefaultCAPINamespace, Name: name}})
	}
	for _, name := range sets {
		set := &mapiv1.MachineSet{ObjectMeta: meta(name, name), Spec: mapiv1.MachineSetSpec{Replicas: new(int32(2))}}
		set.Spec.Selector.MatchLabels, set.Spec.Template.Labels, set.Spec.Template.Spec = set.Labels, set.Labels, spec()
		mapi.InitAuthority(set)
		c.Add(set, Machine(name+"-0", name), Machine(name+"-1", name))
	}
	return c
}

func meta(name, set string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: keys.DefaultMAPINamespace, Name: name, UID: types.UID(name), Labels: map[string]string{"set": set}}
}

func spec() mapiv1.MachineSpec {
	return mapiv1.MachineSpec{ProviderSpec: mapiv1.ProviderSpec{Value: &runtime.RawExtension{Raw: []byte(providerSpec)}}}
}

// Machine returns a running Machine, with an instance of its own. The set may be empty.
func Machine(name, set string) *mapiv1.Machine {
	machine := &mapiv1.Machine{ObjectMeta: meta(name, set), Spec: spec()}
	if set != "" {
		machine.OwnerReferences = []metav1.OwnerReference{{Kind: "MachineSet", Name: set, UID: types.UID(set), Controller: new(true)}}
	}
	machine.Annotations = map[string]string{keys.MetadataOptionsAnnotation: keys.MetadataOptions{HTTPTokens: "required"}.String()}
	machine.Spec.ProviderID = new(fmt.Sprintf("aws:///eu-west-1a/i-%x", name))
	machine.Status.NodeRef = &corev1.ObjectReference{Name: name}
	mapi.InitAuthority(machine)
	return machine
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Add stores objects, status and all.
func (c *Cluster) Add(objects ...client.Object) {
	for _, obj := range objects {
		c.must(c.Create(context.Background(), obj))
	}
}

// Object returns the Machine API set of that name, or else the Machine.
func (c *Cluster) Object(name string) client.Object {
	key := client.ObjectKey{Namespace: keys.DefaultMAPINamespace, Name: name}
	if set := (&mapiv1.MachineSet{}); c.Get(context.Background(), key, set) == nil {
		return set
	}
	machine := &mapiv1.Machine{}
	c.must(c.Get(context.Background(), key, machine))
	return machine
}

// Edit changes a Machine API object.
func (c *Cluster) Edit(name string, change func(client.Object)) {
	obj := c.Object(name)
	change(obj)
	c.must(c.Update(context.Background(), obj))
}

// Put gives a side authority over the named objects.
func (c *Cluster) Put(side pair.Side, names ...string) {
	for _, name := range names {
		c.Edit(name, func(obj client.Object) {
			mapi.Request(obj, side)
			mapi.SetAuthority(obj, side, side)
		})
	}
}

// Read returns the fleet as the plugin would find it now.
func (c *Cluster) Read() *fleet.Fleet {
	connection := &fleet.Connection{
		Platform: aws.Platform{}, Client: interceptor.NewClient(c.WithWatch, c.Intercept), MAPINamespace: keys.DefaultMAPINamespace, CAPINamespace: keys.DefaultCAPINamespace,
	}
	f, err := connection.Read(context.Background())
	c.must(err)
	return f
}
