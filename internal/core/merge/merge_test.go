package merge_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/internal/core/merge"
)

func flatten(t *testing.T, document string) merge.Fields {
	t.Helper()
	fields, err := merge.Flatten(json.RawMessage(document))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return fields
}

func apply(t *testing.T, document string, changes merge.Fields) string {
	t.Helper()
	var result json.RawMessage
	NewWithT(t).Expect(merge.Apply(json.RawMessage(document), changes, &result)).To(Succeed())
	return string(result)
}

func always(rule merge.Rule) func(merge.Path) merge.Rule {
	return func(merge.Path) merge.Rule { return rule }
}

func TestMerge(t *testing.T) {
	for name, c := range map[string]struct {
		base, source, target string
		keep                 bool
		adjust               func(*merge.Merge)
		want                 string
		losses               []string
	}{
		"the source's edit is copied":    {base: `{"a":1}`, source: `{"a":2}`, target: `{"a":1}`, want: `{"a":2}`},
		"so is its removal":              {base: `{"a":{"b":1},"c":1}`, source: `{"c":1}`, target: `{"a":{"b":1},"c":1}`, want: `{"c":1}`},
		"the target's edit is undone":    {base: `{"a":1}`, source: `{"a":1}`, target: `{"a":2}`, want: `{"a":1}`, losses: []string{"a: 2 for 1"}},
		"or kept":                        {base: `{"a":1,"b":1}`, source: `{"a":1,"b":3}`, target: `{"a":2,"b":1}`, keep: true, want: `{"a":2,"b":3}`},
		"the target wins a conflict":     {base: `{"a":1}`, source: `{"a":2}`, target: `{"a":3}`, keep: true, want: `{"a":3}`, losses: []string{"a: 2 for 3"}},
		"the same edit twice is no loss": {base: `{"a":1}`, source: `{"a":2}`, target: `{"a":2}`, want: `{"a":2}`},
		"without a base the source wins": {source: `{"a":1}`, target: `{"b":2}`, want: `{"a":1}`, losses: []string{"a:  for 1", "b: 2 for "}},
		"or the target does":             {source: `{"a":1}`, target: `{"a":2}`, keep: true, want: `{"a":2}`, losses: []string{"a: 1 for 2"}},
		"an empty object has meaning":    {base: `{"spot":{"max":1}}`, source: `{"spot":{}}`, target: `{"spot":{"max":1}}`, want: `{"spot":{}}`},
		"and can go":                     {base: `{"spot":{}}`, source: `{}`, target: `{"spot":{}}`, want: `{}`},
		"filling one is a single edit":   {base: `{"h":{}}`, source: `{"h":{}}`, target: `{"h":{"x":1}}`, want: `{"h":{}}`, losses: []string{"h.x: 1 for "}},
		"null is absent, and is spared":  {base: `{"a":1}`, source: `{"a":2,"l":[{"n":null}]}`, target: `{"a":1,"n":null}`, want: `{"a":2,"n":null,"l":[{}]}`},
		"large integers stay exact":      {base: `{}`, source: `{"a":9007199254740993}`, target: `{}`, want: `{"a":9007199254740993}`},
		"each field has its own rule": {base: `{"id":1}`, source: `{"id":1}`, target: `{"id":2,"a":1}`, want: `{"id":1,"a":1}`, losses: []string{"id: 2 for 1"},
			adjust: func(m *merge.Merge) {
				m.Rule = func(path merge.Path) merge.Rule { return lo.Ternary(path == "id", merge.Undo, merge.Keep) }
			}},
		"the source wins over an edit that would be forwarded": {base: `{"a":1}`, source: `{"a":2}`, target: `{"a":3}`, want: `{"a":2}`, losses: []string{"a: 3 for 2"},
			adjust: func(m *merge.Merge) { m.Rule = always(merge.Forward) }},
		"a controller's value is no edit": {base: `{}`, source: `{}`, target: `{"a":1}`, keep: true, want: `{}`,
			adjust: func(m *merge.Merge) { m.Innocent = merge.Fields{"a": "1"} }},
		"a server's default stays": {base: `{}`, source: `{}`, target: `{"a":1}`, want: `{"a":1}`,
			adjust: func(m *merge.Merge) { m.Defaulted = merge.Fields{"a": "1"} }},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			m := merge.Merge{Source: flatten(t, c.source), Target: flatten(t, c.target), Rule: always(lo.Ternary(c.keep, merge.Keep, merge.Undo))}
			if c.base != "" {
				m.Base = merge.BaseOf(flatten(t, c.base))
			}
			if c.adjust != nil {
				c.adjust(&m)
			}
			result := m.Run()
			g.Expect(result.ToSource).To(BeEmpty())
			merged := apply(t, c.target, result.ToTarget)
			g.Expect(merged).To(MatchJSON(c.want))
			g.Expect(flatten(t, merged)).To(Equal(flatten(t, c.want)))
			var reported []string
			for _, loss := range result.Losses {
				reported = append(reported, fmt.Sprintf("%s: %s for %s", loss.Path, loss.Lost, loss.Kept))
			}
			g.Expect(reported).To(Equal(c.losses))
		})
	}
}

// Every edit stands or is reported, and a second merge finds nothing to do.
func TestNoEditIsLostInSilence(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	paths := []merge.Path{"a", merge.NewPath("b", "c"), merge.NewPath("b", "d"), merge.NewPath("b", "e", "f.g/h")}
	values := []string{"", `1`, `"x"`, `[1,2]`}
	edit := func(from merge.Fields) merge.Fields {
		changes := maps.Clone(from)
		for range random.IntN(4) {
			changes[paths[random.IntN(len(paths))]] = values[random.IntN(len(values))]
		}
		maps.DeleteFunc(changes, func(_ merge.Path, value string) bool { return value == "" })
		return changes
	}
	for range 2000 {
		base := edit(edit(merge.Fields{}))
		rule := []merge.Rule{merge.Undo, merge.Keep, merge.Forward}[random.IntN(3)]
		m := merge.Merge{Base: merge.BaseOf(base), Source: edit(base), Target: edit(base), Rule: always(rule)}
		result := m.Run()
		merged := flatten(t, apply(t, apply(t, `{}`, m.Target), result.ToTarget))

		for _, path := range paths {
			for _, side := range []merge.Fields{m.Source, m.Target} {
				reported := slices.ContainsFunc(result.Losses, func(l merge.Loss) bool { return l.Path == path && l.Lost == side[path] && l.Kept == merged[path] })
				if side[path] != base[path] && merged[path] != side[path] && !reported {
					t.Fatalf("%s=%s was lost in silence: base %v, %+v", path, side[path], base, m)
				}
			}
		}
		m.Source = flatten(t, apply(t, apply(t, `{}`, m.Source), result.ToSource))
		if rule != merge.Keep && !maps.Equal(merged, m.Source) {
			t.Fatalf("merged %v, want the source: %+v", merged, m)
		}
		m.Base, m.Target = merge.BaseOf(m.Source), merged
		if again := m.Run(); len(again.ToTarget)+len(again.ToSource)+len(again.Losses) > 0 {
			t.Fatalf("a second merge gives %+v: %+v", again, m)
		}
	}
}

// Markers hold digests of this spelling, so it can never change.
func TestLeavesAreSpelledOneWay(t *testing.T) {
	NewWithT(t).Expect(flatten(t, `{"text": "a<é", "escaped": "\u0041\/\n", "broken": "`+"\xff"+`", "k\u0065y": true, "none": null, "number": 1.50e1,
		"large": 9007199254740993, "list": [{"b": 1, "a": "", "c": null}, null], "noItems": [], "empty": {}, "hollow": {"a": null}, "a": {"b": {"c": {}}}}`,
	)).To(Equal(merge.Fields{
		"text": `"a\u003cé"`, "escaped": `"A/\n"`, "broken": "\"\ufffd\"", "key": "true", "number": "15", "large": "9007199254740993",
		"list": `[{"a":"","b":1},null]`, "noItems": "[]", "empty": "{}", "hollow": "{}", merge.NewPath("a", "b", "c"): "{}",
	}))
}

func TestBaseEncoding(t *testing.T) {
	g := NewWithT(t)
	base := merge.BaseOf(flatten(t, `{"spec":{"replicas":3,"selector":{}}}`))
	text, err := base.MarshalText()
	g.Expect(err).NotTo(HaveOccurred())
	// Clusters store this. If it changes, every mirror looks edited.
	g.Expect(string(text)).To(Equal("Lk_-7qPHRBNvo1WzR0m7Y7PoTgdAhWK-"))

	var decoded merge.Base
	g.Expect(decoded.UnmarshalText(text)).To(Succeed())
	g.Expect(decoded).To(Equal(base))
	g.Expect(decoded.UnmarshalText(text[:20])).To(MatchError(ContainSubstring("cut short")))
}

func TestPathSpelling(t *testing.T) {
	for keys, want := range map[string]string{
		"spec replicas":                           "spec.replicas",
		"metadata.labels team":                    "metadata.labels[team]",
		"spec metadata annotations example.com/a": "spec.metadata.annotations[example.com/a]",
	} {
		NewWithT(t).Expect(merge.NewPath(strings.Fields(keys)...).String()).To(Equal(want))
	}
}
