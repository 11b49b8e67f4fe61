package admin

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/sandbox"
)

var _ = Describe("The deployed controllers", f.NeedsSandbox, func() {
	It("may do their own work, and not each other's", func(ctx SpecContext) {
		// whoMay names the controllers whose own token allows any of the verbs.
		whoMay := func(verbs, namespace, group, resource string) (names []string) {
			resource, subresource, _ := strings.Cut(resource, "/")
			for _, p := range sb.Controllers() {
				c, err := client.New(p.Config, client.Options{Mapper: sb.Client.RESTMapper()})
				Expect(err).NotTo(HaveOccurred())
				for verb := range strings.FieldsSeq(verbs) {
					review := &authorizationv1.SelfSubjectAccessReview{}
					review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
						Verb: verb, Namespace: namespace, Group: group, Resource: resource, Subresource: subresource,
					}
					Expect(c.Create(ctx, review)).To(Succeed())
					if review.Status.Allowed {
						names = append(names, p.Name)
						break
					}
				}
			}
			return names
		}
		const write = "create update patch delete deletecollection"
		Expect(whoMay(write, "default", "", "pods/eviction")).To(ConsistOf("mapi-machine"))
		Expect(whoMay(write, "", "", "nodes")).To(ConsistOf("mapi-machine"))
		Expect(whoMay(write, "", "", "nodes/status")).To(BeEmpty())
		Expect(whoMay(write, sandbox.MAPINamespace, "", "pods")).To(BeEmpty())
		Expect(whoMay(write, sandbox.MAPINamespace, "", "secrets")).To(ConsistOf("sync"))
		Expect(whoMay("get list watch", "kube-system", "", "secrets")).To(BeEmpty())
		for group, resources := range map[string][]string{
			"cluster.x-k8s.io":                {"machines", "machinesets"},
			"infrastructure.cluster.x-k8s.io": {"awsmachines", "awsmachinetemplates"},
		} {
			for _, resource := range resources {
				Expect(whoMay(write, sandbox.CAPINamespace, group, resource)).To(ConsistOf("sync", "migrate"), resource)
				Expect(whoMay(write, sandbox.CAPINamespace, group, resource+"/status")).NotTo(ContainElement("mapi-machine"), resource)
			}
		}
		Expect(whoMay(write, sandbox.CAPINamespace, "cluster.x-k8s.io", "clusters")).To(BeEmpty())
	})

	It("give their metrics only to those who may read them", func(ctx SpecContext) {
		for _, p := range sb.Controllers() {
			Eventually(p.Metrics).WithContext(ctx).Should(ContainSubstring(`leader_election_master_status{name="machine-handover-%s"} 1`, p.Name))
			for token, status := range map[string]string{"": "401", "nonsense": "500", p.Config.BearerToken: "403"} {
				Expect(p.MetricsWithToken(ctx, token)).Error().To(MatchError(ContainSubstring("answers " + status)))
			}
		}
	})

	It("have no metric that the reference lacks", func(ctx SpecContext) {
		reference, err := os.ReadFile(filepath.Join(sb.Root, "docs", "reference.md"))
		Expect(err).NotTo(HaveOccurred())
		for _, p := range sb.Controllers() {
			metrics, err := p.Metrics(ctx)
			Expect(err).NotTo(HaveOccurred())
			found := regexp.MustCompile(`# TYPE machine_handover_(\w+)`).FindAllStringSubmatch(metrics, -1)
			if p != sb.MAPIMachine { // It has none before its first call to AWS.
				Expect(found).NotTo(BeEmpty())
			}
			for _, match := range found {
				Expect(string(reference)).To(ContainSubstring("`" + match[1] + "`"))
			}
		}
	})
})
