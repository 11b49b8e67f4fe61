package mapimachine_test

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/yaml"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine"
	"github.com/machine-handover/machine-handover/internal/controllers/mapimachine/apitest"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

const namespace = "default"

var (
	api client.Client
	ec2 = &fakeEC2{accounts: map[string]*account{}}
)

// TestMain runs all the controllers once, for tests that work side by side on a Machine each.
func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() {
		return // They need an API server.
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	server := httptest.NewServer(ec2)
	defer server.Close()
	err := errors.Join(flag.Set("test.parallel", "8"), os.Setenv("AWS_ENDPOINT_URL", server.URL), os.Setenv("AWS_EC2_METADATA_DISABLED", "true"),
		os.Setenv("AWS_CONFIG_FILE", os.DevNull), os.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull))
	if err != nil {
		log.Fatal(err)
	}
	ctrl.SetLogger(logr.Discard())
	env, c, err := apitest.Start()
	if err != nil {
		log.Fatal(err)
	}
	api = c
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	if err = errors.Join(install(ctx), startControllers(ctx, env.Config, &running)); err == nil {
		m.Run()
	}
	cancel()
	running.Wait()
	if err := errors.Join(err, env.Stop()); err != nil {
		log.Fatal(err)
	}
}

func secret(name string, data map[string]string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, StringData: data}
}

var someKeys = map[string]string{"aws_access_key_id": "id", "aws_secret_access_key": "key"}

func install(ctx context.Context) error {
	infra := &configv1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}}
	return errors.Join(
		api.Create(ctx, secret("aws-cloud-credentials", someKeys)),
		api.Create(ctx, secret("worker-user-data", map[string]string{"userData": "{}"})),
		api.Create(ctx, infra),
		api.Status().Patch(ctx, infra, client.RawPatch(types.MergePatchType,
			[]byte(`{"status": {"infrastructureName": "demo", "platformStatus": {"type": "AWS", "aws": {"region": "us-east-1"}}}}`))))
}

func startControllers(ctx context.Context, config *rest.Config, running *sync.WaitGroup) error {
	var controllers mapimachine.Controllers
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	controllers.BindFlags(flags)
	options := ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}}
	options.Controller.MaxConcurrentReconciles = 4
	mapimachine.ConfigureCache(&options.Cache, namespace)
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	if err := errors.Join(flags.Parse([]string{"--launch-timeout=8s", "--instance-resync=1h"}), controllers.Register(ctx, mgr, keys.DefaultMAPINamespace)); err != nil {
		return err
	}
	running.Go(func() {
		if err := mgr.Start(ctx); err != nil {
			log.Print(err)
		}
	})
	return nil
}

// subject is one Machine, with the Node and the EC2 account of the same name.
type subject struct {
	*WithT
	ctx  context.Context
	name string
}

func newSubject(t *testing.T) subject {
	t.Parallel()
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	g.SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	g.SetDefaultConsistentlyDuration(1500 * time.Millisecond)
	g.SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
	return subject{g, t.Context(), "m" + rand.String(8)}
}

func (s subject) another() subject { return subject{s.WithT, s.ctx, s.name + rand.String(3)} }

// create takes the Machine in YAML, and further fields for its providerSpec.
func (s subject) create(manifest, providerFields string) {
	s.THelper()
	machine := &mapiv1.Machine{}
	s.Expect(yaml.UnmarshalStrict([]byte(strings.ReplaceAll(manifest, "\t", " ")), machine)).To(Succeed())
	machine.Namespace, machine.Name = namespace, s.name
	raw, err := yaml.YAMLToJSON([]byte(`{ami: {id: ami-1}, subnet: {id: subnet-1}, securityGroups: [{id: sg-1}], ` + providerFields + `}`))
	s.Expect(err).NotTo(HaveOccurred())
	machine.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: raw}
	s.Expect(api.Create(s.ctx, machine)).To(Succeed())
}

// machine returns nil once the Machine is gone.
func (s subject) machine() *mapiv1.Machine {
	machine := &mapiv1.Machine{}
	err := api.Get(s.ctx, client.ObjectKey{Namespace: namespace, Name: s.name}, machine)
	if apierrors.IsNotFound(err) {
		return nil
	}
	s.Expect(err).NotTo(HaveOccurred())
	return machine
}

func (s subject) phase() string { return ptr.Deref(s.machine().Status.Phase, "") }

// condition returns a function for polling "Status/Reason: Message".
func (s subject) condition(kind mapiv1.ConditionType) func() string {
	return func() string {
		c := ptr.Deref(mapi.Condition(s.machine(), kind), mapiv1.Condition{})
		return string(c.Status) + "/" + c.Reason + ": " + c.Message
	}
}

func (s subject) patch(obj client.Object, json string) {
	s.THelper()
	patch := client.RawPatch(types.MergePatchType, []byte(json))
	if strings.HasPrefix(json, `{"status"`) {
		s.Expect(api.Status().Patch(s.ctx, obj, patch)).To(Succeed())
	} else {
		s.Expect(api.Patch(s.ctx, obj, patch)).To(Succeed())
	}
}

func (s subject) delete() { s.Expect(api.Delete(s.ctx, s.machine())).To(Succeed()) }

func (s subject) onEC2(use func(*account)) { ec2.with(s.name, use) }

func (s subject) instances() (states []string) {
	s.onEC2(func(a *account) {
		for _, i := range a.instances {
			states = append(states, i.state)
		}
	})
	return states
}

func (s subject) launchCalls() (n int) {
	s.onEC2(func(a *account) { n = a.launchCalls })
	return n
}

func (s subject) node() *corev1.Node {
	node := &corev1.Node{}
	err := api.Get(s.ctx, client.ObjectKey{Name: s.name}, node)
	if apierrors.IsNotFound(err) {
		return nil
	}
	s.Expect(err).NotTo(HaveOccurred())
	return node
}

func (s subject) register(change func(*corev1.Node)) {
	s.THelper()
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: s.name},
		Spec:       corev1.NodeSpec{ProviderID: "aws:///us-east-1a/i-" + s.name + "-0"},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	if change != nil {
		change(node)
	}
	s.Expect(api.Create(s.ctx, node)).To(Succeed())
}

// run brings a Machine to Running.
func (s subject) run(manifest string, changeNode func(*corev1.Node)) {
	s.THelper()
	s.create(manifest, "")
	s.Eventually(s.phase).Should(Equal("Provisioned"))
	s.register(changeNode)
	s.Eventually(s.phase).Should(Equal("Running"))
}

func (s subject) events() (lines []string) {
	list := &corev1.EventList{}
	s.Expect(api.List(s.ctx, list, client.MatchingFields{"involvedObject.name": s.name})).To(Succeed())
	for _, event := range list.Items {
		lines = append(lines, event.Reason+": "+event.Message)
	}
	return lines
}
