// Package manifest reads Machines and MachineSets from YAML and JSON files, however they were saved.
//
// A document means what it would mean to kubectl. One that cannot be read becomes a [Problem] with its file and line,
// and reading goes on with the next.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/pkg/unknownkeys"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Location is a place in a file. Line is zero when the file as a whole is meant.
type Location struct {
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
}

func (l Location) String() string {
	if l.Line == 0 {
		return l.File
	}
	return fmt.Sprintf("%s:%d", l.File, l.Line)
}

// Problem is input that could not be read.
type Problem struct {
	Location
	Message string `json:"message"`
}

func (p Problem) Error() string { return p.String() + ": " + p.Message }

// Object is one object of a kind that concerns a handover.
type Object struct {
	// Object is typed, unless its API version is one that we do not read: then it is a *metav1.PartialObjectMetadata.
	client.Object
	Location Location
	// Unknown holds the keys that the API does not have, and would drop.
	Unknown []unknownkeys.Stray
	// Named is set if the command line names its file, rather than a directory above it.
	Named bool
	// Unlisted is set if its file stands below a kustomization, and none takes it in.
	Unlisted bool
}

// Contents is all that was read.
type Contents struct {
	Objects    []Object
	Neighbours []Neighbour
	Problems   []Problem
	// Skipped counts the other documents by kind.
	Skipped map[string]int
}

// Input is what to read.
type Input struct {
	Platform platform.Platform
	// Paths are files, directories with all that is below them, and Stdin.
	Paths []string
	// Kustomizations are directories to render, as oc apply -k would.
	Kustomizations []string
	Stdin          io.Reader
	// Also are the kinds to read in full, besides sets and Machines.
	Also Kinds
}

// Read reads a file that is named twice only once, and one that a kustomization takes in only as that renders it.
func (in Input) Read() *Contents {
	r := &reader{Contents: Contents{Skipped: map[string]int{}}, kinds: lo.Assign(in.Also, kindsOf(in.Platform.Provider())), seen: map[string]bool{}}
	for _, dir := range in.Kustomizations {
		r.sources = append(r.sources, source{path: dir, named: true, kustomization: true})
	}
	for _, path := range in.Paths {
		r.find(path, true, nil)
	}
	r.render()
	for _, r.source = range r.sources {
		switch {
		case r.source.kustomization:
			r.rendered()
		case r.source.path == Stdin:
			r.stream("standard input", in.Stdin)
		case !r.source.named && r.takenIn[resolve(r.source.path)]:
		case r.source.named || isManifestName(r.source.path):
			r.file(r.source.path)
		case fileHoldsSet(r.source.path):
			r.report(r.source.path, errors.New("it holds a set or Machine, which was not judged, since only .yaml, .yml and .json files are read: "+
				"name it with -f, or "+renderFirst))
		}
	}
	return &r.Contents
}

type reader struct {
	Contents
	kinds   Kinds
	seen    map[string]bool
	sources []source
	// source is being read.
	source source
	// takenIn has the files that a kustomization refers to.
	takenIn map[string]bool
}

// source is a file, or a kustomization's directory.
type source struct {
	path                 string
	named, kustomization bool
	// within are the kustomizations in its directory and above.
	within    []string
	rendering *rendering
}

// find takes whatever the user named, but of what is in a directory only the plain files.
func (r *reader) find(path string, named bool, within []string) {
	switch info, err := os.Stat(path); {
	case path == Stdin && named:
		r.sources = append(r.sources, source{path: path, named: true})
	case err != nil && strings.Contains(path, "://"):
		r.report(path, errors.New("URLs are not fetched: download the file, or pipe it to -f -"))
	case err != nil && named:
		r.sources = append(r.sources, source{path: path, named: true}) // Opening it says why.
	case err != nil:
	case info.IsDir():
		r.directory(path, within)
	case !named && !info.Mode().IsRegular():
	case !r.firstVisit(path):
		for i := 0; named && i < len(r.sources); i++ {
			r.sources[i].named = r.sources[i].named || r.sources[i].path == filepath.Clean(path)
		}
	case isKustomization(path):
		r.sources = append(r.sources, source{path: filepath.Dir(path), kustomization: true})
	default:
		r.sources = append(r.sources, source{path: path, named: named, within: within})
	}
}

func isManifestName(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func (r *reader) directory(path string, within []string) {
	if !r.firstVisit(path) {
		return
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		r.report(path, err)
	}
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return isKustomization(entry.Name()) }) {
		within = append(slices.Clip(within), filepath.Clean(path))
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			r.find(filepath.Join(path, entry.Name()), false, within)
		}
	}
}

func (r *reader) file(path string) {
	file, err := os.Open(path)
	if err != nil {
		r.report(path, err)
		return
	}
	defer file.Close()
	r.stream(path, file)
}

// firstVisit also ends loops of symbolic links.
func (r *reader) firstVisit(path string) bool {
	path = resolve(path)
	first := !r.seen[path]
	r.seen[path] = true
	return first
}

func resolve(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return path
}

func (r *reader) stream(name string, in io.Reader) {
	var unparsed []error
	for doc, err := range documents(in) {
		if err == nil {
			err = r.document(name, doc)
		}
		if err != nil {
			unparsed = append(unparsed, err)
		}
	}
	if len(unparsed) > 0 && !r.source.named && !fileHoldsSet(name) {
		r.Skipped[otherToolsFile]++
		return
	}
	for _, err := range unparsed {
		r.report(name, err)
	}
}

func (r *reader) report(file string, err error) {
	problem, located := errors.AsType[Problem](err)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		problem.Message = pathErr.Err.Error()
	} else if !located {
		problem.Message = err.Error()
	}
	problem.File = file
	r.Problems = append(r.Problems, problem)
}

// errorAt returns a Problem in the file being read.
func errorAt(line int, format string, args ...any) error {
	return Problem{Location{Line: line}, fmt.Sprintf(format, args...)}
}
