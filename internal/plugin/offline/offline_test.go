package offline

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
)

func TestAMachineGoesWithItsSetIfTheInputHasThat(t *testing.T) {
	const machine = `{"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "metadata": {"name": %q,
		"ownerReferences": [{"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": %q, "uid": "u", "controller": true}]}}`
	input := `{"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "metadata": {"name": "web"}}` +
		fmt.Sprintf(machine, "member", "web") + fmt.Sprintf(machine, "other", "absent")
	subjects, _, _ := Subjects(manifest.Input{Platform: aws.Platform{}, Paths: []string{manifest.Stdin}, Stdin: strings.NewReader(input)}.Read(), Options{Platform: aws.Platform{}, ClusterName: "demo", Selector: labels.Everything()})
	NewWithT(t).Expect(subjects).To(HaveExactElements(
		And(HaveField("Name()", "web"), HaveField("Members", HaveExactElements(HaveField("Name", "member")))),
		HaveField("Name()", "machine/other")))
}
