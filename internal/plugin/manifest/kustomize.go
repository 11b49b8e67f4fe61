package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

func isKustomization(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

// rendering is one run of kustomize, and the disk as that run sees it.
type rendering struct {
	filesys.FileSystem
	// mayFetch is set for -k. A kustomization that was merely found must not reach out to the network.
	mayFetch bool
	// files are those that it read, its own kustomization first.
	files   []string
	objects []json.RawMessage
	err     error
}

// render runs every kustomization, since only that tells which are the bases of others.
func (r *reader) render() {
	r.takenIn = map[string]bool{}
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone // As Flux has it.
	// kustomize prints its advice on old fields there, with no file's name.
	defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
	os.Stderr = nil

	failed := map[string]*rendering{}
	for i, s := range r.sources {
		if !s.kustomization {
			continue
		}
		run := &rendering{FileSystem: filesys.MakeFsOnDisk(), mayFetch: s.named}
		objects, err := krusty.MakeKustomizer(options).Run(run, s.path)
		if run.err, r.sources[i].rendering = cmp.Or(run.err, err), run; run.err != nil {
			failed[filepath.Clean(s.path)] = run
		} else {
			run.objects, run.err = asJSON(objects)
		}
		for _, file := range lo.Drop(run.files, 1) {
			r.takenIn[file] = true
		}
	}
	// Which files a failed one would have come to cannot be known, and none may pass for what the cluster gets.
	for _, s := range r.sources {
		for _, dir := range s.within {
			if run := failed[dir]; run != nil && !s.named {
				r.takenIn[resolve(s.path)], run.files = true, append(run.files, s.path)
			}
		}
	}
}

// asJSON takes a fraction of the memory that kustomize's trees do.
func asJSON(rendered resmap.ResMap) (objects []json.RawMessage, err error) {
	for _, object := range rendered.Resources() {
		text, err := object.MarshalJSON()
		if err != nil {
			return nil, err
		}
		objects = append(objects, text)
	}
	return objects, nil
}

// rendered reads the objects of the kustomization in r.source, unless another has it as a base.
func (r *reader) rendered() {
	run, name := r.source.rendering, filepath.Join(r.source.path, konfig.DefaultKustomizationFileName())
	switch {
	case !r.source.named && len(run.files) > 0 && isKustomization(run.files[0]) && r.takenIn[run.files[0]]:
	case run.err != nil && !r.source.named && !slices.ContainsFunc(run.files, fileHoldsSet):
		r.Skipped[otherToolsFile]++
	case run.err != nil:
		r.report(r.source.path, errorAt(0, "kustomize cannot render it, so its sets were not judged: %v; mend that, or render it yourself and pipe the result to -f -", run.err))
	default:
		for _, text := range run.objects {
			r.collection(name, value{text, outline{&yaml.Node{Line: 1}, 0}}, metav1.TypeMeta{})
		}
	}
}

// ReadFile gives kustomize a file as the rest of this package would read it, within the same limits.
func (run *rendering) ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(decoded(file), maxDocumentSize+1))
	if err != nil {
		return nil, err // kustomize also tries directories as files.
	}
	run.files = append(run.files, resolve(path))
	// kustomize words some of these errors as a missing file.
	if err := run.refusal(path, text); err != nil {
		run.err = cmp.Or(run.err, fmt.Errorf("%s: %w", path, err))
		return nil, err
	}
	return text, nil
}

var (
	// mayHaveAnchor also matches the escapes that could spell one inside a string.
	mayHaveAnchor = regexp.MustCompile(`&|\\[xuU]`)
	remote        = regexp.MustCompile(`^([\w.-]+=)?(\w+::|[\w+]+://|[\w.-]+@[\w.-]+[:/]|(?i:github\.com)[:/])\S*$`)
)

func (run *rendering) refusal(path string, text []byte) error {
	if len(text) > maxDocumentSize {
		return fmt.Errorf("the file is over %d MiB", maxDocumentSize>>20)
	}
	// kustomize would drop a document that runs into another.
	if isManifestName(path) && holdsSet(text) {
		for d, err := range documents(bytes.NewReader(text)) {
			if err == nil && len(d.text) > 0 {
				_, _, err = d.next()
			}
			if problem, found := errors.AsType[Problem](err); found {
				return fmt.Errorf("line %d: %s", problem.Line, problem.Message)
			}
		}
	}
	if budget := budgetFor(text); !fits(text, &budget) {
		return errors.New(runaway)
	}
	var k types.Kustomization
	if run.mayFetch || !isKustomization(path) || k.Unmarshal(text) != nil {
		return nil
	}
	if address, found := lo.Find(referencesOf(&k), remote.MatchString); found {
		return fmt.Errorf("%s is fetched only with -k", address)
	}
	return nil
}

// fits reports whether a text stays within the limits once its aliases are written out. kustomize has none, and also
// parses strings, such as an inline patch.
func fits(text []byte, budget *int) bool {
	var within func(node *yaml.Node, depth int) bool
	within = func(node *yaml.Node, depth int) bool {
		node = cmp.Or(node.Alias, node)
		if *budget -= 1 + len(node.Value); *budget < 0 || depth > maxDepth {
			return false
		}
		return (!strings.Contains(node.Value, "*") || node.Value == string(text) || fits([]byte(node.Value), budget)) &&
			lo.EveryBy(node.Content, func(child *yaml.Node) bool { return within(child, depth+1) })
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); mayHaveAnchor.Match(text); {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			break // What does not parse here does not for kustomize either.
		} else if !within(&document, 0) {
			return false
		}
	}
	return true
}

// referencesOf returns all that kustomize would load, from disk or from afar.
func referencesOf(k *types.Kustomization) []string {
	k.FixKustomization()
	references := slices.Concat(k.Resources, k.Components, k.Crds, k.Configurations, k.Generators, k.Transformers, k.Validators, []string{k.OpenAPI["path"]})
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // Repositories still have these.
		references = append(references, patch.Path)
	}
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // And these.
		references = append(references, string(patch))
	}
	for _, replacement := range k.Replacements {
		references = append(references, replacement.Path)
	}
	for _, generator := range k.ConfigMapGenerator {
		references = slices.Concat(references, generator.FileSources, generator.EnvSources)
	}
	for _, generator := range k.SecretGenerator {
		references = slices.Concat(references, generator.FileSources, generator.EnvSources)
	}
	return references
}
