package e2e

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/e2e/sandbox"
)

func label(t *f.T, obj client.Object, key string) {
	t.Patch(obj, `{"metadata":{"labels":{%q:"yes"}}}`, key)
}

func authorities(machines []f.Machine) (sides []f.Side) {
	for _, machine := range machines {
		sides = append(sides, f.Authority(machine))
	}
	return sides
}

func specOf(obj client.Object) any {
	return reflect.ValueOf(obj).Elem().FieldByName("Spec").Interface()
}

func matching(lines []string, pattern string) []string {
	return slices.DeleteFunc(lines, func(line string) bool { return !regexp.MustCompile(pattern).MatchString(line) })
}

// repoint changes a Cluster API set's instance type as an admin would: with a template of their own.
func repoint(t *f.T, set f.Set, instanceType string) *awsv1.AWSMachineTemplate {
	own := &awsv1.AWSMachineTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.CAPINamespace, Name: set.Name + "-own"}, Spec: set.Template().Spec}
	own.Spec.Template.Spec.InstanceType = instanceType
	t.Create(own)
	t.Patch(set.CAPI(), `{"spec":{"template":{"spec":{"infrastructureRef":{"name":%q}}}}}`, own.Name)
	t.Until(func(g Gomega) {
		g.Expect(f.ProviderConfig(set.MAPI().Spec.Template.Spec).InstanceType).To(Equal(instanceType))
	})
	return own
}

// pastPolicies returns a T that the admission policies let through, as on a cluster without them.
func pastPolicies(t *f.T) *f.T {
	exempt := *t
	var err error
	exempt.Client, err = client.NewWithWatch(sandbox.Exempt(sb.Config), client.Options{Scheme: sandbox.Scheme})
	t.Expect(err).NotTo(HaveOccurred())
	return &exempt
}

// versions changes whenever one of the test's objects is written, created or deleted.
func versions(t *f.T) map[string]string {
	all := map[string]string{}
	for _, obj := range append(t.Fleet(), t.Own(&corev1.EventList{})...) {
		all[fmt.Sprintf("%T %s", obj, obj.GetName())] = obj.GetResourceVersion()
	}
	return all
}

// awaitQuiet waits until the test's objects have not been written for a Moment, and returns their versions.
func awaitQuiet(t *f.T) (last map[string]string) {
	t.Eventually(func() bool {
		previous := last
		last = versions(t)
		return maps.Equal(previous, last)
	}).WithPolling(f.Moment).Should(BeTrue())
	return last
}
