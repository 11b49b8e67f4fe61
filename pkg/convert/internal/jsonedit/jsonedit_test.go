package jsonedit_test

import (
	"encoding/json"
	"math/rand"
	"strings"
	"testing"

	"github.com/machine-handover/machine-handover/pkg/convert/internal/jsonedit"
)

func anything([]byte) bool { return true }

// replay stores the difference between base and want, and applies it to onto.
func replay(t *testing.T, base, want, onto string, accept func([]byte) bool) string {
	t.Helper()
	edits, err := jsonedit.Diff([]byte(base), []byte(want))
	if err != nil {
		t.Fatal(err)
	}
	stored, err := jsonedit.Encode(edits)
	if err == nil {
		edits, err = jsonedit.Decode(stored)
	}
	if err != nil {
		t.Fatal(err)
	}
	if result := jsonedit.Apply([]byte(onto), edits, accept); result != nil {
		return string(result)
	}
	return onto
}

func TestEditsOutliveOtherChanges(t *testing.T) {
	for name, c := range map[string]struct{ base, want, onto, result string }{
		"a key's spelling":    {`{"ip":1}`, `{"IP":1}`, `{"ip":2}`, `{"IP":2}`},
		"a number as written": {`{}`, `{"n":9007199254740993}`, `{"a":1}`, `{"a":1,"n":9007199254740993}`},
		"an item that moved":  {`{"l":[{"name":"b"}]}`, `{"l":[{"name":"b","x":null}]}`, `{"l":[{"name":"a"},{"name":"b"}]}`, `{"l":[{"name":"a"},{"name":"b","x":null}]}`},
		"an item that went":   {`{"l":[{"name":"b"}]}`, `{"l":[{"name":"b","x":0}]}`, `{"l":[{"name":"a"}]}`, `{"l":[{"name":"a"}]}`},
		"an order":            {`{"l":[{"id":1},{"id":2}]}`, `{"l":[{"id":2},{"id":1}]}`, `{"l":[{"id":0},{"id":1},{"id":2}]}`, `{"l":[{"id":2},{"id":1},{"id":0}]}`},
	} {
		if got := replay(t, c.base, c.want, c.onto, anything); got != c.result {
			t.Errorf("%s: got %s, want %s", name, got, c.result)
		}
	}
}

func TestOnlyUnacceptableEditsAreDropped(t *testing.T) {
	// "a" is acceptable only beside "d", and "c" never is.
	accept := func(document []byte) bool {
		has := func(key string) bool { return strings.Contains(string(document), key) }
		return !has("c") && (!has("a") || has("d"))
	}
	if got, want := replay(t, `{}`, `{"a":1,"b":1,"c":1,"d":1}`, `{}`, accept), `{"a":1,"b":1,"d":1}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestApplyUndoesDiff(t *testing.T) {
	for seed := range int64(3000) {
		random := rand.New(rand.NewSource(seed))
		base, _ := json.Marshal(randomObject(random, 3))
		want, _ := json.Marshal(randomObject(random, 3))
		if got := replay(t, string(base), string(want), string(base), anything); got != string(want) {
			t.Fatalf("seed %d: from\n%s got\n%s, want\n%s", seed, base, got, want)
		}
	}
}

func randomObject(random *rand.Rand, depth int) map[string]any {
	object := map[string]any{}
	if name := random.Intn(4); name > 0 {
		object[[]string{"name", "name", "Name"}[random.Intn(3)]] = name
	}
	for range random.Intn(3) * min(depth, 1) {
		var list []any
		for range random.Intn(4) {
			list = append(list, randomObject(random, depth-1))
		}
		values := []any{nil, 0, "", []any{}, []any{"x"}, list, list, randomObject(random, depth-1)}
		object[[]string{"a", "A", "b"}[random.Intn(3)]] = values[random.Intn(len(values))]
	}
	return object
}
