package history

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

// witness plays the changes of objects to a record.
type witness struct {
	Record
	last map[string]client.Object
}

func (w *witness) see(obj client.Object, change func(client.Object)) {
	before := w.last[obj.GetName()]
	change(obj)
	w.last = lo.Assign(w.last, map[string]client.Object{obj.GetName(): obj.DeepCopyObject().(client.Object)})
	if sighting, isNew := Sight(before, obj, time.Now()); isNew {
		w.Add(sighting)
	}
}

func born(obj client.Object) { mapi.InitAuthority(obj) }

func ask(user, tool string) func(client.Object) {
	return func(obj client.Object) {
		mapi.Request(obj, mapi.Other(mapi.StateOf(obj).Authority))
		obj.SetGeneration(obj.GetGeneration() + 1)
		obj.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: tool, Time: new(metav1.Now()), FieldsV1: metav1.NewFieldsV1(requestField)}})
		if user != "" {
			Sign(obj, Asker{User: user, Tool: tool, Asked: metav1.Now()})
		}
	}
}

func complete(obj client.Object) {
	mapi.SetAuthority(obj, mapi.StateOf(obj).Requested, mapi.StateOf(obj).Requested)
	mapi.SetHandover(obj, mapi.ReasonCompleted, "done")
}

func TestASetAndItsMembersMakeOneEntry(t *testing.T) {
	g, w := NewWithT(t), &witness{}
	set := &mapiv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	objects := []client.Object{set}
	for i := range 3 {
		objects = append(objects, &mapiv1.Machine{ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprint(i), OwnerReferences: []metav1.OwnerReference{{Kind: "MachineSet", Name: "a", Controller: new(true)}},
		}})
	}
	for _, obj := range objects {
		for _, change := range []func(client.Object){born, ask("me", "plugin"), complete} {
			w.see(obj, change)
		}
	}
	first := And(HaveField("User", "me"), HaveField("Outcome", Completed), HaveField("Members", 3))
	g.Expect(w.Entries).To(ConsistOf(first))

	w.last = nil // A restart sees every object anew.
	for _, obj := range objects {
		w.see(obj, born)
	}
	g.Expect(w.Entries).To(ConsistOf(first))

	w.see(set, ask("", "argocd"))
	g.Expect(w.Entries).To(HaveExactElements(first, And(HaveField("User", ""), HaveField("Tool", "argocd"), HaveField("Outcome", Pending))), "the signature is left over")
	gone, _ := Sight(set, nil, time.Now())
	w.Add(gone)
	g.Expect(w.Entries[1].Outcome).To(Equal(Deleted))
}

func TestTheRecordFitsAConfigMapAndKeepsTheLatest(t *testing.T) {
	for _, text := range []string{"", strings.Repeat("\x00", MaxText)} {
		g, r := NewWithT(t), &Record{Version: recordVersion}
		for i := range 2 * MaxEntries {
			r.Entries = append(r.Entries, Entry{Members: i, Detail: text, Asker: Asker{User: text, Reason: text}})
			r.Losses = append(r.Losses, Removal{Machine: strings.Repeat("m", 253), At: metav1.Now()})
		}
		r.Trim()
		stored := &corev1.ConfigMap{}
		r.Write(stored)
		g.Expect(len(stored.Data[dataKey])).To(BeNumerically("<", corev1.MaxSecretSize))
		read, err := Read(stored)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(len(read.Entries)).To(BeNumerically("<=", MaxEntries))
		g.Expect(read.Entries[len(read.Entries)-1].Members).To(Equal(2*MaxEntries - 1))
	}
}
