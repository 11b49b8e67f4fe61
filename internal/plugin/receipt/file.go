package receipt

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
)

// Load reads a receipt.
func Load(path string) (*Receipt, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if err != nil {
		return nil, err
	}
	r := &Receipt{}
	if len(text) > maxSize {
		err = fmt.Errorf("it is over %d MiB", maxSize>>20)
	} else if err = json.Unmarshal(text, r); err == nil && r.Kind != kind {
		err = fmt.Errorf("its kind is not %s", kind)
	} else if err == nil && r.Version != version {
		return nil, fmt.Errorf("%s has version %d, and this release reads version %d: upgrade the plugin", path, r.Version, version)
	} else if err == nil && slices.ContainsFunc(r.Groups, func(g Group) bool { return !slices.Contains(pair.Kinds, g.Kind) }) {
		err = errors.New("a group is neither a MachineSet nor a Machine")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a receipt as oc handover migrate --receipt writes one (%w): name another file", path, err)
	}
	return r, nil
}

// Open returns the receipt to add to: the one in the file, or a new one if the file is absent or empty.
func Open(path string, f *fleet.Fleet) (*Receipt, error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return New(f), nil
	} else if err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file: name one for the receipt", path)
	}
	r, err := Load(path)
	if err != nil {
		return nil, err
	}
	return r, r.BelongsTo(f)
}

// Save replaces the file in one step.
func (r *Receipt) Save(path string) error {
	text, _ := json.MarshalIndent(r, "", "  ") // Strings, numbers and times always encode.
	draft, err := os.CreateTemp(filepath.Dir(path), ".receipt-")
	if err == nil {
		defer os.Remove(draft.Name())
		_, err = draft.Write(append(text, '\n'))
		if err = cmp.Or(err, draft.Sync(), draft.Close()); err == nil {
			err = os.Rename(draft.Name(), path)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot save the receipt as %s, so nothing was changed: %w", path, err)
	}
	return nil
}
