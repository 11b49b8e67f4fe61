package mapi_test

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/machine-handover/machine-handover/internal/api/keys"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

func TestAnUnownedMirrorCountsOnlyForTheSetThatItNames(t *testing.T) {
	set := &mapiv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "web"}}
	for _, c := range []struct {
		name, label string
		side        mapiv1.MachineAuthority
		counts      bool
	}{
		{"pet", "", mapi.MachineAPI, true},
		{"pet", "", mapi.ClusterAPI, false},
		{"pet", "web", mapi.ClusterAPI, true},
		{"web-x7k2q", "other", mapi.ClusterAPI, true},
		{"web-alone", "", mapi.ClusterAPI, false},
	} {
		machine := &mapiv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: c.name, Labels: map[string]string{mapi.SetLabel: c.label}}}
		mapi.Request(machine, c.side)
		NewWithT(t).Expect(mapi.MayBelongTo(machine, set)).To(Equal(c.counts), "%+v", c)
	}
}

func TestARestoredMirrorStaysOneWhateverItAsksFor(t *testing.T) {
	for name, want := range map[string]mapiv1.MachineAuthority{"web": mapi.ClusterAPI, "copy": mapi.MachineAPI} {
		set := &mapiv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{
			keys.MarkerAnnotation: `{"version":1,"name":"web","uid":"old","authority":"old"}`,
		}}}
		mapi.InitAuthority(set)
		NewWithT(t).Expect(set.Status.AuthoritativeAPI).To(Equal(want))
	}
}
