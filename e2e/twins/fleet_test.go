package twins

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

// fleet is one of the two copies.
type fleet struct {
	*f.T
	sets []*set
	// machines are all that there ever were, oldest first. The twins have the same ones at the same places.
	machines []*machine
	// afterwards finishes an action once the step's handovers have been tried.
	afterwards func()
	// handovers counts the answers to requests.
	handovers map[string]int
}

// set and machine hold what the admin has asked for.
type set struct {
	f.Set
	replicas int
	spot     bool
	// mayBeRefused has something that can keep its Machines from a handover.
	mayBeRefused bool
	// nodeKeys are the Node labels and taints of the template.
	nodeKeys []string
}

type machine struct {
	f.Machine
	// set is nil for one that is no member.
	set *set
	// dead has had its instance terminated from outside.
	gone, dead    bool
	nodeKeys      []string
	adoptedBySpot bool
	mayBeRefused  bool
}

func (c *fleet) run(s script, handOver bool) outcome {
	c.start(s.replicas, f.Autoscaled)
	for _, st := range s.steps {
		c.play(st, handOver)
	}
	return c.outcome()
}

func (c *fleet) start(counts []int, change func(*mapiv1.MachineSet)) {
	c.Create(c.Worker("-alone", f.MAPI))
	c.machines = []*machine{{Machine: c.Machine(c.Name + "-alone")}}
	for i, replicas := range counts {
		obj := c.WorkerSet(fmt.Sprint("-s", i), f.MAPI, int32(replicas))
		change(obj)
		spot := i == 1
		if spot {
			obj.Spec.Template.Labels[sandbox.RoleLabel] = "infra"
			c.Configure(&obj.Spec.Template.Spec, func(config *mapiv1.AWSMachineProviderConfig) {
				config.SpotMarketOptions, config.Tags = &mapiv1.SpotMarketOptions{}, append(config.Tags, mapiv1.TagSpecification{Name: "team", Value: "twins"})
			})
		}
		c.Create(obj)
		c.sets = append(c.sets, &set{Set: c.Set(obj.Name), replicas: replicas, spot: spot})
	}
	c.converge("the start")
}

func (c *fleet) play(st step, handOver bool) {
	c.afterwards = func() {}
	actionNamed(st.action)(c, st)
	c.converge(fmt.Sprint("step ", st.number))
	if handOver && len(st.moves) > 0 {
		c.makeMoves(st)
	}
	c.afterwards()
	c.converge(fmt.Sprint("the end of step ", st.number))
}

// makeMoves also checks promise 1 on the spot.
func (c *fleet) makeMoves(st step) {
	before := c.EC2()
	for _, m := range st.moves {
		if m.isSet {
			c.flip(c.sets[m.pick].Set, st.variant%3 == 0)
		} else if chosen := c.pick(m.pick, func(*machine) bool { return true }); chosen != nil {
			c.flip(chosen.Machine, false)
		}
	}
	c.Consistently(c.EC2).Should(Equal(before), "a handover of step %d launched or terminated an instance", st.number)
}

// flip requests the other side, and withdraws if that is refused.
func (c *fleet) flip(p f.Pair, bornUnderCAPI bool) {
	source := f.Authority(p)
	target := mapi.Other(source)
	if _, isSet := p.(f.Set); isSet && target == f.MAPI {
		born := map[bool]f.Side{true: f.CAPI, false: f.MAPI}[bornUnderCAPI]
		c.Patch(p.On(f.MAPI), `{"spec":{"authoritativeAPI":%q,"template":{"spec":{"authoritativeAPI":%q}}}}`, target, born)
	} else {
		c.Request(target, p)
	}
	var answer *mapiv1.Condition
	c.Until(func(g Gomega) {
		answer = mapi.CurrentHandover(p.On(f.MAPI))
		if f.Authority(p) == target {
			answer = mapi.Condition(p.On(f.MAPI), mapi.HandoverCondition) // The carry may have raised the generation.
		}
		g.Expect(answer).To(And(Not(BeNil()), HaveField("Reason", BeElementOf(mapi.ReasonCompleted, mapi.ReasonRefused))))
	})
	c.handovers[answer.Reason]++
	if answer.Reason == mapi.ReasonRefused {
		fmt.Println("Refused:", answer.Message)
		c.Request(source, p)
		target = source
	}
	c.Until(func(g Gomega) { atRest(g, p, target) })
}

// atRest is f.Settled but for the generation, which a restore with status leaves too high.
func atRest(g Gomega, p f.Pair, side f.Side) {
	state := mapi.StateOf(p.On(f.MAPI))
	g.Expect(state).To(And(HaveField("Requested", side), HaveField("Authority", side)), p.On(f.MAPI).GetName())
	g.Expect(f.Condition(p, mapi.SynchronizedCondition)).To(HavePrefix("True"), p.On(f.MAPI).GetName())
	g.Expect(state.SynchronizedGeneration).To(BeNumerically(">=", p.On(side).GetGeneration()))
	g.Expect(p.On(side).GetAnnotations()).NotTo(HaveKey(keys.MarkerAnnotation))
	g.Expect(p.On(mapi.Other(side)).GetAnnotations()).To(HaveKey(keys.MarkerAnnotation))
	for _, part := range p.CAPIParts() {
		_, paused := part.GetAnnotations()[clusterv1.PausedAnnotation]
		g.Expect(paused).To(Equal(side == f.MAPI), "the pause of %s", part.GetName())
	}
}

// converge waits until the cluster has done what the admin asked, and then takes note of the new Machines.
func (c *fleet) converge(after string) {
	var born []*machine
	c.Eventually(func(g Gomega) {
		born = nil
		c.releaseHooks()
		for _, s := range c.sets {
			for _, m := range s.Members() {
				if !slices.ContainsFunc(c.machines, func(known *machine) bool { return known.Name == m.Name }) {
					born = append(born, &machine{Machine: m, set: s, nodeKeys: slices.Clone(s.nodeKeys)})
				}
			}
		}
		members := map[*set]int{}
		for _, m := range slices.Concat(c.machines, born) {
			if c.expect(g, m); !m.gone {
				members[m.set]++
			}
		}
		for _, s := range c.sets {
			atRest(g, s.Set, mapi.StateOf(s.MAPI()).Requested)
			g.Expect(s.Replicas()).To(HaveEach(BeEquivalentTo(s.replicas)))
			g.Expect(members[s]).To(Equal(s.replicas), "the members of %s", s.Name)
		}
	}).WithPolling(f.Moment/10).Should(Succeed(), "after %s", after)
	c.machines = append(c.machines, born...)
}

func (c *fleet) expect(g Gomega, m *machine) {
	ofMAPI, ofCAPI := m.MAPI(), m.CAPI()
	if m.gone {
		g.Expect(f.Exists(ofMAPI) || f.Exists(ofCAPI)).To(BeFalse(), "%s is still there", m.Name)
		return
	}
	g.Expect(f.Exists(ofMAPI) && ofMAPI.DeletionTimestamp == nil && ofCAPI.DeletionTimestamp == nil).To(BeTrue(), "%s is missing or deleting", m.Name)
	if m.dead {
		return
	}
	atRest(g, m.Machine, mapi.StateOf(ofMAPI).Requested)
	g.Expect(ofMAPI.Status.Phase).To(HaveValue(Equal(mapiv1.PhaseRunning)), m.Name)
	g.Expect(ofCAPI.Labels[sandbox.SetLabel]).To(Equal(ofMAPI.Labels[sandbox.SetLabel]))
	marked, hooked := ofCAPI.Annotations[clusterv1.DeleteMachineAnnotation] != "", ofCAPI.Annotations[hookAnnotation] != ""
	g.Expect(marked).To(Equal(ofMAPI.Annotations[deleteMark] != ""), "the mark of %s", m.Name)
	g.Expect(hooked).To(Equal(len(ofMAPI.Spec.LifecycleHooks.PreTerminate) > 0), "the hook of %s", m.Name)
	g.Expect(m.Node().Annotations).To(HaveKey("machine.openshift.io/machine"), "the Node of %s", m.Name)
	g.Expect(ownKeys(m)).To(ConsistOf(m.nodeKeys), "the Node of %s", m.Name)
}

// ownKeys returns the admin's labels and taints on the Machine's Node.
func ownKeys(m *machine) (keys []string) {
	node := m.Node()
	for key := range node.Labels {
		keys = append(keys, key)
	}
	for _, taint := range node.Spec.Taints {
		keys = append(keys, taint.Key)
	}
	slices.Sort(keys)
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, domain) })
}

// pick returns one of the living Machines that suit, or nil.
func (c *fleet) pick(n int, suits func(*machine) bool) *machine {
	candidates := slices.DeleteFunc(slices.Clone(c.machines), func(m *machine) bool { return m.gone || m.dead || !suits(m) })
	if len(candidates) == 0 {
		return nil
	}
	return candidates[n%len(candidates)]
}

func (c *fleet) instanceOf(m *machine) ec2proxy.Instance {
	instances := slices.DeleteFunc(sb.EC2.Instances(m.Name), func(i ec2proxy.Instance) bool { return i.Name != m.Name })
	c.Expect(instances).To(HaveLen(1), "the instances of %s", m.Name)
	return instances[0]
}
