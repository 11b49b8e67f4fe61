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

	"github.com/machine-handover/machine-handover/internal/api/unknownkeys"
	"github.com/machine-handover/machine-handover/internal/core/platform"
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
}

// Contents is all that was read.
type Contents struct {
	Objects  []Object
	Problems []Problem
	// Skipped counts the other documents by kind.
	Skipped map[string]int
}

// Read reads files, directories with all that is below them, and Stdin. A file that is named twice is read once.
func Read(p platform.Platform, paths []string, stdin io.Reader, more ...Kinds) *Contents {
	r := &reader{Contents: Contents{Skipped: map[string]int{}}, kinds: lo.Assign(append(more, kindsOf(p.Provider()))...), seen: map[string]bool{}}
	for _, path := range paths {
		if path == Stdin {
			r.stream("standard input", stdin)
		} else {
			r.path(path, true)
		}
	}
	return &r.Contents
}

type reader struct {
	Contents
	kinds Kinds
	seen  map[string]bool
}

// path reads whatever the user named, but of what it finds in a directory only the manifests.
func (r *reader) path(path string, named bool) {
	wanted := named || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
	info, err := os.Stat(path)
	switch {
	case err != nil && strings.Contains(path, "://"):
		r.report(path, errors.New("URLs are not fetched: download the file, or pipe it to -f -"))
	case err != nil && wanted:
		r.report(path, err)
	case err != nil:
	case info.IsDir():
		r.directory(path)
	case named || wanted && info.Mode().IsRegular():
		r.file(path)
	}
}

func (r *reader) directory(path string) {
	if !r.firstVisit(path) {
		return
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		r.report(path, err)
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			r.path(filepath.Join(path, entry.Name()), false)
		}
	}
}

func (r *reader) file(path string) {
	if !r.firstVisit(path) {
		return
	}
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
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	first := !r.seen[path]
	r.seen[path] = true
	return first
}

func (r *reader) stream(name string, in io.Reader) {
	for doc, err := range documents(in) {
		if err != nil {
			r.report(name, err)
			return
		}
		r.document(name, doc)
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
