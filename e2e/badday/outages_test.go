package badday

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/mapi"
	"github.com/machine-handover/machine-handover/internal/core/safety"
	"github.com/machine-handover/machine-handover/internal/plugin/doctor"
	"github.com/machine-handover/machine-handover/internal/plugin/status"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
)

const deadline, grace = 10 * time.Second, 30 * time.Second

// Each spec has a set and a Machine on their way in either direction when the outage begins, and as many requested after.
var _ = Describe("Every request is answered, and the culprit named, with", f.Slow, func() {
	for _, culprit := range []string{"CAPI", "CAPA", "sync", "mapi-machine"} {
		for _, outage := range sandbox.Outages {
			It(fmt.Sprint(culprit, " ", outage), func(ctx SpecContext) {
				Expect(sb.Migrate.Restart(ctx, "--handover-deadline="+deadline.String())).To(Succeed())
				t := watched()
				midway, later := startSubjects(t, "-midway"), startSubjects(t, "-later")
				for p, source := range lo.Assign(midway, later) {
					if machine, is := p.(f.Machine); is {
						t.Until(func(g Gomega) { f.Running(g, machine) })
					}
					t.AwaitSettled(source, p)
				}
				awaitHealth()

				release := holdCommits(t, midway)
				Expect(process(culprit).Break(ctx, outage)).To(Succeed())
				release()
				for p, source := range later {
					t.Request(mapi.Other(source), p)
				}

				t.Eventually(func(g Gomega) {
					for p, source := range lo.Assign(midway, later) {
						g.Expect(f.Authority(p)).NotTo(Equal(mapi.Migrating), p.On(f.MAPI).GetName())
						answer := lo.FromPtr(mapi.CurrentHandover(p.On(f.MAPI)))
						g.Expect(answer.Reason).To(BeElementOf(mapi.ReasonWaiting, mapi.ReasonRefused, mapi.ReasonCompleted, mapi.ReasonRolledBack), p.On(f.MAPI).GetName())
						g.Expect(acts(p) || f.Authority(p) == source && source == sideOf(culprit)).To(BeTrue(), "nobody acts on %s", p.On(f.MAPI).GetName())
					}
				}).WithTimeout(deadline + grace).Should(Succeed())
				Eventually(blamedByStatus).WithTimeout(grace).Should(ConsistOf(culprit))
				Eventually(blamedByDoctor).WithTimeout(grace).Should(ConsistOf(culprit))

				Expect(process(culprit).Mend(ctx)).To(Succeed())
				for p := range lo.Assign(midway, later) {
					t.Patch(p.On(f.MAPI), `{"metadata":{"annotations":{%q:"again"}}}`, keys.RequestAnnotation) // As the plugin does, to end the backoff.
				}
				for p, source := range lo.Assign(midway, later) {
					t.AwaitSettled(mapi.Other(source), p)
				}
				Expect(t.EC2()).To(Equal(f.Tally{Launched: 4}))
			})
		}
	}
})

// startSubjects returns a set and a Machine under each side.
func startSubjects(t *f.T, suffix string) map[f.Pair]f.Side {
	sources := map[f.Pair]f.Side{}
	for _, side := range f.BothSides {
		name := suffix + "-" + strings.ToLower(string(side))
		t.Create(t.WorkerSet(name+"-set", side, 0), t.Worker(name, side))
		sources[t.Set(t.Name+name+"-set")], sources[t.Machine(t.Name+name)] = side, side
	}
	return sources
}

// holdCommits requests the pairs, and returns once each source has acknowledged its pause.
func holdCommits(t *f.T, sources map[f.Pair]f.Side) (release func()) {
	const commit = `request.kind.group == 'machine.openshift.io' && oldObject.status.authoritativeAPI == 'Migrating' && object.status.authoritativeAPI != 'Migrating'`
	release = t.InstallWebhook("*/status", commit, http.NotFoundHandler())
	DeferCleanup(release)
	for p, source := range sources {
		t.Request(mapi.Other(source), p)
	}
	t.Until(func(g Gomega) {
		for p := range sources {
			g.Expect(f.Authority(p)).To(Equal(mapi.Migrating))
			g.Expect(append(p.CAPIParts(), p.On(f.MAPI))).To(HaveEach(Satisfy(safety.PauseAcknowledged)))
		}
	})
	return release
}

func acts(p f.Pair) bool {
	parts := lo.Ternary(f.Authority(p) == f.CAPI, p.CAPIParts(), []client.Object{p.On(f.MAPI)})
	return !slices.ContainsFunc(parts, safety.PauseAcknowledged)
}

func sideOf(controller string) f.Side {
	return map[string]f.Side{"CAPI": f.CAPI, "CAPA": f.CAPI, "mapi-machine": f.MAPI}[controller]
}

// blamedByStatus returns the controllers that it warns of, and those that it has under AT FAULT.
func blamedByStatus() (blamed []string) {
	report := f.Report[status.Status](admin, "status")
	for _, c := range append(report.Controllers, report.Managers...) {
		blamed = append(blamed, lo.Ternary(c.Running, "", c.Name))
	}
	for _, row := range report.Rows {
		blamed = append(blamed, row.AtFault)
	}
	return lo.Uniq(lo.Compact(blamed))
}

func blamedByDoctor() []string {
	return lo.FilterMap(f.Report[doctor.Report](admin, "doctor").Checks, func(c doctor.Check, _ int) (string, bool) { return c.Subject, c.Result == doctor.Problem })
}
