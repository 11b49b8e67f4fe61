package plan

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

var update = flag.Bool("update", false, "Write the policies' lists of forwarded fields.")

// variable returns the CEL for the keys below a parent that a request may change.
func variable(name, parent string) string {
	var terms []string
	for _, row := range forwardedFields {
		for _, side := range pair.Sides {
			names := lo.Uniq(lo.FilterMap(row.paths[side], func(path merge.Path, _ int) (string, bool) {
				return "'" + strings.TrimSuffix(path.Keys()[1], "/") + "'", path.Keys()[0] == parent
			}))
			conditions := lo.Compact([]string{
				fmt.Sprintf("request.kind.kind == '%s'", row.kind), lo.Ternary(side == pair.MAPI, "", "!") + "variables.ofMachineAPI",
				lo.Ternary(row.autoscaled, "variables.autoscaled", ""), lo.Ternary(row.bootImage, "variables.newBootImage", ""),
			})
			if len(names) > 0 {
				terms = append(terms, fmt.Sprintf("        (%s ? [\n          %s] : [])", strings.Join(conditions, " && "), strings.Join(names, ",\n          ")))
			}
		}
	}
	return fmt.Sprintf("    - name: %s\n      expression: >-\n%s\n", name, strings.Join(terms, " +\n"))
}

func TestThePoliciesLetThroughWhatIsForwarded(t *testing.T) {
	const file = "../../../deploy/policies/edits.patch.yaml"
	g := NewWithT(t)
	text, err := os.ReadFile(file)
	g.Expect(err).NotTo(HaveOccurred())
	parts := regexp.MustCompile(`(?s)^(.* -update\n)(.*)(    # End of .*)$`).FindStringSubmatch(string(text))
	g.Expect(parts).NotTo(BeEmpty(), "the comments that frame the lists are gone")

	want := variable("forwardedAnnotations", "metadata.annotations") + variable("forwardedSpec", "spec")
	if *update {
		g.Expect(os.WriteFile(file, []byte(parts[1]+want+parts[3]), 0o644)).To(Succeed())
		return
	}
	g.Expect(parts[2]).To(Equal(want), "run go test ./internal/core/plan -update")
}
