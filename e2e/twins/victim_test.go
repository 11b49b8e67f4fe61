package twins

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/api/role"
	"github.com/machine-handover/machine-handover/internal/core/pair"
)

// victim is a fleet that has had its past. Its objects go by number: the set, the Machine without one, and the members.
type victim struct {
	*fleet
	names   []string
	backups []f.Backup
	// moving names the pair whose request has only just been made.
	moving  string
	outages *outages
}

func newVictim(t *f.T, m mishap, handOver bool, outages *outages, counts map[string]int) *victim {
	v := &victim{fleet: &fleet{T: t, handovers: counts}, outages: outages}
	v.start([]int{m.replicas}, func(set *mapiv1.MachineSet) {
		set.Name += lo.Ternary(m.longName, strings.Repeat("-and-more", 7), "")
		set.Spec.DeletePolicy = lo.Ternary(m.oldestGoes, string(mapiv1.OldestMachineSetDeletePolicy), "")
		if m.autoscaled {
			f.Autoscaled(set)
		}
	})
	v.backups = append(v.backups, v.BackUp())
	for _, st := range m.past {
		v.play(st, handOver)
		v.backups = append(v.backups, v.BackUp())
	}
	v.names = append([]string{v.sets[0].Name}, lo.Map(v.machines, func(m *machine, _ int) string { return m.Name })...)
	if m.retired && handOver {
		oc := f.Shell{Kubeconfig: sb.Kubeconfig, Quiet: true}.Within(t)
		oc.Handover(0, "migrate", v.names[0], v.names[1], "--to", "ClusterAPI", "--yes")
		t.Eventually(func() int {
			return oc.Try("handover", "retire", v.names[0], v.names[1], "--yes", "--accept-loss", "autoscaler,repair").Code
		}).Should(BeZero()) // It refuses during sync's outages.
		v.settle()
	}
	return v
}

// cost returns what EC2 sees of the accidents, after which one API must be in charge of everything.
func (v *victim) cost(accidents func(*victim)) f.Tally {
	defer v.Abandon(sb)
	before := v.EC2()
	accidents(v)
	v.Until(func(g Gomega) {
		for id, name := range v.names {
			ofMAPI, ofCAPI := v.part(id, 0), v.part(id, 1)
			acts := f.Exists(ofMAPI) && mapi.ConditionIs(ofMAPI, mapi.PausedCondition, corev1.ConditionFalse)
			_, paused := ofCAPI.GetAnnotations()[clusterv1.PausedAnnotation]
			acting := lo.Count([]bool{acts, f.Exists(ofCAPI) && !paused}, true)
			g.Expect(acting).To(Equal(lo.Ternary(v.authority(id) < 0 || v.lacksItsAWSMachine(id), 0, 1)), "APIs that act on %s", name)
		}
	})
	after := v.EC2()
	return f.Tally{Launched: after.Launched - before.Launched, Terminated: after.Terminated - before.Terminated}
}

// lacksItsAWSMachine recognises half a restore, which waits for the rest.
func (v *victim) lacksItsAWSMachine(id int) bool {
	return id > 0 && v.authority(id) == 1 && role.Held(v.part(id, 1)) && !f.Exists(v.part(id, 2))
}

func (v *victim) pair(id int) f.Pair {
	if id == 0 {
		return v.Set(v.names[0])
	}
	return v.Machine(v.names[id])
}

func (v *victim) part(id, part int) client.Object {
	switch {
	case part < 2:
		return v.pair(id).On(f.BothSides[part])
	case id == 0:
		return v.Set(v.names[0]).Template()
	}
	return v.Machine(v.names[id]).AWS()
}

// authority returns the part that is the thing itself, or -1 if there are only copies.
func (v *victim) authority(id int) int {
	ofMAPI, ofCAPI := v.part(id, 0), v.part(id, 1)
	switch {
	case f.Exists(ofMAPI) && mapi.LeaderOf(ofMAPI) == f.MAPI:
		return 0
	case f.Exists(ofCAPI) && (f.Exists(ofMAPI) || !role.Of(ofCAPI).Mirrored()):
		return 1
	}
	return -1
}

// inCharge counts both sides of a request, since an edit to its target is kept.
func (v *victim) inCharge(id, part int) bool {
	ofMAPI := v.part(id, 0)
	return v.authority(id) == part || v.moving == v.names[id] || f.Exists(ofMAPI) && mapi.StateOf(ofMAPI).HasRequest()
}

func (v *victim) livingMachines() []int {
	return lo.Filter(lo.Range(len(v.names)), func(id, _ int) bool { return id > 0 && v.authority(id) >= 0 })
}

// living returns the set for 0, and else one of the Machines that exist.
func (v *victim) living(n int) int {
	if machines := v.livingMachines(); n > 0 && len(machines) > 0 {
		return machines[n%len(machines)]
	}
	return 0
}

// counterpart stands in for a member that the twin's set has lost, while the other set lost another.
func (v *victim) counterpart(id int) int {
	if id < 2 || id < len(v.names) && pair.Present(v.part(id, 0)) && f.Exists(v.part(id, 0)) {
		return id
	}
	other, found := lo.Find(v.livingMachines(), func(other int) bool { return other > 1 && pair.Present(v.part(other, 0)) })
	return lo.Ternary(found, other, min(id, len(v.names)-1))
}

func (v *victim) saved(moment, id, part int) client.Object {
	backup := v.backups[moment]
	objects := backup[[][]f.Part{{f.MAPISets, f.CAPISets, f.AWSObjects}, {f.MAPIMachines, f.CAPIMachines, f.AWSObjects}}[min(id, 1)][part]]
	found, _ := lo.Find(objects, func(obj client.Object) bool {
		_, isTemplate := obj.(*awsv1.AWSMachineTemplate)
		return id < len(v.names) && obj.GetName() == v.names[id] || id == 0 && isTemplate
	})
	return found
}

// tolerate reports whether a write went through. It may be turned down, but not fail.
func (v *victim) tolerate(err error) bool {
	if err == nil {
		v.handovers["accepted"]++
		return true
	}
	v.Expect(err).To(Or(Satisfy(apierrors.IsForbidden), Satisfy(apierrors.IsInvalid), Satisfy(apierrors.IsBadRequest),
		Satisfy(apierrors.IsNotFound), Satisfy(apierrors.IsAlreadyExists), Satisfy(apierrors.IsConflict)))
	v.handovers["turned down"]++
	return false
}

// settle waits until nothing is due any more, and nothing has changed for a moment in which all controllers ran.
func (v *victim) settle() {
	v.Eventually(func(g Gomega) {
		began := v.outages.changes.Load()
		g.Expect(began%2).To(BeZero(), "a controller is down")
		v.AwaitQuiet()
		for _, obj := range v.Own(&mapiv1.MachineList{}, &clusterv1.MachineList{}) {
			if !slices.Contains(v.names, obj.GetName()) {
				v.names = append(v.names, obj.GetName())
			}
		}
		for id, name := range v.names {
			g.Expect(pair.Deleting(v.part(id, 0)) || pair.Deleting(v.part(id, 1))).To(BeFalse(), "%s is being deleted", name)
			if part := v.authority(id); part >= 0 && !v.lacksItsAWSMachine(id) {
				g.Expect(role.Held(v.part(id, part))).To(BeFalse(), "%s is held", name)
				if id > 0 && part == 0 && !role.Surplus(v.part(id, 0)) {
					g.Expect(v.Machine(name).MAPI().Status.Phase).NotTo(HaveValue(Equal(mapiv1.PhaseProvisioning)), name)
				}
			}
		}
		g.Expect(v.outages.changes.Load()).To(Equal(began), "a controller was down")
	}).WithTimeout(2*v.Env.Patience() + 2*f.RestoreWait).Should(Succeed())
}

// outages freezes one controller after another, under all fleets at once.
type outages struct {
	// changes is odd while one is frozen.
	changes atomic.Int64
	stop    func()
}

func startOutages(seed uint64) *outages {
	ctx, cancel := context.WithCancel(context.Background())
	var saboteur sync.WaitGroup
	o := &outages{stop: func() { cancel(); saboteur.Wait() }}
	random := rand.New(rand.NewPCG(seed, 3))
	pause := func(least, most int) {
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(least+random.IntN(most-least+1)) * time.Second):
		}
	}
	saboteur.Go(func() {
		for pause(8, 20); ctx.Err() == nil; pause(8, 20) {
			process := oneOf(random, sb.Sync, sb.Sync, sb.Migrate, sb.MAPIMachine, sb.CAPI, sb.CAPA)
			o.changes.Add(1)
			process.Freeze()
			pause(1, 4)
			process.Thaw()
			o.changes.Add(1)
		}
	})
	return o
}
