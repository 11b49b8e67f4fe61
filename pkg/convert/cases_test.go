package convert_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/samber/lo"

	cases "github.com/machine-handover/machine-handover/internal/testing/conversioncases"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

func TestCasesToCAPI(t *testing.T) {
	for _, c := range cases.ToCAPI() {
		converter := c.Converter()
		if c.HasMachine() {
			runCase(t, "Machine", c, c.MAPIMachine(), c.CAPIMachine(), converter.MachineToCAPI, converter.MachineToMAPI)
		}
		if c.HasSet() {
			runCase(t, "MachineSet", c, c.MAPISet(), c.CAPISet(), converter.MachineSetToCAPI, converter.MachineSetToMAPI)
		}
	}
}

func TestCasesToMAPI(t *testing.T) {
	for _, c := range cases.ToMAPI() {
		converter := c.Converter()
		if c.HasMachine() {
			runCase(t, "Machine", c, c.CAPIMachine(), withZeros(c.MAPIMachine()), converter.MachineToMAPI, converter.MachineToCAPI)
		}
		if c.HasSet() {
			runCase(t, "MachineSet", c, c.CAPISet(), withZeros(c.MAPISet()), converter.MachineSetToMAPI, converter.MachineSetToCAPI)
		}
	}
}

func runCase[From, Into any](t *testing.T, kind string, c cases.Case, input From, want Into,
	there func(From) (Into, convert.Findings), back func(Into) (From, convert.Findings)) {
	t.Run(kind+"/"+c.Name, func(t *testing.T) {
		got, findings := there(input)
		lines := summarize(findings)
		if kind == "MachineSet" && len(c.SetFindings) > 0 {
			if !lo.Every(lines, c.SetFindings) {
				t.Fatalf("the findings %v lack one of %v", lines, c.SetFindings)
			}
			lines = lo.Without(lines, c.SetFindings...)
		}
		if diff := cmp.Diff(c.Findings, lines, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("findings (-want +got):\n%s", diff)
		}
		for _, blocker := range findings.Blockers() {
			if blocker.Message == "" || blocker.WayOut == "" {
				t.Errorf("a blocker must give the cause and the way out: %+v", blocker)
			}
		}
		if len(findings.Blockers()) == 0 {
			expectSame(t, "the way back", input, converts(t, back)(got))
			expectSame(t, "the result", want, withData(got, ""))
		}
	})
}

var pathPrefixes = []string{"AWSMachineTemplate.spec.template.spec.", "AWSMachine.spec.", "spec.template.", "spec.providerSpec.value."}

func summarize(findings convert.Findings) (lines []string) {
	for _, finding := range findings {
		for _, prefix := range pathPrefixes {
			finding.Path = strings.TrimPrefix(finding.Path, prefix)
		}
		lines = append(lines, fmt.Sprint(finding.Severity, " ", finding.Code, " ", finding.Path))
	}
	return lines
}

// withZeros writes out a providerSpec as Go programs do, the installer among them.
func withZeros[T any](value T) T {
	machineSpec(value).ProviderSpec.Value.Raw, _ = json.Marshal(providerConfig(value))
	return value
}
