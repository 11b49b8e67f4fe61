// Package jsonedit records how one JSON document differs from another, as edits that still apply after the first
// document has changed elsewhere. A JSON Patch would not: it finds list items by position.
package jsonedit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

const version = 1

// ErrNewerVersion is returned for edits that a later release stored.
var ErrNewerVersion = errors.New("a newer release wrote it")

// Edit is one difference. Its path is made of object keys and of the identities of list items.
type Edit struct {
	Op   string   `json:"op"`
	Path []string `json:"path"`
	// Value is what is set or inserted.
	Value any `json:"value,omitempty"`
	// At is where an item is inserted.
	At int `json:"at,omitempty"`
	// To is a key's new spelling.
	To string `json:"to,omitempty"`
	// Order lists the identities of a list's items.
	Order []string `json:"order,omitempty"`
}

const (
	opSet    = "set"
	opRemove = "remove"
	opRename = "rename"
	opInsert = "insert"
	opOrder  = "order"
)

type stored struct {
	Version int    `json:"version"`
	Edits   []Edit `json:"edits"`
}

// Encode returns the edits in their stored form.
func Encode(edits []Edit) (string, error) {
	data, err := json.Marshal(stored{version, edits})
	return string(data), err
}

// Decode reads what Encode wrote.
func Decode(value string) ([]Edit, error) {
	var s stored
	err := unmarshal([]byte(value), &s)
	switch {
	case s.Version > version: // Before err, because a later format may not fit this one's types.
		return nil, fmt.Errorf("%w: it has version %d, and this one reads version %d", ErrNewerVersion, s.Version, version)
	case err != nil:
		return nil, err
	case s.Version != version:
		return nil, errors.New("it has no version")
	}
	return s.Edits, nil
}

// unmarshal keeps numbers as they were written.
func unmarshal(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}
