package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/core/merge"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/pkg/convert"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

var stockTemplateName = regexp.MustCompile(`^(.+)-[0-9a-f]{8}$`)

// GeneratedFor returns the set for which we or OpenShift's controllers made a template, or "" if it is a user's.
func GeneratedFor(template client.Object) string {
	if claim := strings.Split(template.GetAnnotations()[keys.GeneratedAnnotation], "/"); len(claim) == 3 && claim[2] == template.GetName() {
		return claim[1]
	}
	_, paused := safety.Pause(template)
	match := stockTemplateName.FindStringSubmatch(template.GetName())
	if paused && match != nil && match[1] == template.GetLabels()[convert.TemplateLabel] {
		return match[1]
	}
	return ""
}

// ClaimTemplate records that a template exists only to serve the set.
func ClaimTemplate(template client.Object, set string) {
	keys.SetAnnotation(template, keys.GeneratedAnnotation, "v1/"+set+"/"+template.GetName())
}

// setAndTemplate merges a set and its template as one. Templates are immutable, so new content gets a new one, made
// before the set names it. A template whose content is right is kept, whoever made it.
func (c carry) setAndTemplate(desired pair.Converted) ([]Write, error) {
	source, err := c.Fields(desired.Object, desired.Infra)
	if err != nil {
		return nil, err
	}
	if c.CAPI == nil {
		set := pair.Copy(desired.Object)
		ensure := generateTemplate(c.Pair, set, desired.Infra, desired.Infra)
		create, err := c.create(set, source)
		return append([]Write{ensure}, create...), err
	}

	template, ref := cmp.Or(c.Infra, desired.Infra), pair.InfraRef(c.CAPI).Name
	target, err := c.Fields(c.CAPI, template)
	if err != nil {
		return nil, err
	}
	changes, losses := c.merge(c.CAPI, source, target, nil)
	set, merged, err := pair.WithChanges(c.CAPI, template, changes)
	if err != nil {
		return nil, err
	}

	var writes []Write
	if c.Infra == nil || !equality.Semantic.DeepEqual(pair.SpecOf(template), pair.SpecOf(merged)) {
		writes = append(writes, generateTemplate(c.Pair, set, desired.Infra, merged))
	}
	if c.Infra == nil && ref != pair.InfraRef(set).Name {
		losses = append(losses, merge.Loss{Path: pair.TemplateRefPath, Lost: strconv.Quote(ref), Kept: strconv.Quote(pair.InfraRef(set).Name)})
	}
	return append(writes, c.update(c.CAPI, set, source, losses)...), nil
}

// generateTemplate plans a template with one object's metadata and another's spec, and points the set at it.
func generateTemplate(p *pair.Pair, set, metadata, spec client.Object) Write {
	template := p.InfraKind().New()
	reflect.ValueOf(pair.SpecOf(template)).Elem().Set(reflect.ValueOf(pair.SpecOf(pair.Copy(spec))).Elem())
	template.SetNamespace(set.GetNamespace())
	template.SetName(freeName(p, p.Facts.Converter.TemplateName(p.Name, template)))
	template.SetLabels(maps.Clone(metadata.GetLabels()))
	template.SetAnnotations(maps.Clone(metadata.GetAnnotations()))
	ClaimTemplate(template, p.Name)
	ownByCluster(p, template)
	pair.InfraRef(set).Name = template.GetName()
	return Write{Verb: Ensure, After: template}
}

// freeName steps past the templates that have the name, but not the content that it stands for. Being immutable does
// not keep a template from being deleted and created again with another spec.
func freeName(p *pair.Pair, name string) string {
	for _, taken := range append([]client.Object{p.Infra}, p.Squatters...) {
		if taken != nil && taken.GetName() == name {
			sum := sha256.Sum256([]byte(taken.GetUID()))
			return freeName(p, fmt.Sprintf("%s%x", name[:len(name)-8], sum[:4]))
		}
	}
	return name
}

// supersede notes which of the admin's templates a set has left for a new boot image, so that applying the same manifest
// again does not bring the old one back.
func supersede(set client.Object, replaced string) {
	if parts := strings.Split(set.GetAnnotations()[keys.SupersededAnnotation], "/"); len(parts) == 3 && parts[2] == replaced {
		replaced = parts[1]
	}
	keys.SetAnnotation(set, keys.SupersededAnnotation, superseded(replaced, set))
}

func superseded(template string, set client.Object) string {
	return "v1/" + template + "/" + pair.InfraRef(set).Name
}

// Supersedes reports whether a Cluster API set keeps its template when a manifest names that one.
func Supersedes(set client.Object, template string) bool {
	return set.GetAnnotations()[keys.SupersededAnnotation] == superseded(template, set)
}
