package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/text/encoding/unicode"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/offline"
	"github.com/machine-handover/machine-handover/pkg/convert"
)

// repository writes the files into a new directory, and makes that the current one.
func repository(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		NewWithT(t).Expect(errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o600))).To(Succeed())
	}
}

func checkFiles(t *testing.T, args ...string) (report assess.Report, code int) {
	t.Helper()
	got := run(t, "", append([]string{"check", "-o", "json"}, args...)...)
	NewWithT(t).Expect(json.Unmarshal([]byte(got.Stdout), &report)).To(Succeed(), got.Stderr)
	return report, got.Code
}

func overlay(field, value string) string {
	return fmt.Sprintf(`resources: [../../base]
patches:
- target: {kind: MachineSet}
  patch: |
    - {op: add, path: /spec/template/spec/providerSpec/value/%s, value: %s}
`, field, value)
}

func TestASetIsJudgedAsKustomizeRendersIt(t *testing.T) {
	g := NewWithT(t)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll("kind: Secret\napiVersion: v1\nmetadata: {name: a}\n---\n"+worker(t), "\n", "\r\n"))
	repository(t, map[string]string{
		"base/set.yaml": utf16, "base/kustomization.yaml": "\uFEFFresources: [set.yaml]",
		"clusters/big/kustomization.yml": overlay("instanceType", "c6i.8xlarge"), "clusters/odd/Kustomization": overlay("deviceIndex", "1"),
	})
	for _, args := range []string{"-k clusters/big", "-f clusters/big", "-f clusters/big/kustomization.yml"} {
		g.Expect(run(t, "", strings.Fields("convert "+args)...)).To(And(HaveField("Code", 0), HaveField("Stdout", ContainSubstring("c6i.8xlarge"))), args)
	}
	report, code := checkFiles(t, "-f", ".")
	g.Expect(code).To(Equal(ExitFailure))
	g.Expect(report.Results).To(HaveExactElements(
		And(HaveField("Source.File", HavePrefix("clusters/big")), HaveField("Verdict", assess.Ready)),
		And(HaveField("Source.File", HavePrefix("clusters/odd")), HaveField("Verdict", assess.Blocked))), "the base is not what any cluster gets")
	g.Expect(run(t, "", "check", "-k", "clusters")).To(And(HaveField("Code", ExitUnusable), HaveField("Stderr", ContainSubstring("kustomization.yaml"))))
}

func TestOtherToolsFilesArePassedOverAndUnjudgedSetsAreNamed(t *testing.T) {
	item := "- " + strings.ReplaceAll(worker(t, "worker-a", "archive"), "\n", "\n  ")
	bomb := "a0: &a0 [x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%[2]d, *a%[2]d]\n", i, i-1)
	}
	for name, test := range map[string]struct {
		files   map[string]string
		problem string
	}{
		"Helm":              {map[string]string{"chart/templates/a.yaml": "{{- if .Values.on }}\nkind: Deployment\n{{- end }}", "chart/values.yaml": "providerSpec: {}\nmetadata: {}"}, ""},
		"editors":           {map[string]string{"tsconfig.json": "// no\n{", "notes.yaml": "just text", "logo.json": "\x00\xff"}, ""},
		"reference":         {map[string]string{"a.yaml": "kind: MachineAutoscaler\nspec: {scaleTargetRef: {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: a}}"}, ""},
		"lists":             {map[string]string{"a.yaml": "- {kind: Machine, plural: machines}\n- {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet}"}, ""},
		"policies":          {map[string]string{"a.yaml": "kind: ConfigMap\nmetadata: {}\ndata:\n  a: |\n    paramKind: {kind: Machine}\n    rule: object.spec.providerSpec == {}"}, ""},
		"reference in Helm": {map[string]string{"a.yaml": "{{- if .on }}\napiVersion: v1\nspec:\n  scaleTargetRef:\n    kind: MachineSet\n"}, ""},
		"code and prose":    {map[string]string{"a.go": `x := Set{Kind: "MachineSet", providerSpec: spec}`, "README.md": "A MachineSet has a providerSpec."}, ""},
		"remote app":        {map[string]string{"app/kustomization.yaml": "resources: [http://127.0.0.1:1/app.yaml]"}, ""},

		"set in Helm":        {map[string]string{"chart/a.yaml": worker(t, "name: worker-a", "name: {{ .Values.name }}")}, "render it first"},
		"set behind a guard": {map[string]string{"a.yaml": "{{- if .on }}\n" + worker(t) + "{{- end }}"}, "render it first"},
		"set in Jinja":       {map[string]string{"a.yml.j2": worker(t)}, "was not judged"},
		"set in Terraform":   {map[string]string{"a.tf": "manifest = {\n  kind = \"MachineSet\"\n  providerSpec = {\n"}, "was not judged"},
		"no-break space":     {map[string]string{"a.yaml": worker(t, "kind: MachineSet", "kind:\u00A0MachineSet")}, "no-break space"},
		"aliases inline":     {map[string]string{"b/kustomization.yaml": fmt.Sprintf("resources: [b.yaml]\npatches: [{patch: %q}]", bomb), "b/b.yaml": worker(t)}, "aliases"},
		"aliases in a patch": {map[string]string{"b/kustomization.yaml": "resources: [b.yaml]\npatches: [{path: p}]", "b/p": bomb, "b/b.yaml": worker(t)}, "aliases"},
		"set in a SyncSet":   {map[string]string{"a.yaml": "kind: SyncSet\nresources:\n" + item}, `holds the MachineSet "archive"`},
		"set in a string":    {map[string]string{"a.yaml": "kind: ConfigMap\ndata:\n  a: |\n    " + strings.ReplaceAll(worker(t), "\n", "\n    ")}, "holds the text of a MachineSet"},
		"remote patch":       {map[string]string{"b/kustomization.yaml": "resources: [b.yaml]\npatches: [{path: 'http://127.0.0.1:1/p'}]", "b/b.yaml": worker(t)}, "fetched only with -k"},
		"missing resource":   {map[string]string{"b/kustomization.yaml": "resources: [gone.yaml, b.yaml]", "b/b.yaml": worker(t)}, "kustomize cannot render"},
		"CR alone":           {map[string]string{"b/kustomization.yaml": "resources: [b.yaml]", "b/b.yaml": strings.ReplaceAll(worker(t)+"---\n"+worker(t), "\n", "\r")}, "LF or CRLF"},
		"runaway aliases":    {map[string]string{"b/kustomization.yaml": "resources: [b.yaml]", "b/b.yaml": worker(t) + bomb}, "aliases"},
	} {
		test.files["set.yaml"] = worker(t)
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			repository(t, test.files)
			report, code := checkFiles(t, "-f", ".")
			g.Expect(report.Results).To(ConsistOf(HaveField("Source.File", "set.yaml")))
			if test.problem == "" {
				g.Expect(code).To(BeZero(), "%v", report.Problems)
			} else {
				g.Expect(code).To(Equal(ExitUnusable))
				g.Expect(report.Problems).To(ConsistOf(HaveField("Message", ContainSubstring(test.problem))))
			}
		})
	}
}

func TestASetThatNoKustomizationTakesInIsJudgedButNotConverted(t *testing.T) {
	g := NewWithT(t)
	repository(t, map[string]string{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": worker(t), "off/b.yaml": worker(t, "worker-a", "switched-off")})

	report, _ := checkFiles(t, "-f", ".")
	g.Expect(report.Results).To(ContainElement(And(HaveField("Name", ContainSubstring("switched-off")), HaveField("Findings", ConsistOf(HaveField("Code", offline.CodeUnlisted))))))
	g.Expect(run(t, "", "convert", "-f", ".")).To(And(HaveField("Stdout", Not(ContainSubstring("switched-off"))), HaveField("Stderr", ContainSubstring("b.yaml, which no kustomization"))))
	g.Expect(run(t, "", "convert", "-f", ".", "-f", "off/b.yaml").Stdout).To(ContainSubstring("switched-off"))
}

func TestOfBothCopiesInADumpTheOneInChargeCounts(t *testing.T) {
	for side, other := range map[pair.Side]pair.Side{pair.MAPI: pair.CAPI, pair.CAPI: pair.MAPI} {
		t.Run(string(side), func(t *testing.T) {
			g := NewWithT(t)
			repository(t, map[string]string{"mapi/a.yaml": worker(t) + "status: {authoritativeAPI: " + string(side) + "}", "capi/a.yaml": run(t, worker(t), "convert", "-f", "-").Stdout})
			report, _ := checkFiles(t, "-f", ".")
			g.Expect(report.Results).To(ConsistOf(HaveField("To", other)))
			report, code := checkFiles(t, "-f", ".", "--to", string(side))
			g.Expect(report).To(And(HaveField("Results", BeEmpty()), HaveField("Notes", ConsistOf(ContainSubstring("already")))))
			g.Expect(code).To(BeZero())
		})
	}
}

func TestAHealthCheckCoversASetByTheLabelsOfItsInstances(t *testing.T) {
	const healthCheck = "apiVersion: machine.openshift.io/v1beta1\nkind: MachineHealthCheck\nmetadata: {name: %s}\n" +
		"spec: {selector: {matchExpressions: [{key: machine.openshift.io/instance-type, operator: %s}]}}\n---\n"
	report, _ := check(t, fmt.Sprintf(healthCheck+healthCheck, "typed", "Exists", "untyped", "DoesNotExist")+worker(t))
	NewWithT(t).Expect(report.Results[0].Dependents).To(ConsistOf(HaveField("Name", "typed")))
}

func TestATemplateInAnotherVersionIsNotCalledMissing(t *testing.T) {
	old := strings.Replace(run(t, worker(t), "convert", "-f", "-").Stdout, "infrastructure.cluster.x-k8s.io/v1beta2", "infrastructure.cluster.x-k8s.io/v1beta1", 1)
	report, _ := check(t, old)
	NewWithT(t).Expect(report.Results[0].Findings).To(ConsistOf(HaveField("Code", offline.CodeOtherVersion)))
}

func TestFactsStayWithTheirCluster(t *testing.T) {
	g := NewWithT(t)
	const infrastructure = `{apiVersion: config.openshift.io/v1, kind: Infrastructure, metadata: {name: cluster},
 status: {infrastructureName: east, platformStatus: {type: AWS, aws: {region: us-east-1}}}}`
	const autoscaler = "{kind: MachineAutoscaler, metadata: {name: scaler}, spec: {scaleTargetRef: {name: worker-a}}}"
	template, capiSet, _ := strings.Cut(run(t, worker(t), "convert", "-f", "-").Stdout, "---\n")
	repository(t, map[string]string{
		"east/facts/infrastructure.yaml": infrastructure, "east/facts/autoscaler.yaml": autoscaler, "east/set.yaml": worker(t, "shop-4kq7d", "east"),
		"east/template.yaml": strings.ReplaceAll(template, "shop-4kq7d", "east"),
		"north/set.yaml":     capiSet,
		"south/set.yaml":     worker(t, "machine.openshift.io/cluster-api-cluster: shop-4kq7d", "team: shop"),
		"west/set.yaml":      worker(t),
	})
	report, _ := checkFiles(t, "-f", ".")
	g.Expect(report.Results).To(HaveExactElements(
		And(HaveField("Findings", ContainElement(HaveField("Code", convert.CodeClusterMismatch))), HaveField("Dependents", ContainElement(HaveField("Name", "scaler")))),
		HaveField("Findings", ConsistOf(HaveField("Code", assess.CodeMissingInfra))),
		And(HaveField("Verdict", Not(Equal(assess.Blocked))), HaveField("Dependents", BeEmpty())),
		And(HaveField("Verdict", assess.Ready), HaveField("Dependents", BeEmpty()))))
	g.Expect(run(t, "", "check", "-f", ".", "--region", "us-east-1")).To(And(HaveField("Code", ExitUnusable), HaveField("Stderr", ContainSubstring("several"))))
}

func TestClusterAPIV1Beta1IsRead(t *testing.T) {
	template, _, _ := strings.Cut(run(t, worker(t), "convert", "-f", "-").Stdout, "---\n")
	got := run(t, template+`---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineSet
metadata: {name: old}
spec:
  clusterName: shop-4kq7d
  deletePolicy: Newest
  minReadySeconds: 7
  selector: {matchLabels: {pool: old}}
  template:
    metadata: {labels: {pool: old}}
    spec:
      clusterName: shop-4kq7d
      failureDomain: eu-west-1a
      bootstrap: {dataSecretName: worker-user-data}
      infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSMachineTemplate, name: `+objectsIn(t, template)[0].GetName()+"}", "convert", "-f", "-")
	NewWithT(t).Expect(objectsIn(t, got.Stdout)).To(ConsistOf(HaveField("Spec", And(HaveField("DeletePolicy", "Newest"), HaveField("MinReadySeconds", int32(7))))), got.Stderr)
}

func filesIn(t *testing.T, dir string) map[string]string {
	entries, err := os.ReadDir(dir)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return lo.SliceToMap(entries, func(entry os.DirEntry) (string, string) {
		text, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		return entry.Name(), string(text)
	})
}

func TestOutputDirIsFitForGit(t *testing.T) {
	g := NewWithT(t)
	scaled := worker(t, "metadata:\n  name: worker-a", `metadata:
  annotations: {argocd.argoproj.io/sync-wave: "4", argocd.argoproj.io/tracking-id: x, machine.openshift.io/vCPU: "4", team: shop}
  name: worker-a`) + "---\n{kind: MachineAutoscaler, metadata: {name: scaler}, spec: {scaleTargetRef: {name: worker-a}}}\n"
	input := scaled + "---\n" + worker(t, "worker-a", "kustomization") + machine(t, "bastion", "")
	repository(t, map[string]string{"out/kustomization.yaml": "# Ours.\nresources:\n- other.yaml\n", "out/other.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: a}}"})
	g.Expect(run(t, input, "convert", "-f", "-", "--output-dir", "out")).To(HaveField("Code", 0))
	first := filesIn(t, "out")
	g.Expect(first).To(HaveKeyWithValue("kustomization.yaml", "# Ours.\nresources:\n- other.yaml\n- machine_bastion.yaml\n- machineset_kustomization.yaml\n- worker-a.yaml\n"))
	g.Expect(first).To(HaveKeyWithValue("worker-a.yaml", And(ContainSubstring("sync-wave"), ContainSubstring("team: shop"), Not(MatchRegexp(`replicas|tracking-id|vCPU|/cpu`)))))
	g.Expect(first).To(HaveKeyWithValue("machineset_kustomization.yaml", ContainSubstring("replicas: 2")))
	run(t, input, "convert", "-f", "-", "--output-dir", "out")
	g.Expect(filesIn(t, "out")).To(Equal(first))
	report, _ := checkFiles(t, "-k", "out")
	g.Expect(report.Results).To(And(HaveLen(3), HaveEach(HaveField("Verdict", assess.Ready))))
}

func TestOutputDirWritesNowhereElseAndOverwritesNothingOfTheAdmins(t *testing.T) {
	g, plain := NewWithT(t), worker(t)
	hostile := worker(t, "name: worker-a", "name: ../escaped") + "---\n" + worker(t, "name: worker-a", "name: /escaped")
	repository(t, map[string]string{"in/worker-a.yaml": plain, "secret": "# Written by oc handover convert.", "linked/.keep": ""})
	g.Expect(os.Symlink("../secret", "linked/worker-a.yaml")).To(Succeed())
	before := []map[string]string{filesIn(t, "."), filesIn(t, "in"), filesIn(t, "linked")}
	g.Expect(run(t, hostile, "convert", "-f", "-", "--output-dir", "in")).To(And(HaveField("Code", ExitFailure), HaveField("Stderr", ContainSubstring("InvalidName"))))
	for args, message := range map[string]string{"-f in --output-dir in": "not written by convert", "-f in --output-dir linked": "escapes", "-f in -f - --output-dir new": "more than once"} {
		g.Expect(run(t, plain, strings.Fields("convert "+args)...)).To(And(HaveField("Code", ExitUnusable), HaveField("Stderr", ContainSubstring(message))))
	}
	g.Expect([]map[string]string{filesIn(t, "."), filesIn(t, "in"), filesIn(t, "linked")}).To(Equal(before))
}

func TestTheChangeRequestKeepsTextAsText(t *testing.T) {
	g := NewWithT(t)
	const hostile = "x | <img src=a> [b](http://c) `d` *e*\\n# f"
	got := run(t, worker(t)+"---\n"+worker(t, "name: worker-a", `name: "`+hostile+`"`)+"---\n"+worker(t, "name: worker-a", "generateName: $(reboot)"),
		"check", "-f", "-", "-o", "markdown")
	g.Expect(got.Code).To(Equal(ExitFailure))
	g.Expect(got.Stdout).To(And(
		ContainSubstring("\n| x \\| \\<img src=a\\> \\[b\\](http\\://c) \\`d\\` \\*e\\*\\\\n\\# f | 0 | ClusterAPI | blocked |"),
		ContainSubstring("\noc handover rehearse worker-a\n"), ContainSubstring("\noc handover migrate worker-a --to MachineAPI\n"),
		Not(MatchRegexp(`[^\\](<img|\$\()|\n# f`))))
}
