package receipt

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet/fleettest"
	"github.com/machine-handover/machine-handover/pkg/keys"
)

func node(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"rack": "7"}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

func TestVerifyTellsScalingFromHarm(t *testing.T) {
	onNode := func(change func(*corev1.Node)) func(*fleettest.Cluster) {
		return func(c *fleettest.Cluster) {
			changed := node("a-0")
			change(changed)
			_ = c.Delete(t.Context(), changed)
			c.Add(changed)
		}
	}
	remove := func(c *fleettest.Cluster) { _ = c.Delete(t.Context(), c.Object("a-0")) }
	removal := []history.Removal{{Machine: "a-0", At: metav1.NewTime(time.Now().Add(time.Minute))}}
	replaced := func(record history.Record) func(*fleettest.Cluster) {
		return func(c *fleettest.Cluster) {
			stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: keys.DefaultMAPINamespace, Name: history.ConfigMap}}
			record.Version = 1
			record.Write(stored)
			remove(c)
			c.Add(fleettest.Machine("a-2", "a"), stored)
		}
	}
	for name, test := range map[string]struct {
		event func(*fleettest.Cluster)
		harm  []Code
	}{
		"scaled up": {func(c *fleettest.Cluster) { c.Add(fleettest.Machine("a-2", "a")) }, nil},
		"scaled down": {func(c *fleettest.Cluster) {
			remove(c)
			c.Edit("a", func(set client.Object) { set.(*mapiv1.MachineSet).Spec.Replicas = new(int32(1)) })
		}, nil},
		"left its set": {func(c *fleettest.Cluster) {
			c.Edit("a-0", func(m client.Object) { m.SetLabels(nil); m.SetOwnerReferences(nil) })
		}, nil},
		"gained a label and was cordoned": {onNode(func(n *corev1.Node) {
			n.Labels["new"], n.Spec.Taints = "", append(n.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable})
		}), nil},

		"replaced":           {replaced(history.Record{Losses: removal}), []Code{MachineLost}},
		"scaled down and up": {replaced(history.Record{ScaledAway: removal}), nil},
		"replaced unseen":    {replaced(history.Record{}), []Code{CannotTell}},
		"terminated": {func(c *fleettest.Cluster) {
			c.Edit("a-0", func(m client.Object) { m.(*mapiv1.Machine).Status.Phase = new(mapiv1.PhaseFailed) })
		}, []Code{InstanceLost}},
		"another instance": {func(c *fleettest.Cluster) {
			c.Edit("a-0", func(m client.Object) { m.(*mapiv1.Machine).Spec.ProviderID = new("aws:///z/i-0") })
		}, []Code{InstanceChanged}},
		"no Node":     {func(c *fleettest.Cluster) { _ = c.Delete(t.Context(), node("a-0")) }, []Code{NodeLost}},
		"unready":     {onNode(func(n *corev1.Node) { n.Status.Conditions = nil }), []Code{NodeUnready}},
		"other value": {onNode(func(n *corev1.Node) { n.Labels["rack"] = "" }), []Code{LabelChanged}},
		"other label": {onNode(func(n *corev1.Node) { n.Labels = map[string]string{"node-role.kubernetes.io/infra": ""} }), []Code{RoleGained, LabelLost}},
		"other taint": {onNode(func(n *corev1.Node) { n.Spec.Taints[0].Effect = corev1.TaintEffectNoExecute }), []Code{TaintLost, TaintGained}},
	} {
		t.Run(name, func(t *testing.T) {
			g, c := NewWithT(t), fleettest.New(t, "a")
			c.Add(node("a-0"), node("a-1"))
			saved := New(c.Read())
			g.Expect(saved.Add(t.Context(), c.Read(), pair.MachineSet, "a")).To(Succeed())
			test.event(c)
			v, err := saved.Verify(t.Context(), c.Read())
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(v.Harm()).To(HaveExactElements(lo.Map(test.harm, func(code Code, _ int) any { return And(HaveField("Machine", "a-0"), HaveField("Code", code)) })...))
		})
	}
}

func TestOnlyAReceiptOfThisClusterIsAddedTo(t *testing.T) {
	f, path := fleettest.New(t).Read(), filepath.Join(t.TempDir(), "receipt")
	for text, problem := range map[string]string{
		"": "",
		"\uFEFF{\"kind\": \"HandoverReceipt\",\r\n\"version\": 1, \"cluster\": \"test\"}": "",
		`{"kind": "HandoverReceipt", "version": 1, "cluster": "other"}`:                   "check your context",
		`{"kind": "HandoverReceipt", "version": 2}`:                                       "upgrade the plugin",
		`{"kind": "List"}`: "not a receipt",
		"my notes":         "not a receipt",
	} {
		g := NewWithT(t)
		g.Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
		if _, err := Open(path, f); problem == "" {
			g.Expect(err).NotTo(HaveOccurred())
		} else {
			g.Expect(err).To(MatchError(ContainSubstring(problem)))
		}
	}
}
