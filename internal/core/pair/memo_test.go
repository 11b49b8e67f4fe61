package pair_test

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/core/cluster"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/internal/testing/conversioncases"
)

func TestAPairThatRemembersAnswersAsANewOneDoes(t *testing.T) {
	example := conversioncases.Case{}
	facts := &cluster.Facts{Platform: aws.Platform{}, Converter: example.Converter()}
	all := func(change func(client.Object)) func(*pair.Pair) {
		return func(p *pair.Pair) {
			for _, obj := range []client.Object{p.MAPI, p.CAPI, p.Infra} {
				change(obj)
			}
		}
	}
	for name, c := range map[string]struct {
		change     func(*pair.Pair)
		remembered bool
	}{
		"marker":     {all(func(obj client.Object) { keys.SetAnnotation(obj, keys.MarkerAnnotation, "{}") }), true},
		"finalizer":  {all(func(obj client.Object) { obj.SetFinalizers([]string{"a"}) }), true},
		"version":    {all(func(obj client.Object) { obj.SetResourceVersion("9") }), true},
		"deletion":   {all(func(obj client.Object) { obj.SetDeletionTimestamp(new(metav1.Now())) }), true},
		"phase":      {func(p *pair.Pair) { p.CAPI.(*clusterv1.Machine).Status.Phase = "Failed" }, true},
		"label":      {all(func(obj client.Object) { obj.SetLabels(map[string]string{"a": ""}) }), false},
		"annotation": {all(func(obj client.Object) { keys.SetAnnotation(obj, "a", "") }), false},
		"owner": {all(func(obj client.Object) {
			obj.SetOwnerReferences([]metav1.OwnerReference{{Kind: "MachineSet", Name: "other", Controller: new(true)}})
		}), false},
		"spec": {func(p *pair.Pair) {
			p.MAPI.(*mapiv1.Machine).Spec.Labels, p.Infra.(*awsv1.AWSMachine).Spec.InstanceType = map[string]string{"a": ""}, "other"
		}, false},
		"instance state": {func(p *pair.Pair) { p.Infra.(*awsv1.AWSMachine).Status.InstanceState = new(awsv1.InstanceStateStopped) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			g, capi := NewWithT(t), example.CAPIMachine()
			answers := func(p *pair.Pair) (all []any) {
				for _, side := range pair.Sides {
					converted, err := p.ConvertPartly(side)
					g.Expect(err).NotTo(HaveOccurred())
					fields, err := p.Fields(p.On(side), nil)
					all = append(all, converted.Object, converted.Infra, converted.Findings, fields, err)
				}
				return all
			}
			old := &pair.Pair{Kind: pair.Machine, Facts: facts, MAPI: example.MAPIMachine(), CAPI: capi.Machine, Infra: capi.Infra}
			first := answers(old)
			fresh := &pair.Pair{Kind: pair.Machine, Facts: facts, MAPI: pair.Copy(old.MAPI), CAPI: pair.Copy(old.CAPI), Infra: pair.Copy(old.Infra)}
			c.change(fresh)
			old.MAPI, old.CAPI, old.Infra = fresh.MAPI, fresh.CAPI, fresh.Infra
			second := answers(old)
			g.Expect(second).To(Equal(answers(fresh)))
			remembered := second[0] == first[0]
			g.Expect(remembered).To(Equal(c.remembered))
		})
	}
}
