package faults

import (
	"errors"
	"flag"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/e2e/faults/proxy"
	f "github.com/machine-handover/machine-handover/e2e/framework"
)

var scaleDowns = flag.Int("scale-downs", lanes, "How many scale-downs race a handover.")

const (
	// latestPoint is about as many writes as a handover makes, and more than a scale-down's.
	latestPoint = 10
	// scaleUpEvery is how often the scale-up before a scale-down is raced too.
	scaleUpEvery = 5
)

var _ = It("The autoscaler's calls that race handovers remove the drained Machine, and no count is lost", func(ctx SpecContext) {
	autoscalers, err := f.Autoscalers(sb)
	Expect(err).NotTo(HaveOccurred())
	env := f.InSandbox(sb)
	var begun, overlaps atomic.Int64
	Expect(inLanes(lanes, lo.Range(lanes), func(int) error {
		failure := f.Try(ctx, env, func(t *f.T) {
			// Left to itself the set would remove its newest Machine, and the autoscaler drains the oldest.
			set, members := t.StartSet(f.MAPI, 1, f.Autoscaled, func(s *mapiv1.MachineSet) { s.Spec.DeletePolicy = "Newest" })
			oldest := members[0]
			for round := 1; ; round++ {
				seed := begun.Add(1)
				if seed > int64(*scaleDowns) {
					return
				}
				r := &race{T: t, set: set, random: rand.New(rand.NewPCG(uint64(seed), 0))}
				autoscaler := autoscalers[int(seed)%len(autoscalers)]

				if scaleUp := func() error { return autoscaler.ScaleUp(ctx, set.Name) }; seed%scaleUpEvery == 0 {
					r.run(nil, scaleUp)
				} else {
					t.Eventually(scaleUp).Should(Succeed())
				}
				members = set.AwaitMembers(2)
				newest := members[lo.Ternary(members[0].Name == oldest.Name, 1, 0)]
				if r.run(members, func() error { return autoscaler.ScaleDown(ctx, set.Name, oldest.Name) }) {
					overlaps.Add(1)
				}
				t.Eventually(t.EC2).Should(HaveField("Terminated", BeNumerically(">=", round)), "seed %d, %s", seed, autoscaler)
				t.Expect(sb.EC2.Running(t.Name)).To(ConsistOf(HaveField("Name", newest.Name)), "seed %d, %s", seed, autoscaler)
				oldest = set.AwaitMembers(1)[0]
				t.Expect(t.EC2()).To(Equal(f.Tally{Launched: round + 1, Terminated: round}), "seed %d, %s", seed, autoscaler)
				t.Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("Edit")), "seed %d, %s", seed, autoscaler)
			}
		})
		return lo.Ternary(failure == "", nil, errors.New(failure))
	})).To(Succeed())
	report("%d scale-downs raced a handover. In %d, one began at a write that the other had caused.", *scaleDowns, overlaps.Load())
	Expect(overlaps.Load()).To(BeNumerically(">", *scaleDowns/4))
})

// race starts a handover and a call of the autoscaler's, one of them just before a write that the other has caused.
type race struct {
	*f.T
	set    f.Set
	random *rand.Rand
}

// run hands over the set, some of the members, or both. It reports whether the chosen write came.
func (r *race) run(members []f.Machine, call func() error) (overlapped bool) {
	var moving []f.Pair
	for _, m := range members {
		if r.random.IntN(3) == 0 {
			moving = append(moving, m)
		}
	}
	if len(moving) == 0 || r.random.IntN(4) > 0 {
		moving = append(moving, r.set)
	}
	targets := lo.Map(moving, func(p f.Pair, _ int) f.Side { return lo.Ternary(f.Authority(p) == f.MAPI, f.CAPI, f.MAPI) })
	request := func() error {
		var err error
		for i, p := range moving {
			err = errors.Join(err, client.IgnoreNotFound(r.Client.Patch(r.Ctx, p.On(f.MAPI), f.MergePatch(`{"spec":{"authoritativeAPI":%q}}`, targets[i]))))
		}
		return err
	}
	first, second, point := request, call, r.random.Int64N(latestPoint)
	if r.random.IntN(2) == 0 {
		first, second, point = call, request, point/2
	}

	var writes atomic.Int64
	met := make(chan error, 1)
	var once sync.Once
	defer wire.Inject(func(request proxy.Request, forward func() proxy.Reply) proxy.Reply {
		if request.IsWrite() && strings.Contains(request.Name, r.Name) && writes.Add(1) == point+1 {
			once.Do(func() { overlapped = true; met <- second() })
		}
		return forward()
	})()
	r.Eventually(first).Should(Succeed())
	timer := time.AfterFunc(f.Moment, func() { once.Do(func() { met <- second() }) }) // There may be fewer writes.
	defer timer.Stop()
	if <-met != nil {
		r.Eventually(second).Should(Succeed())
	}
	r.Until(func(g Gomega) {
		for i, p := range moving {
			if obj := p.On(f.MAPI); f.Exists(obj) {
				f.Settled(g, p, targets[i])
			}
		}
	})
	return overlapped
}
