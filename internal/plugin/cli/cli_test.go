package cli

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/version"
)

type outcome struct {
	Code           int
	Stdout, Stderr string
}

func run(t testing.TB, stdin string, args ...string) outcome {
	t.Helper()
	return runAs(t, "kubectl-handover", stdin, args...)
}

func runAs(t testing.TB, program, stdin string, args ...string) outcome {
	t.Helper()
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	var stdout, stderr strings.Builder
	code := Run(t.Context(), aws.Platform{}, append([]string{program}, args...), genericiooptions.IOStreams{In: strings.NewReader(stdin), Out: &stdout, ErrOut: &stderr})
	return outcome{code, stdout.String(), stderr.String()}
}

// worker returns the manifest of a set that converts without a finding, with pairs of old and new text replaced.
func worker(t testing.TB, edits ...string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/worker.yaml")
	if err != nil {
		t.Fatal(err)
	}
	text := string(data)
	for i := 0; i < len(edits); i += 2 {
		if !strings.Contains(text, edits[i]) {
			t.Fatalf("the manifest has no %q", edits[i])
		}
		text = strings.ReplaceAll(text, edits[i], edits[i+1])
	}
	return text
}

func check(t testing.TB, manifests string, args ...string) (assess.Report, int) {
	t.Helper()
	got := run(t, manifests, append([]string{"check", "-f", "-", "-o", "json"}, args...)...)
	var report assess.Report
	if err := json.Unmarshal([]byte(got.Stdout), &report); err != nil {
		t.Fatalf("%v in %+v", err, got)
	}
	return report, got.Code
}

func TestBadUsageExitsWith2AndNamesTheCause(t *testing.T) {
	for args, message := range map[string]string{
		"chek":                                  "check",
		"check --bogus":                         "oc handover check --help",
		"check -o wide":                         "json or yaml",
		"check --to Somewhere":                  "ClusterAPI or MachineAPI",
		"check -f a.yaml b.yaml":                "repeat -f",
		"check -f testdata/missing.yaml":        "testdata/missing.yaml: ",
		"check -f -":                            "no MachineSet or Machine",
		"check -f testdata --to MachineAPI":     "no MachineSet or Machine",
		"check --region eu-west-1":              "go with -f",
		"check -l =":                            "not a label selector",
		"check":                                 "no cluster is configured",
		"check -f - --release latest":           "such as 4.21",
		"check -f - --release 4.2":              "from 4.19 on",
		"install --image https://example.com/a": "is not an image",
		"install --image=":                      "is not an image",
		"install --image a -n other":            "usual namespaces",
		"uninstall now":                         "unknown command",
		"convert":                               "pass -f",
		"migrate --to ClusterAPI":               "--all or -l",
		"migrate --all":                         "say where to",
		"migrate a --all --to ClusterAPI":       "cannot be combined",
		"migrate a --to capi --max-parallel 0":  "1 or more",
		"migrate a --to capi --timeout -1s":     "positive duration",
		"migrate a --to capi --soak 1m":         "also pass --wave",
		"migrate a --to mapi --rehearse":        "--to ClusterAPI",
		"migrate a --to capi --unretire":        "--to MachineAPI",
		"rehearse":                              "name the sets",
		"rehearse a --timeout 0":                "must expire",
		"verify":                                "name one file",
		"verify testdata/worker.yaml":           "is not a receipt",
		"diff":                                  "pass -f",
		"status -o markdown":                    "json or yaml",
		"cancel":                                "--all or -l",
		"retire":                                "name the sets",
		"retire a --accept-loss all":            "give autoscaler, repair or both",
		"roll":                                  "name a set",
		"roll a --max-surge 0":                  "give 1 or more",
		"status --capi-namespace same --namespace same": "another namespace",
	} {
		t.Run(args, func(t *testing.T) {
			g := NewWithT(t)
			got := run(t, "", strings.Fields(args)...)
			g.Expect(got.Code).To(Equal(ExitUnusable))
			g.Expect(got.Stderr).To(ContainSubstring(message))
		})
	}
}

func TestNoConnectionExitsWith2(t *testing.T) {
	g := NewWithT(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(listener.Close()).To(Succeed())
	for _, verb := range []string{"check", "convert a", "migrate a --to ClusterAPI", "status", "status -w", "cancel a", "retire a", "rehearse a", "history", "doctor", "install", "uninstall"} {
		got := run(t, "", append(strings.Fields(verb), "--server", "http://"+listener.Addr().String())...)
		g.Expect(got.Code).To(Equal(ExitUnusable), verb)
		g.Expect(got.Stderr).To(ContainSubstring("no connection to the cluster"), verb)
	}
}

func TestHelpVersionAndCompletion(t *testing.T) {
	g := NewWithT(t)
	for _, verb := range []string{"check", "convert", "migrate", "status", "cancel", "roll", "retire", "mirror", "rehearse", "verify", "history", "diff", "doctor", "install", "uninstall"} {
		g.Expect(run(t, "", verb, "--help").Stdout).To(And(MatchRegexp(`Examples:\n  # .*\n  oc handover `+verb), ContainSubstring("--kubeconfig")))
	}
	g.Expect(run(t, "", "--version").Stdout).To(Equal("kubectl-handover " + version.Version + "\n"))
	g.Expect(runAs(t, "/bin/kubectl_complete-handover", "", "migrate", "--to", "").Stdout).To(HavePrefix("ClusterAPI\nMachineAPI\n"))
	g.Expect(run(t, "", "completion", "bash").Stdout).To(ContainSubstring("complete -o default -F __start_kubectl-handover kubectl-handover"))
}

func TestABrokenFileIsNamedAndTheOthersAreStillChecked(t *testing.T) {
	g := NewWithT(t)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.yaml": worker(t, "  replicas", "\treplicas"),
		"b.yaml": worker(t) + "---\nkind: MachineAutoscaler\n",
		"c.yaml": worker(t, "worker-a", "worker-c", "id: ami-0a1b2c3d4e5f60718", "filters: [{name: stage, values: [base]}]"),
	} {
		g.Expect(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)).To(Succeed())
	}
	got := run(t, "", "check", "-f", dir)
	g.Expect(got.Code).To(Equal(ExitUnusable))
	g.Expect(got.Stderr).To(HavePrefix("error: " + filepath.Join(dir, "a.yaml") + ":9: "))
	g.Expect(got.Stdout).To(And(
		MatchRegexp(`worker-a +ClusterAPI +ready +\S+b.yaml:1\n`), MatchRegexp(`worker-c +ClusterAPI +blocked`),
		ContainSubstring("blocker AMIWithoutID at spec.template.spec.providerSpec.value.ami"), ContainSubstring("Way out: "),
		ContainSubstring("1 ready, 1 blocked.\nSkipped 1 other object: 1 MachineAutoscaler.\n")))

	got = run(t, "", "convert", "-f", filepath.Join(dir, "b.yaml"), "-f", filepath.Join(dir, "c.yaml"))
	g.Expect(got.Code).To(Equal(ExitFailure))
	g.Expect(got.Stdout).To(And(ContainSubstring("name: worker-a"), Not(ContainSubstring("worker-c"))))
	g.Expect(got.Stderr).To(ContainSubstring("AMIWithoutID"))
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	const hostile = `x\e[2J\a\r\x7f\u009b\u202ey`
	manifests := worker(t, "instanceType: m6i.xlarge", fmt.Sprintf("instanceType: \"%s\"\n          \"%[1]s\": 1", hostile)) +
		"---\n" + worker(t, "name: worker-a", `name: "`+hostile+`"`) +
		"---\n" + worker(t, "authentication: Required", `authentication: "`+hostile+`"`) +
		fmt.Sprintf("---\nkind: \"%s\"\n---\n\"%[1]s\": 1\n\"%[1]s\": 2\n", hostile)
	for _, args := range []string{"check", "check -o json", "check -o yaml", "check -o markdown", "convert", "convert -o json", "check -f \x1b[2J", "check --\x1b[2J", "\x1b[2J"} {
		g := NewWithT(t)
		got := run(t, manifests, append(strings.Fields(args), "-f", "-")...)
		g.Expect(got.Stdout+got.Stderr).To(And(ContainSubstring("[2J"), Not(MatchRegexp(`[^\n -~]`))), "%q", args)
	}
}

// Allocation stands in for time and memory, as it does not depend on what else the machine is doing.
func TestCostGrowsInProportionToTheInput(t *testing.T) {
	template := worker(t)
	cost := func(sets int) float64 {
		var list strings.Builder
		list.WriteString("kind: List\nitems:")
		for i := range sets {
			list.WriteString("\n- " + strings.NewReplacer("worker-a", fmt.Sprint("worker-", i), "\n", "\n  ").Replace(template))
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := run(t, list.String(), "check", "-f", "-")
		runtime.ReadMemStats(&after)
		NewWithT(t).Expect(got.Stdout).To(HaveSuffix("\n%d ready.\n", sets))
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	NewWithT(t).Expect(cost(2000) / cost(200)).To(BeNumerically("<", 11))
}

// FuzzCheck takes whatever the reader accepts through conversion and out to the terminal.
func FuzzCheck(f *testing.F) {
	f.Add(worker(f))
	f.Add(run(f, worker(f), "convert", "-f", "-").Stdout)
	f.Add("{apiVersion: machine.openshift.io/v1beta1, kind: Machine, metadata: {name: a}}")
	f.Fuzz(func(t *testing.T, manifests string) {
		for _, verb := range []string{"check", "convert"} {
			got := run(t, manifests, verb, "-f", "-")
			NewWithT(t).Expect(got.Stdout + got.Stderr).NotTo(MatchRegexp(`[\x00-\x08\x0b-\x1f\x7f-\x9f]`))
		}
	})
}
