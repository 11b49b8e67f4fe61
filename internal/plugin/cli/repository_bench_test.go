package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
)

// BenchmarkRepository checks one set in 30 files. The sets are in folders of ten, and the rest are other tools'.
func BenchmarkRepository(b *testing.B) {
	for _, sets := range []int{100, 1000} {
		b.Run(fmt.Sprint(30*sets, " files"), func(b *testing.B) {
			dir, template := cmp.Or(os.Getenv("KEEP_IN"), b.TempDir()), worker(b)
			write := func(name, text string) {
				path := filepath.Join(dir, fmt.Sprint(sets), name)
				NewWithT(b).Expect(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o600))).To(Succeed())
			}
			for i := range sets {
				write(fmt.Sprintf("clusters/%d/set%d.yaml", i/10, i%10), strings.ReplaceAll(template, "worker-a", fmt.Sprint("worker-", i)))
				write(fmt.Sprintf("clusters/%d/kustomization.yaml", i/10), "resources: [set"+strings.Join(strings.Split("0123456789", ""), ".yaml, set")+".yaml]")
				// One application in ten cannot be rendered.
				write(fmt.Sprintf("apps/%d/kustomization.yaml", i), "bases: [0.yaml, 1.yaml, 2.yaml"+lo.Ternary(i%10 == 0, ", gone]", "]"))
				for n := range 14 {
					write(fmt.Sprintf("apps/%d/%d.yaml", i, n), fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c%d}\ndata: {a: b}\n", n))
					write(fmt.Sprintf("charts/%d/%d.%s", i, n, lo.Ternary(n%2 == 0, "yaml", "md")), strings.Repeat("{{- if .Values.on }}\nkind: Service\n{{- end }}\n", 20))
				}
			}
			b.ReportAllocs()
			for b.Loop() {
				NewWithT(b).Expect(run(b, "", "check", "-f", filepath.Join(dir, fmt.Sprint(sets))).Stdout).To(ContainSubstring("\n%d ready.", sets))
			}
		})
	}
}
