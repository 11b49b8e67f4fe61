package admin

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
)

var fleetSize = flag.Int("machines", 100, "How many Machines the plugin's requests are counted on.")

// countingProxy returns the address of a way to the API server that counts all requests but dry runs.
func countingProxy(config *rest.Config, count *atomic.Int32) string {
	target, err := url.Parse(config.Host)
	Expect(err).NotTo(HaveOccurred())
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(config)
	Expect(err).NotTo(HaveOccurred())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("dryRun") {
			count.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	DeferCleanup(server.Close)
	return server.URL
}

var _ = It("reads a fleet with no request per Machine, and shows the progress of its dry runs", f.Slow, func(ctx SpecContext) {
	const setSize, most = 20, 50
	plain, err := sandbox.Start(ctx, sandbox.Options{APIServerOnly: true})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(plain.Stop)
	var sets errgroup.Group
	sets.SetLimit(8)
	for i := range *fleetSize / setSize {
		sets.Go(func() error { return createRunning(ctx, plain, fmt.Sprint("set-", i), setSize) })
	}
	Expect(sets.Wait()).To(Succeed())

	oc, receipt := f.Shell{Kubeconfig: plain.Kubeconfig, Quiet: true}, filepath.Join(GinkgoT().TempDir(), "receipt.json")
	oc.Handover(0, "migrate", "--all", "--to", "MachineAPI", "--receipt", receipt)
	var count atomic.Int32
	server := countingProxy(plain.Config, &count)
	for verb, text := range map[string]string{
		"check":             fmt.Sprintf("Dry runs: 100 of %d\n", *fleetSize+*fleetSize/setSize),
		"status":            fmt.Sprintf("0 of %d Machines", *fleetSize),
		"history":           "No handover is on record",
		"verify " + receipt: fmt.Sprintf("No harm: %d unchanged", *fleetSize),
	} {
		count.Store(0)
		result := oc.Run(0, slices.Concat([]string{"handover", "--server", server}, strings.Fields(verb))...)
		Expect(result.Stdout + result.Stderr).To(ContainSubstring(text))
		Expect(count.Load()).To(BeNumerically("<", most), verb)
		GinkgoWriter.Printf("%s on %d Machines: %d requests\n", strings.Fields(verb)[0], *fleetSize, count.Load())
	}
})

// createRunning stores a set as Machine API leaves one, for an API server that has no controllers.
func createRunning(ctx context.Context, plain *sandbox.Sandbox, name string, replicas int32) error {
	set := plain.WorkerSet(name, replicas)
	err := plain.Client.Create(ctx, set)
	for i := range replicas {
		name := fmt.Sprint(name, "-", i)
		machine := &mapiv1.Machine{Spec: *set.Spec.Template.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: name, Labels: maps.Clone(set.Spec.Template.Labels),
			Annotations:     map[string]string{keys.MetadataOptionsAnnotation: keys.MetadataOptions{HTTPTokens: "optional"}.String()},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, mapiv1.GroupVersion.WithKind("MachineSet"))},
		}}
		machine.Spec.ProviderID = new(fmt.Sprintf("aws:///%s/i-%x", sandbox.Zone, name))
		err = cmp.Or(err, plain.Client.Create(ctx, machine), plain.Client.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}))
		machine.Status.NodeRef = &corev1.ObjectReference{Name: name}
		err = cmp.Or(err, plain.Client.Status().Update(ctx, machine))
	}
	return err
}
