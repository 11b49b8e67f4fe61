package export

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/kustomize/api/konfig"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/platform"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
)

// header tells our files from the admin's, which are never overwritten.
const header = "# Written by oc handover convert."

// Directory is manifests on their way into a folder, one file for each set.
type Directory struct {
	// Files are the names written, the kustomization last.
	Files []string `json:"files"`

	bundles [][]client.Object
}

// Add takes objects that belong together. The last gives the file its name.
func (d *Directory) Add(objects ...client.Object) {
	if len(objects) > 0 {
		d.bundles = append(d.bundles, objects)
	}
}

// Write writes nothing unless every file may be written. It adds to a kustomization that is there.
func (d *Directory) Write(p platform.Platform, path string) error {
	texts, err := d.texts(p)
	if err != nil || len(texts) == 0 {
		return err
	}
	if err := os.MkdirAll(path, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(path) // No name or link leads out of it.
	if err != nil {
		return err
	}
	defer root.Close()
	names := slices.Sorted(maps.Keys(texts))
	for _, name := range names {
		if old, err := root.ReadFile(name); err == nil && !bytes.Contains(old, []byte(header)) {
			return fmt.Errorf("%s was not written by convert, so nothing was written: move it away, or name another --output-dir", filepath.Join(path, name))
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("nothing was written to %s: %w", path, err)
		}
	}
	kustomization, text, err := listing(root, names)
	if err != nil {
		return fmt.Errorf("nothing was written, because %s cannot be added to: %w", filepath.Join(path, kustomization), err)
	}
	texts[kustomization] = text
	for _, name := range append(names, kustomization) {
		if err := root.WriteFile(name, []byte(texts[name]), 0o666); err != nil {
			return fmt.Errorf("writing to %s: %w", path, err)
		}
		d.Files = append(d.Files, filepath.Join(path, name))
	}
	return nil
}

// texts returns the files by name. A template that several sets share gets its own, since kustomize takes it only once.
func (d *Directory) texts(p platform.Platform) (map[string]string, error) {
	users := lo.CountValuesBy(slices.Concat(d.bundles...), fileName)
	texts := map[string]string{}
	for _, bundle := range d.bundles {
		main := bundle[len(bundle)-1]
		if users[fileName(main)] > 1 {
			return nil, fmt.Errorf("the input has %s more than once, so nothing was written: convert one cluster's files at a time", main.GetName())
		}
		for name, objects := range lo.GroupBy(bundle, func(obj client.Object) string { return fileName(lo.Ternary(users[fileName(obj)] > 1, obj, main)) }) {
			var text strings.Builder
			if err := Print(console.NewPrinter(&text), p, console.YAML, objects); err != nil {
				return nil, err
			}
			texts[name] = header + "\n" + text.String()
		}
	}
	return texts, nil
}

// fileName is NAME.yaml for a set, and else kind_NAME.yaml: no valid name has an underscore.
func fileName(obj client.Object) string {
	const longest = 200
	name := obj.GetName()
	if len(name) > longest || len(validation.IsDNS1123Subdomain(name)) > 0 {
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	if kind := reflect.TypeOf(obj).Elem().Name(); kind != string(pair.MachineSet) || name == "kustomization" {
		name = strings.ToLower(kind) + "_" + name
	}
	return name + ".yaml"
}

// listing returns the folder's kustomization with the files among its resources.
func listing(root *os.Root, files []string) (name, text string, err error) {
	name, text = konfig.DefaultKustomizationFileName(), "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"
	for _, candidate := range konfig.RecognizedKustomizationFileNames() {
		if old, err := root.ReadFile(candidate); err == nil {
			name, text = candidate, cmp.Or(strings.TrimSpace(string(old)), text)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return candidate, "", err
		}
	}
	kustomization, err := kyaml.Parse(text)
	if err != nil {
		return name, "", err
	}
	listed, _ := kustomization.GetSlice("resources") // It may have none yet.
	for _, file := range files {
		if !slices.Contains(listed, any(file)) && !slices.Contains(listed, any("./"+file)) {
			if err := kustomization.PipeE(kyaml.LookupCreate(kyaml.SequenceNode, "resources"), kyaml.Append(kyaml.NewStringRNode(file).YNode())); err != nil {
				return name, "", err
			}
		}
	}
	text, err = kustomization.String()
	return name, text, err
}
