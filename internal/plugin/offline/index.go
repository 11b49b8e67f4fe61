package offline

import (
	"cmp"
	"path/filepath"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/manifest"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

// index finds what belongs with an object. A repository for several clusters has the same names in several places, so
// it goes from near to far, and never crosses from one cluster to another.
type index struct {
	objects    map[key][]*manifest.Object
	neighbours map[neighbourKey][]manifest.Neighbour
	// clusters has those that the sets and Machines in a scope are for. "" stands for any that does not say.
	clusters map[string]sets.Set[string]
}

type key struct {
	scope string
	kind  schema.GroupKind
	name  string
}

// neighbourKey has no target for a health check.
type neighbourKey struct{ scope, target string }

func newIndex(contents *manifest.Contents) *index {
	x := &index{map[key][]*manifest.Object{}, map[neighbourKey][]manifest.Neighbour{}, map[string]sets.Set[string]{}}
	for i := range contents.Objects {
		object := &contents.Objects[i]
		for _, scope := range scopes(object.Location) {
			k := key{scope, kindOf(object).GroupKind(), object.GetName()}
			x.objects[k] = append(x.objects[k], object)
			if slices.Contains(pair.Kinds, pair.Kind(k.kind.Kind)) {
				if x.clusters[scope] == nil {
					x.clusters[scope] = sets.New[string]()
				}
				x.clusters[scope].Insert(clusterOf(object))
			}
		}
	}
	for _, neighbour := range contents.Neighbours {
		for _, scope := range scopes(neighbour.Location) {
			k := neighbourKey{scope, neighbour.Target}
			x.neighbours[k] = append(x.neighbours[k], neighbour)
		}
	}
	return x
}

// scopes are the file, each directory above it, and "" for the whole input.
func scopes(at manifest.Location) (all []string) {
	for scope := at.File; !slices.Contains(all, scope); scope = filepath.Dir(scope) {
		all = append(all, scope)
	}
	return append(all, "")
}

// clusterAround returns the cluster of the nearest sets and Machines, if they agree.
func (x *index) clusterAround(at manifest.Location) string {
	for _, scope := range scopes(at) {
		if names := x.clusters[scope]; names != nil {
			if len(names) > 1 {
				break
			}
			return sets.List(names)[0]
		}
	}
	return ""
}

// mayShareCluster reports whether something that stands at that place may be for the object's cluster.
func (x *index) mayShareCluster(object *manifest.Object, own string, at manifest.Location) bool {
	ours, theirs := cmp.Or(clusterOf(object), x.clusterAround(object.Location)), cmp.Or(own, x.clusterAround(at))
	return theirs == "" || theirs == ours || ours == "" && filepath.Dir(at.File) == filepath.Dir(object.Location.File)
}

// near returns the object of that kind and name that is closest to another. Beyond its directory, two are as good as none.
func (x *index) near(from *manifest.Object, kind schema.GroupKind, name string) *manifest.Object {
	for distance, scope := range scopes(from.Location) {
		found := lo.Filter(x.objects[key{scope, kind, name}], func(o *manifest.Object, _ int) bool { return x.mayShareCluster(from, clusterOf(o), o.Location) })
		if len(found) > 1 && distance > 1 {
			return nil
		} else if len(found) > 0 {
			return found[len(found)-1]
		}
	}
	return nil
}

// infrastructureOf returns the one that names the object's cluster. Where either has no name it goes by place: the
// Infrastructure must stand beside or above the object, or be named on the command line.
func (x *index) infrastructureOf(object *manifest.Object, cluster string) *configv1.Infrastructure {
	for _, scope := range scopes(object.Location) {
		found := lo.Filter(x.objects[key{scope, configv1.GroupVersion.WithKind("Infrastructure").GroupKind(), keys.InfrastructureName}], func(o *manifest.Object, _ int) bool {
			name, dir := clusterOf(o), filepath.Dir(o.Location.File)
			if name != "" && cluster != "" {
				return name == cluster
			}
			return (o.Named && len(x.clusters[""]) < 2 || slices.Contains(scopes(object.Location), dir)) && (cluster == "" || x.clusterAround(o.Location) == cluster)
		})
		if len(lo.UniqBy(found, clusterOf)) > 1 {
			return nil
		} else if len(found) > 0 {
			return found[len(found)-1].Object.(*configv1.Infrastructure)
		}
	}
	return nil
}

// neighboursOf returns the health checks of the object's cluster, and the MachineAutoscalers that name it.
func (x *index) neighboursOf(object *manifest.Object) (found []manifest.Neighbour) {
	for _, target := range lo.Uniq([]string{"", object.GetName()}) {
		for _, scope := range scopes(object.Location) {
			near := lo.Filter(x.neighbours[neighbourKey{scope, target}], func(n manifest.Neighbour, _ int) bool { return x.mayShareCluster(object, "", n.Location) })
			if found = append(found, near...); len(near) > 0 {
				break
			}
		}
	}
	return found
}
