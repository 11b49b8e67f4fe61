package twins

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/release"
	"github.com/machine-handover/machine-handover/sandbox"
)

const (
	nothing        = "do nothing"
	domain         = "twins.example.com/"
	deleteMark     = "machine.openshift.io/delete-machine"
	hookAnnotation = clusterv1.PreTerminateDeleteHookAnnotationPrefix + "/backup"
)

type action struct {
	weight int
	name   string
	do     func(*fleet, step)
}

// Each of the admin's actions goes to the side that is in charge of the object. The neighbours' go where they always did.
var actions = []action{
	{2, "scale up", func(c *fleet, st step) { c.scale(c.sets[st.set], 1) }},
	{2, "mark a member and scale down", onMember(func(c *fleet, _ step, m *machine) {
		c.mark(m)
		c.scale(m.set, -1)
		m.gone = true
	})},
	{2, "have the autoscaler scale up", func(c *fleet, st step) {
		s := c.sets[st.set]
		c.Eventually(autoscalers[st.variant%len(autoscalers)].ScaleUp).WithArguments(c.Ctx, s.Name).Should(Succeed())
		s.replicas++
	}},
	{3, "have the autoscaler scale down", onMember(func(c *fleet, st step, m *machine) {
		c.Eventually(autoscalers[st.variant%len(autoscalers)].ScaleDown).WithArguments(c.Ctx, m.set.Name, m.Name).Should(Succeed())
		m.set.replicas--
		m.gone = true
	})},
	{2, "change the template's instance type", (*fleet).changeType},
	{2, "give a template and its members a Node label or taint", func(c *fleet, st step) {
		s, key := c.sets[st.set], c.nodeKey(st)
		for _, m := range c.machines {
			if m.set == s && !m.gone {
				c.giveNodeKeys(m, key)
			}
		}
		s.nodeKeys = append(s.nodeKeys, key)
		c.editTemplate(s, key)
	}},
	{2, "give one Machine a Node label or taint", onMachine(func(c *fleet, st step, m *machine) { c.giveNodeKeys(m, c.nodeKey(st)) })},
	{2, "relabel a member", onMember(func(c *fleet, _ step, m *machine) { c.relabel(m, nil, false) })},
	{2, "orphan a member", onMember(func(c *fleet, _ step, m *machine) { c.relabel(m, nil, true) })},
	{5, "have a set adopt a Machine", (*fleet).adopt},
	{2, "have its owner add a hook", onMachine(func(c *fleet, _ step, m *machine) {
		c.Expect(hookOwner.Patch(c.Ctx, m.MAPI(), f.MergePatch(`{"spec":{"lifecycleHooks":{"preTerminate":[{"name":"backup","owner":"twins"}]}}}`))).To(Succeed())
		c.Until(func(g Gomega) { g.Expect(m.CAPI().Annotations).To(HaveKey(hookAnnotation)) })
	})},
	{2, "delete a Machine", onMachine((*fleet).remove)},
	{3, "edit a Node's labels and taints by hand", onMachine((*fleet).editNode)},
	{3, "register a Node again", onMachine(func(_ *fleet, _ step, m *machine) { m.RegisterAgain() })},
	{3, "delete a member that waits for its replacement", onMember((*fleet).removeOnceReplaced)},
	{3, "skip a drain", onMachine((*fleet).removeUndrained)},
	{2, "set a field that only Cluster API has", (*fleet).setDrainTimeout},
	{0, "replace a member", onMember((*fleet).remove)},
	{1, "replace a set", (*fleet).replace},
	{1, "apply a set again", (*fleet).reapply},
	{2, "back up and restore", func(c *fleet, st step) {
		backup, orders := c.BackUp(), slices.Sorted(maps.Keys(f.RestoreOrders))
		c.Lose(sb)
		c.Restore(backup, f.RestoreOrders[orders[st.variant%len(orders)]], f.Keeping{Status: st.variant >= 10, Owners: st.machine%2 == 0})
	}},
	{1, "terminate an instance from outside", onMachine(func(c *fleet, st step, m *machine) {
		c.Expect(ec2.NewFromConfig(sb.AWS).TerminateInstances(c.Ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{c.instanceOf(m).ID}})).NotTo(BeNil())
		m.dead, c.afterwards = true, func() { c.remove(st, m) }
	})},
}

func actionNamed(name string) func(*fleet, step) {
	if name == nothing {
		return func(*fleet, step) {}
	}
	return actions[slices.IndexFunc(actions, func(a action) bool { return a.name == name })].do
}

func onMachine(do func(*fleet, step, *machine)) func(*fleet, step) {
	return func(c *fleet, st step) {
		if m := c.pick(st.machine, func(*machine) bool { return true }); m != nil {
			do(c, st, m)
		}
	}
}

func onMember(do func(*fleet, step, *machine)) func(*fleet, step) {
	return func(c *fleet, st step) {
		if m := c.pick(st.machine, func(m *machine) bool { return m.set == c.sets[st.set] }); m != nil {
			do(c, st, m)
		}
	}
}

func (c *fleet) patch(p f.Pair, underMAPI, underCAPI string) {
	side := f.Authority(p)
	c.Patch(p.On(side), "%s", map[f.Side]string{f.MAPI: underMAPI, f.CAPI: underCAPI}[side])
}

func (c *fleet) scale(s *set, by int) {
	s.replicas += by
	s.Scale(f.Authority(s.Set), s.replicas)
}

func (c *fleet) remove(_ step, m *machine) {
	c.Delete(m.On(f.Authority(m.Machine)))
	m.gone = true
}

// mark returns once the set can see the mark.
func (c *fleet) mark(m *machine) {
	const format = `{"metadata":{"annotations":{%q:"true"}}}`
	c.patch(m.Machine, fmt.Sprintf(format, deleteMark), fmt.Sprintf(format, clusterv1.DeleteMachineAnnotation))
	c.converge("a mark")
}

// releaseHooks is the hooks' owner.
func (c *fleet) releaseHooks() {
	for _, m := range c.machines {
		if obj := m.MAPI(); obj.DeletionTimestamp != nil && len(obj.Spec.LifecycleHooks.PreTerminate) > 0 {
			_ = hookOwner.Patch(c.Ctx, obj, f.MergePatch(`{"spec":{"lifecycleHooks":{"preTerminate":null}}}`)) // The next poll tries again.
		}
	}
}

func (c *fleet) changeType(st step) {
	s, instanceType := c.sets[st.set], []string{"m6i.large", "c6i.large", "r6i.large"}[st.variant%3]
	if f.Authority(s.Set) == f.MAPI {
		c.Patch(s.MAPI(), `{"spec":{"template":{"spec":{"providerSpec":{"value":{"instanceType":%q}}}}}}`, instanceType)
		return
	}
	own := &awsv1.AWSMachineTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.CAPINamespace, Name: fmt.Sprint(c.Name, "-template", st.number)}, Spec: s.Template().Spec,
	}
	own.Spec.Template.Spec.InstanceType = instanceType
	c.Create(own)
	c.Patch(s.CAPI(), `{"spec":{"template":{"spec":{"infrastructureRef":{"name":%q}}}}}`, own.Name)
}

func (c *fleet) nodeKey(st step) string {
	if st.variant%2 == 0 && !c.Env.Limits().Lacks(release.Taints) {
		return fmt.Sprint(domain, "taint", st.number)
	}
	return fmt.Sprint(domain, "label", st.number)
}

func addToMAPI(spec *mapiv1.MachineSpec, key string) {
	if strings.Contains(key, "taint") {
		spec.Taints = append(spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	} else {
		spec.Labels = with(spec.Labels, key)
	}
}

func addToCAPI(labels *map[string]string, spec *clusterv1.MachineSpec, key string) {
	if strings.Contains(key, "taint") {
		spec.Taints = append(spec.Taints, clusterv1.MachineTaint{Key: key, Effect: corev1.TaintEffectNoSchedule, Propagation: clusterv1.MachineTaintPropagationAlways})
	} else {
		*labels = with(*labels, key)
	}
}

func with(labels map[string]string, key string) map[string]string {
	all := map[string]string{key: "yes"}
	maps.Copy(all, labels)
	return all
}

func (c *fleet) giveNodeKeys(m *machine, keys ...string) {
	for _, key := range keys {
		if slices.Contains(m.nodeKeys, key) {
			continue
		}
		if m.nodeKeys = append(m.nodeKeys, key); f.Authority(m.Machine) == f.MAPI {
			f.Edit(c.T, m.MAPI(), func(obj *mapiv1.Machine) { addToMAPI(&obj.Spec, key) })
		} else {
			f.Edit(c.T, m.CAPI(), func(obj *clusterv1.Machine) { addToCAPI(&obj.Labels, &obj.Spec, key) })
		}
	}
}

func (c *fleet) editTemplate(s *set, key string) {
	if f.Authority(s.Set) == f.MAPI {
		f.Edit(c.T, s.MAPI(), func(obj *mapiv1.MachineSet) { addToMAPI(&obj.Spec.Template.Spec, key) })
	} else {
		f.Edit(c.T, s.CAPI(), func(obj *clusterv1.MachineSet) { addToCAPI(&obj.Spec.Template.Labels, &obj.Spec.Template.Spec, key) })
	}
}

// relabel gives a Machine a set's label, or one that no set selects.
func (c *fleet) relabel(m *machine, into *set, dropOwner bool) {
	value := "kept-for-debugging"
	m.mayBeRefused = m.mayBeRefused || m.set != nil && m.set.mayBeRefused
	if m.set = into; into != nil {
		value, m.adoptedBySpot = into.Name, m.adoptedBySpot || into.spot
	}
	f.Edit(c.T, m.On(f.Authority(m.Machine)), func(obj client.Object) {
		obj.GetLabels()[sandbox.SetLabel] = value
		if dropOwner {
			obj.SetOwnerReferences(slices.DeleteFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.Kind == "MachineSet" }))
		}
	})
}

// adopt puts a Machine into a set in place of a marked member. A set takes only a Machine of its own API. An Event says
// so, and after the step's handovers the admin brings the two together first.
func (c *fleet) adopt(st step) {
	s := c.sets[st.set]
	newcomer := c.pick(st.machine, func(m *machine) bool { return m.set == nil && !m.mayBeRefused })
	leaver := c.pick(st.variant, func(m *machine) bool { return m.set == s })
	if newcomer == nil || leaver == nil {
		return
	}
	c.giveNodeKeys(newcomer, s.nodeKeys...)
	c.mark(leaver)
	// Under Cluster API a former member still has the label that is its record.
	returns := f.Authority(newcomer.Machine) == f.CAPI && newcomer.CAPI().Labels[clusterv1.MachineSetNameLabel] == s.Name
	if c.relabel(newcomer, s, true); returns || f.Authority(newcomer.Machine) == f.Authority(s.Set) {
		leaver.gone = true
		return
	}
	newcomer.set = nil
	c.AwaitWarning("^NotAdopted: .*" + s.Name)
	c.afterwards = func() {
		c.relabel(newcomer, nil, true)
		c.converge("relabelling")
		if f.Authority(newcomer.Machine) != f.Authority(s.Set) {
			c.flip(newcomer.Machine, false)
		}
		c.relabel(newcomer, s, true)
		leaver.gone = true
	}
}

// replace sends a whole object that has only what a manifest would.
func (c *fleet) replace(st step) {
	s := c.sets[st.set]
	obj := s.On(f.Authority(s.Set))
	c.Expect(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := c.Client.Get(c.Ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		obj.SetAnnotations(lo.PickByKeys(obj.GetAnnotations(), []string{keys.MAPIMinSize, keys.MAPIMaxSize, keys.CAPIMinSize, keys.CAPIMaxSize}))
		obj.SetFinalizers(nil)
		return c.Client.Update(c.Ctx, obj)
	})).To(Succeed())
}

// reapply is a GitOps tool that claims the whole spec as it is.
func (c *fleet) reapply(st step) {
	s := c.sets[st.set]
	obj := s.On(f.Authority(s.Set))
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	c.Expect(err).NotTo(HaveOccurred())
	kind, err := c.Client.GroupVersionKindFor(obj)
	c.Expect(err).NotTo(HaveOccurred())
	manifest := &unstructured.Unstructured{Object: map[string]any{"spec": content["spec"]}}
	manifest.SetGroupVersionKind(kind)
	manifest.SetNamespace(obj.GetNamespace())
	manifest.SetName(obj.GetName())
	c.Expect(c.Client.Apply(c.Ctx, client.ApplyConfigurationFromUnstructured(manifest), client.FieldOwner("git"), client.ForceOwnership)).To(Succeed())
}
