package git

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	f "github.com/machine-handover/machine-handover/e2e/framework"
)

// tool makes one pass over a revision. removed is what earlier ones had, and this one lacks.
type tool func(ctx context.Context, revision int, manifests, removed []*unstructured.Unstructured) error

// repository is a folder of manifests, with a tool that applies its last commit again and again.
type repository struct {
	*f.T
	dir string
	oc  f.Shell

	mu      sync.Mutex
	commits []map[string][]byte
	// tried is the last revision that the tool has been through twice, and failure how that went.
	tried   int
	failure error
}

func newRepository(t *f.T, pass tool) (r *repository, stop func()) {
	dir := filepath.Join(sb.Dir, t.Name)
	t.Expect(os.MkdirAll(dir, 0o755)).To(Succeed())
	r = &repository{T: t, dir: dir, oc: f.Shell{Kubeconfig: sb.Kubeconfig, Dir: dir}.Within(t), commits: []map[string][]byte{nil}}
	ctx, cancel := context.WithCancel(t.Ctx)
	var loop sync.WaitGroup
	loop.Go(func() {
		inventory, before := map[string]*unstructured.Unstructured{}, 0
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			revision, manifests := r.head()
			present := lo.KeyBy(manifests, ssautils.FmtUnstructured)
			err := pass(ctx, revision, manifests, lo.Values(lo.OmitByKeys(inventory, lo.Keys(present))))
			inventory = lo.Ternary(err == nil, present, lo.Assign(inventory, present))
			r.mu.Lock()
			defer r.mu.Unlock()
			r.tried, r.failure, before = before, err, revision
		}, f.Moment/5)
	})
	return r, func() {
		cancel()
		loop.Wait()
	}
}

func (r *repository) head() (revision int, manifests []*unstructured.Unstructured) {
	r.mu.Lock()
	defer r.mu.Unlock()
	files := r.commits[len(r.commits)-1]
	for _, name := range slices.Sorted(maps.Keys(files)) {
		manifests = append(manifests, lo.Must(ssautils.ReadObjects(bytes.NewReader(files[name])))...)
	}
	return len(r.commits) - 1, manifests
}

func (r *repository) write(name string, text []byte) {
	r.Expect(os.WriteFile(filepath.Join(r.dir, name), text, 0o600)).To(Succeed())
}

func (r *repository) read(name string) []byte {
	return lo.Must(os.ReadFile(filepath.Join(r.dir, name)))
}

// commit takes the folder as it is, and returns once the tool has tried it.
func (r *repository) commit() {
	files := map[string][]byte{}
	for _, entry := range lo.Must(os.ReadDir(r.dir)) {
		files[entry.Name()] = r.read(entry.Name())
	}
	r.mu.Lock()
	r.commits = append(r.commits, files)
	revision := len(r.commits) - 1
	r.mu.Unlock()
	r.Eventually(func() int { return r.state().A }).Should(Equal(revision))
}

func (r *repository) state() lo.Tuple2[int, error] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return lo.T2(r.tried, r.failure)
}

// revertTo commits the files of an earlier revision.
func (r *repository) revertTo(revision int) {
	r.Expect(errors.Join(os.RemoveAll(r.dir), os.Mkdir(r.dir, 0o755))).To(Succeed())
	for name, text := range r.commits[revision] {
		r.write(name, text)
	}
	r.commit()
}

// expectRest checks a resting point: the tool succeeds, diff is empty, and nothing asks for a handover or changes any more.
func (r *repository) expectRest(set f.Set, side f.Side) {
	r.EventuallyWithOffset(1, func() error { return r.state().B }).Should(Succeed())
	r.AwaitSettled(side, set.Whole()...)
	r.AwaitQuiet()
	r.ExpectWithOffset(1, f.Authorities(set.Members())).To(HaveEach(side))
	r.ExpectWithOffset(1, r.oc.Handover(0, "diff", "-f", ".")).To(BeEmpty())
	r.ExpectWithOffset(1, r.EC2()).To(Equal(f.Tally{Launched: 2}))
}
