package status

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/pair"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet/fleettest"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/pkg/lease"
)

func held(name, holder string, ago time.Duration) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: keys.DefaultMAPINamespace, Name: name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: new(metav1.NewMicroTime(time.Now().Add(-ago))), LeaseDurationSeconds: new(int32(600))},
	}
}

func TestStatus(t *testing.T) {
	g := NewWithT(t)
	cluster := fleettest.New(t, "a", "b", "c")
	cluster.Edit("a", func(set client.Object) {
		mapi.Request(set, pair.CAPI)
		mapi.SetAuthority(set, mapi.Migrating, pair.MAPI)
	})
	pausing := held("machineset-a", "migrate-0 (to ClusterAPI)", 0)
	pausing.Labels, pausing.Annotations = map[string]string{lease.StepLabel: "Pause"}, map[string]string{lease.WaitingForAnnotation: "mapi-machine has not acknowledged the pause"}
	cluster.Add(pausing, held("machine-handover-migrate", "migrate-0", 0), held("machine-handover-sync", "sync-0", time.Hour))
	cluster.Put(pair.CAPI, "b-0")
	cluster.Edit("b-1", func(machine client.Object) {
		mapi.Request(machine, pair.CAPI)
		mapi.SetHandover(machine, mapi.ReasonRefused, "bad\x1b[2J\nnews")
		mapi.SetCondition(machine, mapiv1.Condition{Type: mapi.SynchronizedCondition, Status: corev1.ConditionFalse})
	})

	var stdout, stderr strings.Builder
	terminal := console.New(genericiooptions.IOStreams{Out: &stdout, ErrOut: &stderr})
	before, err := Collect(t.Context(), cluster.Read(), fleet.Scope{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(before.Rows[1].WaitingSince.Time).NotTo(BeZero())
	now := time.Now()
	before.Rows[1].WaitingSince = metav1.NewTime(now.Add(-90 * time.Second))
	before.Print(terminal, now)
	g.Expect("\n" + stdout.String()).To(Equal(`
NAME   AUTHORITY                MAPI   CAPI   SYNCED     HOLDER      STEP    READY   OUTDATED   WAITED   AT FAULT       WAITING FOR
a      MachineAPI->ClusterAPI   2      0      NoMirror   migrate-0   Pause   0/2     -          -        mapi-machine   mapi-machine has not acknowledged the pause
b      MachineAPI               1      1      False      -           Check   0/2     -          90s      -              Refused: member b-1: bad\x1b[2J\nnews
c      MachineAPI               2      0      NoMirror   -           -       0/2     -          -        -              -

Under ClusterAPI: 0 of 3 sets, 1 of 6 Machines. Ready: 0 of 6. Waiting: 2.
`))
	g.Expect(stderr.String()).To(MatchRegexp(`^Warning: sync is not running .*last renewed.*\nWarning: mapi-machine is not running .*nobody holds.*\n$`))

	stdout.Reset()
	cluster.Put(pair.CAPI, "c")
	after, err := Collect(t.Context(), cluster.Read(), fleet.Scope{})
	g.Expect(err).NotTo(HaveOccurred())
	after.Rows[1].WaitingSince = before.Rows[1].WaitingSince
	after.printChanges(terminal, before, now)
	g.Expect(stdout.String()).To(MatchRegexp(`^c +ClusterAPI +2 +0 .*\nUnder ClusterAPI: 1 of 3 sets.*\n$`))
}
