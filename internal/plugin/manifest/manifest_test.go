package manifest

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/machine-handover/machine-handover/internal/platform/aws"
)

const set = `apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: web
  annotations:
    owner: Zoë 🚀
spec:
  replicas: 3
  template:
    spec:
      providerSpec:
        value:
          instanceType: m6i.large
          publicIp: no
          spotMarketOptions: {maxPrice: 0.05}
`

const setJSON = `{
	"apiVersion": "machine.openshift.io\/v1beta1",
	"kind": "MachineSet",
	"metadata": {"name": "web", "annotations": {"owner": "Zo\u00eb \ud83d\ude80"}},
	"spec": {"replicas": 3, "template": {"spec": {"providerSpec": {"value":
		{"instanceType": "m6i.large", "publicIp": false, "spotMarketOptions": {"maxPrice": 0.05}}
	}}}}
}
`

// plainJSON has none of the escapes that YAML lacks.
var plainJSON = strings.NewReplacer(`\/`, "/", `\ud83d\ude80`, "🚀").Replace(setJSON)

const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other}\n"

func read(text string) *Contents {
	return readFrom(strings.NewReader(text))
}

func readFrom(stdin io.Reader) *Contents {
	return Input{Platform: aws.Platform{}, Paths: []string{Stdin}, Stdin: stdin}.Read()
}

func replace(old, replacement string) string { return strings.Replace(set, old, replacement, 1) }

func encode(e encoding.Encoding, text string) string {
	encoded, _ := e.NewEncoder().String(text)
	return encoded
}

func item(text string) string {
	return "- " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") + "\n"
}

var savedForms = map[string]string{
	"plain":                      set,
	"no final newline":           strings.TrimSpace(set),
	"CRLF":                       strings.ReplaceAll(set, "\n", "\r\n"),
	"CR":                         strings.ReplaceAll(set, "\n", "\r"),
	"CRLF converted twice":       strings.ReplaceAll(set, "\n", "\r\r\n"),
	"byte-order mark":            "\uFEFF" + set,
	"byte-order mark and marker": "\uFEFF---\n" + set,
	"joined files with marks":    "\uFEFF" + configMap + "\uFEFF---\n" + set,
	"UTF-16 from PowerShell":     encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), strings.ReplaceAll(set, "\n", "\r\n")),
	"UTF-16, big-endian":         encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), set),
	"Windows-1252 in a comment":  "# caf\xe9\n" + replace("replicas: 3", "replicas: 3 # \x96 caf\xe9"),
	"Ctrl-Z at the end":          set + "\x1a",
	"markers all around":         "---\n---  # first\n" + set + "---\n\n# nothing\n--- \n",
	"directive and end marker":   "%YAML 1.2\n---\n" + set + "...\n",
	"indented as a whole":        "  " + strings.ReplaceAll(set, "\n", "\n  "),
	"among other kinds":          configMap + "---\n" + set + "---\nresources: [a.yaml]\n---\n- op: remove\n",
	"List":                       "apiVersion: v1\nitems:\n" + item(configMap) + item(set) + "kind: List\n",
	"typed list":                 "apiVersion: machine.openshift.io/v1beta1\nkind: MachineSetList\nitems:\n" + item(set[strings.Index(set, "metadata"):]),
	"anchors":                    replace("  replicas: 3", "  <<: &base {replicas: 3}"),
	"export":                     replace("  name: web", "  name: web\n  creationTimestamp: null\n  managedFields: [{manager: oc}]") + "status: {replicas: 3, newField: 1}\n",
	"JSON":                       setJSON,
	"JSON on one line":           strings.ReplaceAll(setJSON, "\n", ""),
	"JSON in UTF-16":             encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), setJSON),
	"JSON array":                 "[\n" + `{"kind": "Secret"},` + "\n" + plainJSON + "]",
	"JSON stream":                `{"kind": "Secret"}{"kind": "Secret"}` + "\n" + setJSON,
	"JSON between markers":       "# exported\n---\n" + setJSON + "---\n" + configMap,
	"JSON with a trailing comma": strings.Replace(plainJSON, "}}}}", "}}}},", 1),
}

func TestEveryWayOfSavingAFileGivesTheSameObject(t *testing.T) {
	for name, text := range savedForms {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			contents := readFrom(iotest.OneByteReader(strings.NewReader(text)))
			g.Expect(contents.Problems).To(BeEmpty())
			g.Expect(contents.Objects).To(HaveLen(1))
			g.Expect(contents.Objects[0].Unknown).To(BeEmpty())
			got := contents.Objects[0].Object.(*mapiv1.MachineSet)
			g.Expect(got.Kind).To(Equal("MachineSet"))
			g.Expect(got.ObjectMeta).To(Equal(metav1.ObjectMeta{Name: "web", Annotations: map[string]string{"owner": "Zoë 🚀"}}))
			g.Expect(got.Spec.Replicas).To(HaveValue(BeEquivalentTo(3)))
			g.Expect(got.Spec.Template.Spec.ProviderSpec.Value.Raw).To(MatchJSON(
				`{"instanceType": "m6i.large", "publicIp": false, "spotMarketOptions": {"maxPrice": 0.05}}`))
		})
	}
}

func TestABrokenDocumentIsLocatedAndHidesNoOther(t *testing.T) {
	for name, test := range map[string]struct {
		text    string
		line    int
		message string
	}{
		"bad indentation":        {replace("          publicIp", "         publicIp"), 14, "not valid YAML"},
		"tab":                    {replace("  template", "\ttemplate"), 9, "indent with spaces"},
		"no-break spaces":        {replace("  name", "\u00A0\u00A0name"), 4, "no-break spaces"},
		"missing colon":          {replace("kind: MachineSet", "kind MachineSet"), 2, "could not find expected ':'"},
		"open quote":             {replace("m6i.large", `"m6i.large`), 13, "not valid YAML"},
		"open brace":             {replace("name: web", "name: {web"), 4, "not valid YAML"},
		"bare wildcard":          {replace("m6i.large", "*large"), 13, "in quotes"},
		"control character":      {replace("m6i.large", "m6i\x1b[2J"), 13, "control character"},
		"Windows-1252":           {replace("Zoë", "Zo\xeb"), 6, "save the file as UTF-8"},
		"joined without marker":  {set + set, 16, `"apiVersion" is also in line 5`},
		"Helm template":          {replace("name: web", "name: {{ .Values.name }}"), 4, "render it first"},
		"quoted number":          {replace("replicas: 3", `replicas: "3"`), 8, "spec.replicas holds text, but needs a whole number"},
		"huge number":            {replace("replicas: 3", "replicas: 99999999999"), 8, "32 bits"},
		"infinity":               {replace("0.05", ".inf"), 15, "put it in quotes"},
		"unquoted annotation":    {replace("Zoë 🚀", "x\n    spot: true"), 7, "put the value in quotes"},
		"no kind":                {replace("kind: MachineSet\n", ""), 1, "has no kind"},
		"kind in the wrong case": {replace("MachineSet", "Machineset"), 1, `no kind "Machineset"`},
		"kind with a typo":       {replace("MachineSet", "MachinSet"), 1, `no kind "MachinSet"`},
		"Markdown fence":         {"```yaml\n" + set + "```\n", 1, "Markdown fence"},
		"JSON with a comment":    {"// web\n" + setJSON, 1, "// comments"},
		"no apiVersion":          {replace("apiVersion", "apiversion"), 1, `has apiVersion ""`},
		"misspelt group":         {replace("machine.openshift", "machines.openshift"), 1, "Machine API's is"},
		"OpenShift Template":     {"kind: Template\nobjects:\n" + item(set), 1, "oc process"},
		"prose":                  {"Error from server\n", 1, "plain text"},
		"JSON without a comma":   {strings.Replace(setJSON, `"MachineSet",`, `"MachineSet"`, 1), 4, "not valid JSON"},
		"JSON cut short":         {setJSON[:strings.Index(setJSON, "\t\"spec")], 4, "ends too early"},
		"JSON of the wrong type": {strings.Replace(plainJSON, "3,", "[],", 1), 5, "spec.replicas holds a list"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			contents := read(configMap + "---\n" + test.text + "---\n" + set)
			g.Expect(contents.Problems).To(HaveLen(1))
			g.Expect(contents.Problems[0].Message).To(ContainSubstring(test.message))
			g.Expect(contents.Problems[0].Line-4).To(Equal(test.line), contents.Problems[0].Message)
			g.Expect(contents.Objects).To(HaveLen(1))
		})
	}
}

func TestWhatCannotBeReadWholeIsRefused(t *testing.T) {
	for name, test := range map[string]struct{ text, message string }{
		"UTF-16 without a mark":        {encode(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), set), "save the file as UTF-8"},
		"UTF-32":                       {encode(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), set), "save the file as UTF-8"},
		"documents with CR alone":      {strings.ReplaceAll(set+"---\n"+set, "\n", "\r"), "end the lines with LF or CRLF"},
		"a marker, then CR alone":      {strings.ReplaceAll("---\n"+set, "\n", "\r"), "end the lines with LF or CRLF"},
		"text after a marker":          {configMap + "--- {kind: Machine}\n", "on a line of its own"},
		"an end marker alone":          {set + "...\n" + set, "not valid YAML"},
		"less indented than the start": {" kind: ConfigMap\n" + set, "not valid YAML"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			contents := read(test.text)
			g.Expect(contents.Problems).To(ConsistOf(HaveField("Message", ContainSubstring(test.message))))
			g.Expect(contents.Objects).To(BeEmpty())
		})
	}
}

func TestValuesOfAJSONStreamHaveTheirOwnLines(t *testing.T) {
	NewWithT(t).Expect(read(setJSON + "\n" + plainJSON + setJSON).Objects).To(HaveExactElements(
		HaveField("Location.Line", 1), HaveField("Location.Line", 10), HaveField("Location.Line", 18)))
}

func TestItemsOfAListHaveTheirOwnLinesAndFaults(t *testing.T) {
	g := NewWithT(t)
	contents := read("kind: List\nitems:\n" + item(replace("replicas: 3", "replicas: many")) + item(configMap) + item(set+"  versions: {}\n"))
	g.Expect(contents.Problems).To(ConsistOf(HaveField("Line", 10)))
	g.Expect(contents.Skipped).To(Equal(map[string]int{"ConfigMap": 1}))
	g.Expect(contents.Objects).To(ConsistOf(And(HaveField("Location.Line", 21), HaveField("Unknown", ConsistOf(HaveField("Path", "spec.versions"))))))
}

func TestOtherVersionsOfOurKindsAreKeptByName(t *testing.T) {
	for _, version := range []string{"cluster.k8s.io/v1alpha1", "cluster.x-k8s.io/v1alpha4"} {
		NewWithT(t).Expect(read(replace("machine.openshift.io/v1beta1", version)).Objects).To(ConsistOf(HaveField("Object",
			And(BeAssignableToTypeOf(&metav1.PartialObjectMetadata{}), HaveField("Name", "web"), HaveField("APIVersion", version)))))
	}
}

func TestDirectories(t *testing.T) {
	g := NewWithT(t)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.yaml": "kind: MachineSet: c", "b.YML": set, "prod/c.json": setJSON, "README.md": "# text", ".git/d.yaml": set, "e.txt": set,
	} {
		g.Expect(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)).To(Succeed())
	}
	if runtime.GOOS != "windows" {
		g.Expect(os.Symlink(dir, filepath.Join(dir, "prod", "loop"))).To(Succeed())
	}
	in := func(name string) string { return filepath.Join(dir, name) }

	contents := Input{Platform: aws.Platform{}, Paths: []string{dir, in("b.YML"), in("e.txt"), in("missing")}}.Read()
	g.Expect(contents.Objects).To(HaveExactElements(
		HaveField("Location.File", in("b.YML")), HaveField("Location.File", in("e.txt")), HaveField("Location.File", in("prod/c.json"))))
	g.Expect(contents.Problems).To(HaveExactElements(
		HaveField("Location", Location{in("a.yaml"), 1}), HaveField("Location", Location{File: in("missing")})))
}

// endless repeats its text for ever, and counts what was taken.
type endless struct {
	text []byte
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestAHugeDocumentIsRefusedWithoutReadingOn(t *testing.T) {
	for _, text := range []string{"aaaaaaaa", "- " + strings.Repeat("a", 200) + "\n"} {
		g := NewWithT(t)
		in := &endless{text: bytes.Repeat([]byte(text), 1000)}
		contents := readFrom(io.MultiReader(strings.NewReader(set+"---\n"), in))
		g.Expect(contents.Objects).To(HaveLen(1))
		g.Expect(contents.Problems).To(ConsistOf(And(HaveField("Line", 17), HaveField("Message", ContainSubstring("over 64 MiB")))))
		g.Expect(in.read).To(BeNumerically("<", 65<<20))
	}
}

func allocatedBy(f func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

func doubling(first, next string) string {
	text := "a0: &a0 " + first + "\n"
	for i := 1; i < 40; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d "+next+"\n", i, i-1)
	}
	return text
}

func TestRunawayDocumentsAreRefusedCheaply(t *testing.T) {
	for name, test := range map[string]struct{ text, message string }{
		"aliases":            {doubling("[x]", "[*a%[2]d, *a%[2]d]"), "aliases"},
		"merges":             {doubling("{}", "{<<: [*a%[2]d, *a%[2]d]}"), "aliases"},
		"aliases in a List":  {doubling("[]", "[*a%[2]d, *a%[2]d]") + "kind: List\nitems: *a39\n", "aliases"},
		"one large anchor":   {"a: &a " + strings.Repeat("x", 1e5) + "\nb: [" + strings.Repeat("*a,", 1e4) + "]", "aliases"},
		"alias of itself":    {"a: &a {b: *a}", "levels deep"},
		"List inside itself": {"&a {kind: List, items: [*a, *a]}", "levels deep"},
		"millions of values": {"a: [" + strings.Repeat("1,", 6e6) + "]", "million"},
		"flow nesting":       {"a: " + strings.Repeat("[", 1e6), "levels deep"},
		"block nesting":      {strings.Repeat("- ", 1e5), "levels deep"},
		"JSON nesting":       {strings.Repeat(`{"a":`, 1e5), "levels deep"},
		"moderate nesting":   {strings.Repeat(`{"a":`, 200) + "1" + strings.Repeat("}", 200), "levels deep"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			var contents *Contents
			g.Expect(allocatedBy(func() { contents = read(test.text) })).To(BeNumerically("<", 100<<20))
			g.Expect(contents.Problems).To(ConsistOf(HaveField("Message", ContainSubstring(test.message))))
		})
	}
}

// FuzzRead checks that no input crashes the reader or yields a problem without a place in the file.
func FuzzRead(f *testing.F) {
	for _, text := range savedForms {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		lines := strings.Count(text, "\n") + strings.Count(text, "\r") + 1
		for _, problem := range read(text).Problems {
			if problem.Message == "" || problem.Line < 1 || problem.Line > lines {
				t.Errorf("%d lines gave %+v", lines, problem)
			}
		}
	})
}

func TestYAMLMeansWhatItDoesToKubectl(t *testing.T) {
	for _, text := range []string{
		set,
		"a: [yes, 'yes', Off, ~, '', 0644, 0o17, 089, 0x1F, 1_000, 1e3, 3.0, 2024-01-02, 1:30, !!str 5, !!binary aGk=]\n",
		"a: &a {x: 1, z: 1}\nb: &b {x: 2}\nc: {z: 0, <<: [*a, *b]}\nd: {<<: *a, x: 3}\n",
		"a: |\n  one\n  two\n1: >-\n  b\non: 123456789012345678\n",
	} {
		g := NewWithT(t)
		want, err := yaml.YAMLToJSON([]byte(text))
		g.Expect(err).NotTo(HaveOccurred())
		got, _, err := document{text: []byte(text), line: 1}.next()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect([]byte(got.json)).To(MatchJSON(want))
	}
}
