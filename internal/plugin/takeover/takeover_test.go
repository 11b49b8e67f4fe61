package takeover

import (
	"context"
	"io"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/machine-handover/machine-handover/internal/api/stockcontrollers"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// These are the corners that stock's stand-ins do not reach. e2e/install has whole takeovers, on a real API server.
type fixture struct {
	*WithT
	ctx context.Context
	*fleet.Connection
}

func newFixture(t *testing.T, objects ...client.Object) fixture {
	f := fixture{WithT: NewWithT(t), ctx: t.Context()}
	scheme, err := fleet.Scheme(aws.Platform{})
	f.Expect(err).NotTo(HaveOccurred())
	migration := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: capiNamespace, Name: "renamed"}}
	migration.Spec.Template.Spec = corev1.PodSpec{ServiceAccountName: "migrator", Containers: []corev1.Container{{Name: stockcontrollers.MigrationContainer}}}
	f.Connection = &fleet.Connection{Platform: aws.Platform{}, Client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(append(objects, migration)...).Build()}
	return f
}

func (f fixture) look() *Survey {
	s, err := Look(f.ctx, f.Connection)
	f.Expect(err).NotTo(HaveOccurred())
	return s
}

func (f fixture) make(step Step, err error) {
	f.Expect(err).NotTo(HaveOccurred())
	f.Expect(step.write(f.ctx, f.Client)).To(Succeed())
}

func TestOverridesReturnToWhatTheAdminWrote(t *testing.T) {
	managed, removed, later := unmanaged(mapiNamespace, mapiOperatorName), unmanaged("a", "removed"), unmanaged("a", "later")
	managed.Unmanaged = false
	theirs := unmanaged(capiNamespace, "renamed")
	f := newFixture(t, &configv1.ClusterVersion{
		ObjectMeta: metav1.ObjectMeta{Name: "version"}, Spec: configv1.ClusterVersionSpec{Overrides: []override{managed, removed, theirs}},
	})
	f.make(f.look().addOverrides())
	version := f.look().Version
	f.Expect(version.Spec.Overrides).To(Equal([]override{unmanaged(mapiNamespace, mapiOperatorName), removed, theirs}))

	version.Spec.Overrides[1] = later
	f.Expect(f.Client.Update(f.ctx, version)).To(Succeed())
	f.make(f.look().removeOverrides())
	f.Expect(f.look().Version).To(And(HaveField("Spec.Overrides", []override{managed, theirs, later}), HaveField("Annotations", BeEmpty())))
}

func TestTheFirstReleasesRecordsAreRead(t *testing.T) {
	recorded := func(namespace, name, record string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{RecordAnnotation: record}}
	}
	f := newFixture(t,
		&configv1.ClusterVersion{
			ObjectMeta: recorded("", "version", `{"version":1,"path":["spec","overrides"],"value":null}`), Spec: configv1.ClusterVersionSpec{Overrides: usualOverrides},
		},
		&appsv1.Deployment{ObjectMeta: recorded(mapiNamespace, mapiOperatorName, `{"version":1,"path":["spec","replicas"],"value":2}`)})
	steps, err := f.look().giveBack(traces{}, nil, false)
	for _, step := range writes(steps) {
		f.make(step, err)
	}
	f.Expect(f.look().Version.Spec.Overrides).To(BeEmpty())
	f.Expect(f.look().Deployment(mapiNamespace, mapiOperatorName).Spec.Replicas).To(HaveValue(BeEquivalentTo(2)))
}

func TestARecordThatCannotBeReadStopsTheWayBackBeforeAnyWrite(t *testing.T) {
	for record, complaint := range map[string]string{`{"version":2,"path":"other"}`: "by a newer release", `{"version":1,"pa`: "cannot be read"} {
		f := newFixture(t, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{
			Namespace: mapiNamespace, Name: mapiOperatorName, Annotations: map[string]string{RecordAnnotation: record},
		}})
		f.Expect(f.look().giveBack(traces{}, nil, false)).Error().To(MatchError(And(ContainSubstring(mapiOperatorName), ContainSubstring(complaint))))
	}
}

func TestOnlyThePoliciesThatExemptStockAreUnboundInTheConfigMap(t *testing.T) {
	exempting := func(name, account, resource string) client.Object {
		rule := admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{Rule: admissionv1.Rule{Resources: []string{resource}}}}
		return &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{rule}},
			MatchConditions:  []admissionv1.MatchCondition{{Expression: `user != "system:serviceaccount:` + capiNamespace + `:` + account + `"`}},
		}}
	}
	const others = "name: vap\npolicyName: vap-2\npolicyName: secrets\n"
	f := newFixture(t, exempting("vap", "migrator", "machines"), exempting("vap-2", "migrator-2", "machines"), exempting("secrets", "migrator", "secrets"),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: capiNamespace, Name: policySourceName}, Data: map[string]string{
			"components": others + `policyName: "vap" # quoted` + "\n" + `{"policyName":"vap"}` + "\npolicyName: vap",
		}})
	f.make(f.look().suspendPolicies()[0], nil)
	f.Expect(f.look().policySource.Data).To(HaveKeyWithValue("components",
		others+`policyName: "suspended.vap" # quoted`+"\n"+`{"policyName":"suspended.vap"}`+"\npolicyName: suspended.vap"))
	f.Expect(writes(f.look().suspendPolicies())).To(BeEmpty())
}

func TestAStepThatIsAlwaysUndoneEndsTheRun(t *testing.T) {
	f, made := newFixture(t), 0
	job := &Job{connection: f.Connection, steps: func(context.Context, *Survey, bool) ([]Step, error) {
		return []Step{{Object: "Deployment a", Change: "scale to 0", write: func(context.Context, client.Client) error { made++; return nil }}}, nil
	}}
	f.Expect(job.Run(f.ctx, console.NewPrinter(io.Discard))).To(MatchError(HavePrefix("Deployment a: scale to 0: something keeps undoing this")))
	f.Expect(made).To(Equal(maxWrites))
}
