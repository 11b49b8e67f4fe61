package mapi_test

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
)

func TestEqual(t *testing.T) {
	machine := func(providerStatus []byte, labels map[string]string) *mapiv1.Machine {
		m := &mapiv1.Machine{Status: mapiv1.MachineStatus{ProviderStatus: &runtime.RawExtension{Raw: providerStatus}}}
		m.Labels = labels
		return m
	}
	g := NewWithT(t)
	g.Expect(mapi.Equal(machine([]byte(`{"a":1}`), nil), machine([]byte(`{"a":1}`), nil))).To(BeTrue())
	g.Expect(mapi.Equal(machine([]byte(`{"a":1}`), nil), machine([]byte(`{"a":2}`), nil))).To(BeFalse())
	g.Expect(mapi.Equal(machine(nil, nil), machine([]byte{}, map[string]string{}))).To(BeTrue(), "empty is the same as absent")
}
