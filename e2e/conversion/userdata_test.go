package conversion

import (
	"encoding/base64"
	"strings"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/controllers/sync/userdata"
	"github.com/machine-handover/machine-handover/sandbox"
)

var _ = f.SideBySide(&env, "Conversion of a user-data Secret", func(cases *f.Cases) {
	const inMAPI, inCAPI = sandbox.MAPINamespace, sandbox.CAPINamespace
	secret := func(t *f.T, namespace, key, value string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: t.Name}, Data: map[string][]byte{key: []byte(value)}}
	}
	stored := func(t *f.T, namespace string) *corev1.Secret {
		return f.Get(t, namespace, t.Name, &corev1.Secret{})
	}
	holds := func(t *f.T, namespace, key, value string) func(Gomega) {
		return func(g Gomega) { g.Expect(string(stored(t, namespace).Data[key])).To(Equal(value)) }
	}
	isAbsent := func(t *f.T, namespace string) func(Gomega) {
		return func(g Gomega) { g.Expect(f.Exists(stored(t, namespace))).To(BeFalse()) }
	}
	startSet := func(t *f.T, side f.Side, replicas int32) f.Set {
		set, _ := t.StartSet(side, replicas, func(set *mapiv1.MachineSet) {
			t.Configure(&set.Spec.Template.Spec, func(c *mapiv1.AWSMachineProviderConfig) { c.UserDataSecret.Name = t.Name })
		})
		return set
	}
	const write = `{"stringData":{%q:%q}}`

	cases.It("lets CAPA launch with the user data unchanged, and is at rest afterwards", func(t *f.T) {
		const userData = `{"ignition":{"version":"3.4.0"}}`
		t.Create(secret(t, inMAPI, "userData", userData))
		startSet(t, f.CAPI, 1)
		t.Expect(sb.EC2.Instances(t.Name)[0].Launch.Params.Get("UserData")).To(Equal(base64.StdEncoding.EncodeToString([]byte(userData))))

		copied := stored(t, inCAPI)
		t.Expect(copied.Data).To(Equal(map[string][]byte{"value": []byte(userData), "format": []byte("ignition")}))
		t.Patch(stored(t, inMAPI), `{"metadata":{"labels":{"is":"unrelated"}}}`)
		t.Stays(func(g Gomega) { g.Expect(stored(t, inCAPI).ResourceVersion).To(Equal(copied.ResourceVersion)) })
	})

	cases.It("follows the original, from its late arrival until nothing names it", func(t *f.T) {
		set := startSet(t, f.MAPI, 0)
		t.Create(secret(t, inMAPI, "userData", "first"))
		t.Until(holds(t, inCAPI, "value", "first"))
		t.Patch(stored(t, inMAPI), write, "userData", "second")
		t.Until(holds(t, inCAPI, "value", "second"))

		t.Patch(stored(t, inCAPI), write, "value", "edited")
		t.Until(holds(t, inCAPI, "value", "second"))
		t.AwaitWarning(`^EditUndone: An edit to the copy`)
		deleted := stored(t, inCAPI)
		t.Delete(deleted)
		t.Until(func(g Gomega) { g.Expect(stored(t, inCAPI).UID).NotTo(BeElementOf(deleted.UID, types.UID(""))) })

		t.Delete(set.MAPI())
		t.Until(isAbsent(t, inCAPI))
		holds(t, inMAPI, "userData", "second")(t)
	})

	cases.It("goes from Cluster API to Machine API too, and outlives the original", func(t *f.T) {
		t.Create(secret(t, inCAPI, "value", "first"))
		startSet(t, f.CAPI, 0)
		t.Until(holds(t, inMAPI, "userData", "first"))
		t.Patch(stored(t, inCAPI), write, "value", "second")
		t.Until(holds(t, inMAPI, "userData", "second"))

		t.Delete(stored(t, inCAPI))
		t.Stays(holds(t, inMAPI, "userData", "second"))
	})

	cases.It("leaves alone a Secret that someone else made", func(t *f.T) {
		t.Create(secret(t, inMAPI, "userData", "one"), secret(t, inCAPI, "value", "another"))
		startSet(t, f.MAPI, 0)
		t.Stays(func(g Gomega) {
			holds(t, inMAPI, "userData", "one")(g)
			holds(t, inCAPI, "value", "another")(g)
		})
	})

	for _, takeover := range []struct{ how, metadata string }{
		{"loses its annotation", `{"annotations":{"` + userdata.CopyAnnotation + `":null}}`},
		{"gains a controller", `{"ownerReferences":[{"apiVersion":"v1","kind":"Namespace","name":"` + inCAPI + `","uid":"$uid","controller":true}]}`},
	} {
		cases.It("lets go of a copy that "+takeover.how, func(t *f.T) {
			t.Create(secret(t, inMAPI, "userData", "one"))
			startSet(t, f.MAPI, 0)
			t.Until(holds(t, inCAPI, "value", "one"))
			owner := f.Get(t, "", inCAPI, &corev1.Namespace{})
			t.Patch(stored(t, inCAPI), `{"metadata":%s,"stringData":{"value":"mine"}}`, strings.ReplaceAll(takeover.metadata, "$uid", string(owner.UID)))
			t.Stays(holds(t, inCAPI, "value", "mine"))
		})
	}

	cases.It("does not take a kubeconfig for user data", func(t *f.T) {
		kubeconfig := secret(t, inCAPI, "value", "not user data")
		kubeconfig.Type = clusterv1.ClusterSecretType
		t.Create(kubeconfig)
		startSet(t, f.MAPI, 0)
		t.Stays(isAbsent(t, inMAPI))
	})
}, f.NeedsSandbox)
