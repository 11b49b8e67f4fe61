package framework

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/testing/conversioncases"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
)

// ExpectCasesStored converts every worked example for a release, and puts the results before its API server, which must
// neither refuse nor change them. It returns the names of the cases that need a newer release.
func ExpectCasesStored(ctx context.Context, c client.Client, limits release.Limits) (tooNew []string) {
	ginkgo.GinkgoHelper()
	expectStored := func(name string, findings convert.Findings, objects ...client.Object) {
		ginkgo.GinkgoHelper()
		if blockers := findings.Blockers(); len(blockers) > 0 {
			Expect(blockers).To(HaveEach(HaveField("Code", convert.CodeNeedsNewerRelease)), name)
			tooNew = append(tooNew, name)
			return
		}
		for _, obj := range objects {
			sent := ConvertedPart(obj)
			Expect(c.Create(ctx, obj, client.DryRunAll, client.FieldValidation("Strict"))).To(Succeed(), "%T of %q", obj, name)
			Expect(ConvertedPart(obj)).To(MatchJSON(sent), "%T of %q", obj, name)
		}
	}
	for _, example := range converting(conversioncases.ToCAPI()) {
		converter := example.Converter().Within(limits)
		if example.HasMachine() {
			machine, findings := converter.MachineToCAPI(example.MAPIMachine())
			expectStored(example.Name, findings, machine.Machine, machine.Infra)
		}
		if example.HasSet() {
			set, findings := converter.MachineSetToCAPI(example.MAPISet())
			if set.MachineSet.Spec.Replicas == nil {
				set.MachineSet.Spec.Replicas = new(int32(1)) // The one default that conversion leaves to the server.
			}
			expectStored(example.Name, findings, set.MachineSet, set.Template)
		}
	}
	for _, example := range converting(conversioncases.ToMAPI()) {
		converter := example.Converter().Within(limits)
		if example.HasMachine() {
			machine, findings := converter.MachineToMAPI(example.CAPIMachine())
			machine.Spec.AuthoritativeAPI = mapi.ClusterAPI
			expectStored(example.Name, findings, machine)
		}
		if example.HasSet() {
			set, findings := converter.MachineSetToMAPI(example.CAPISet())
			set.Spec.AuthoritativeAPI, set.Spec.Template.Spec.AuthoritativeAPI = mapi.ClusterAPI, mapi.ClusterAPI
			expectStored(example.Name, findings, set)
		}
	}
	return slices.Compact(tooNew)
}

func converting(cases []conversioncases.Case) []conversioncases.Case {
	return slices.DeleteFunc(cases, func(c conversioncases.Case) bool {
		return slices.ContainsFunc(c.Findings, func(finding string) bool { return strings.HasPrefix(finding, string(convert.Blocker)) })
	})
}

// ConvertedPart returns an object's labels, annotations and spec as JSON, without what sync and our policies note on it.
func ConvertedPart(obj client.Object) []byte {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	ExpectWithOffset(1, err).NotTo(HaveOccurred())
	notes := []string{keys.HeldLabel, keys.RecordAnnotation, keys.EarlierScaleAnnotation}
	annotations := lo.OmitByValues(lo.OmitByKeys(obj.GetAnnotations(), notes), []string{role.RestorePause})
	part, err := json.Marshal([]any{lo.OmitByKeys(obj.GetLabels(), notes), annotations, content["spec"]})
	ExpectWithOffset(1, err).NotTo(HaveOccurred())
	return part
}
