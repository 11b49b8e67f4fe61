package merge

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"maps"
	"slices"

	"github.com/samber/lo"
)

const digestSize = 6

type digest [digestSize]byte

// digestOf is zero for an absent value, so that looking up a field the Base lacks compares equal to it.
func digestOf[T ~string](value T) digest {
	if value == "" {
		return digest{}
	}
	sum := sha256.Sum256([]byte(value))
	return digest(sum[:digestSize])
}

// Base is the common ancestor of a merge: the digest of each field's value, by the digest of its path.
type Base map[digest]digest

// BaseOf returns the Base that records these fields.
func BaseOf(fields Fields) Base {
	base := make(Base, len(fields))
	for path, value := range fields {
		base[digestOf(path)] = digestOf(value)
	}
	return base
}

// Has reports whether the field was set.
func (b Base) Has(path Path) bool { return b[digestOf(path)] != digest{} }

// Holds reports whether the field had this value. An empty one means absent.
func (b Base) Holds(path Path, value string) bool { return b[digestOf(path)] == digestOf(value) }

// With returns a copy of the Base in which the later one's fields replace its own.
func (b Base) With(later Base) Base { return lo.Assign(b, later) }

// MarshalText encodes the sorted digest pairs in base64: 16 characters a field.
func (b Base) MarshalText() ([]byte, error) {
	packed := make([]byte, 0, len(b)*2*digestSize)
	for _, path := range slices.SortedFunc(maps.Keys(b), func(x, y digest) int { return bytes.Compare(x[:], y[:]) }) {
		value := b[path]
		packed = append(append(packed, path[:]...), value[:]...)
	}
	return base64.RawURLEncoding.AppendEncode(nil, packed), nil
}

// UnmarshalText reverses MarshalText.
func (b *Base) UnmarshalText(text []byte) error {
	packed, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil {
		return err
	}
	if len(packed)%(2*digestSize) != 0 {
		return errors.New("the merge base is cut short")
	}
	*b = make(Base, len(packed)/(2*digestSize))
	for entry := range slices.Chunk(packed, 2*digestSize) {
		(*b)[digest(entry[:digestSize])] = digest(entry[digestSize:])
	}
	return nil
}
