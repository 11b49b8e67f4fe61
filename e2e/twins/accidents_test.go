package twins

import (
	"fmt"
	"math/rand/v2"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/membership"
	"github.com/machine-handover/machine-handover/internal/api/schemas"
	"github.com/machine-handover/machine-handover/sandbox"
)

// An accident befalls the fleet that moves first. What it did there to an authority is then done to the twin, where
// every object is one. What was denied, or touched only a mirror, is not: it must cost nothing.

// replay is an accident as the twin has it.
type replay func(twin *victim)

func (v *victim) suffer(a accident) []replay {
	if p := v.pair(v.living(a.object)); a.inHandover && f.Exists(p.On(f.MAPI)) && a.kind != restoreAfterLoss {
		v.tolerate(v.Client.Patch(v.Ctx, p.On(f.MAPI), f.MergePatch(`{"spec":{"authoritativeAPI":%q}}`, mapi.Other(f.Authority(p)))))
		v.moving = p.On(f.MAPI).GetName()
	}
	defer func() { v.moving = "" }()
	switch a.kind {
	case deleteOne:
		return v.delete(a, v.living(a.object))
	case deleteKind:
		return v.delete(a, lo.Ternary(a.object == 0, []int{0}, v.livingMachines())...)
	case deleteFoundation:
		v.deleteFoundation(a)
		return nil
	case rewrite:
		return v.rewrite(a)
	case restoreOver, restoreAfterLoss:
	}
	return v.restore(a)
}

func (v *victim) delete(a accident, ids ...int) (replays []replay) {
	// Of mirrors, only a Machine's may cost its instance, and in Cluster API only alone or as a set's victim.
	exposed := lo.Filter(ids, func(id int, _ int) bool {
		return id > 0 && a.part == 1 && !v.inCharge(id, 1) && (membership.SetOf(v.part(id, 1)) == "" || !v.inCharge(0, 1))
	})
	var meant []int
	for _, id := range ids {
		counts := a.part < 2 && (v.inCharge(id, a.part) || id > 0 && (len(exposed) < 2 || !slices.Contains(exposed, id)))
		if obj := v.part(id, a.part); f.Exists(obj) && v.tolerate(v.Client.Delete(v.Ctx, obj, client.PropagationPolicy(a.propagation))) && counts {
			meant = append(meant, id)
		}
	}
	v.settle()
	for _, id := range meant {
		if v.authority(id) < 0 {
			replays = append(replays, func(twin *victim) {
				twin.tolerate(twin.Client.Delete(twin.Ctx, twin.part(twin.counterpart(id), 0), client.PropagationPolicy(a.propagation)))
			})
		}
	}
	return replays
}

// deleteFoundation relies on the suite's one Machine under Cluster API. Package incomplete has the cluster without one.
func (v *victim) deleteFoundation(a accident) {
	cluster := metav1.ObjectMeta{Namespace: sandbox.CAPINamespace, Name: v.Anchor().Spec.ClusterName}
	foundations := []client.Object{
		&clusterv1.Cluster{ObjectMeta: cluster}, &awsv1.AWSCluster{ObjectMeta: cluster}, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: cluster.Namespace}},
	}
	for _, resource := range schemas.OfBoth {
		foundations = append(foundations, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: resource.GroupResource().String()}})
	}
	err := v.Client.Delete(v.Ctx, foundations[int(a.shuffle)%len(foundations)], client.PropagationPolicy(a.propagation), client.DryRunAll)
	v.Expect(v.tolerate(err)).To(BeFalse(), "it would take every fleet along")
}

func (v *victim) rewrite(a accident) []replay {
	id := a.object % len(v.names)
	write := func(v *victim, part int) bool {
		saved := v.saved(a.moments[0], id, part)
		if saved == nil {
			return false
		} else if a.asManifest && id < 2 { // Nobody keeps a member in Git.
			return v.tolerate(v.Write(f.Manifest(saved), a.way))
		}
		return v.tolerate(v.Write(f.Exported(saved, a.keeping.Owners), a.way))
	}
	counts := a.part < 2 && (v.inCharge(id, a.part) || v.authority(id) < 0)
	if write(v, a.part) && counts {
		return []replay{func(twin *victim) { write(twin, 0) }}
	}
	return nil
}

func (v *victim) restore(a accident) (replays []replay) {
	if a.kind == restoreAfterLoss {
		v.Lose(sb)
		replays = append(replays, func(twin *victim) { twin.Lose(sb) })
	}
	bringBack := func(v *victim, saved client.Object) bool {
		err := v.BringBack(saved, a.keeping)
		if apierrors.IsAlreadyExists(err) && a.way != f.Created {
			err = v.Write(f.Exported(saved, a.keeping.Owners), a.way)
		}
		return v.tolerate(err)
	}
	random := rand.New(rand.NewPCG(a.shuffle, 2))
	type item struct{ id, part int }
	var written []item
	for _, n := range random.Perm(3 * len(v.names)) {
		id, part := n/3, n%3
		saved := v.saved(a.moments[min(part, 1)], id, part)
		counts := v.inCharge(id, part) || v.authority(id) < 0 || a.kind == restoreAfterLoss
		if saved != nil && (a.leaveOut == 0 || random.IntN(a.leaveOut) > 0) && bringBack(v, saved) && counts && part < 2 {
			written = append(written, item{id, part})
		}
	}
	v.settle()
	for _, w := range written {
		// Of two versions, the twin gets the one that took charge. A mirror that sync built for it is as good.
		if won := v.authority(w.id); won == w.part || !slices.Contains(written, item{w.id, won}) && won >= 0 {
			replays = append(replays, func(twin *victim) { bringBack(twin, twin.saved(a.moments[w.part], w.id, 0)) })
		}
	}
	return replays
}

var _ = It("Accidents cost the fleet that moves no instance that they spare its twin", Label("accidents"), func(ctx SpecContext) {
	f.New(env).StartMachine(f.CAPI)
	outages := startOutages(*firstSeed)
	defer outages.stop()
	failed, _ := forSeeds(func(seed uint64) (fmt.Stringer, string, map[string]int) {
		m, counts := generateMishap(seed), map[string]int{}
		var replays [][]replay
		var moves, stays f.Tally
		failure := f.Try(ctx, env, func(t *f.T) {
			moves = newVictim(t, m, true, outages, counts).cost(func(v *victim) {
				for _, a := range m.accidents {
					replays = append(replays, v.suffer(a))
					v.settle()
				}
			})
		})
		if failure == "" && moves != (f.Tally{}) {
			counts["twins"]++
			failure = f.Try(ctx, env, func(t *f.T) {
				stays = newVictim(t, m, false, outages, map[string]int{}).cost(func(twin *victim) {
					for _, accident := range replays {
						for _, write := range accident {
							write(twin)
						}
						twin.settle()
					}
				})
			})
		}
		if failure == "" && (moves.Launched > stays.Launched || moves.Terminated > stays.Terminated) {
			failure = fmt.Sprintf("The accidents cost the fleet that moves %+v, and its twin only %+v", moves, stays)
		}
		return m, failure, counts
	})
	Expect(failed).To(BeEmpty(), "run one again with make accidents FIRST_SEED=n SEEDS=1")
})
