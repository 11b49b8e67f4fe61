package git

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/internal/api/history"
	"github.com/machine-handover/machine-handover/internal/platform/aws"
	"github.com/machine-handover/machine-handover/internal/plugin/assess"
	"github.com/machine-handover/machine-handover/internal/plugin/console"
	"github.com/machine-handover/machine-handover/internal/plugin/export"
	"github.com/machine-handover/machine-handover/internal/plugin/fleet"
	"github.com/machine-handover/machine-handover/internal/plugin/status"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
)

const firstCommit = 1

// start has the tool create a set of two from a manifest that does not mention authority.
func start(r *repository) f.Set {
	obj := r.WorkerSet("", "", 2)
	obj.SetGroupVersionKind(mapiv1.GroupVersion.WithKind("MachineSet"))
	var text strings.Builder
	r.Expect(export.Print(console.NewPrinter(&text), aws.Platform{}, console.YAML, []client.Object{obj})).To(Succeed())
	r.write("workers.yaml", []byte(text.String()))
	r.commit()
	set := r.Set(obj.Name)
	set.AwaitMembers(2)
	r.expectRest(set, f.MAPI)
	return set
}

func (r *repository) migrate(set f.Set, to f.Side) {
	r.oc.Handover(0, "migrate", set.Name, "--to", string(to), "--yes")
}

func (r *repository) cutOver(set f.Set) {
	r.oc.Handover(0, "convert", set.Name, "--output-dir", ".")
	r.Expect(os.Remove(filepath.Join(r.dir, "workers.yaml"))).To(Succeed())
	r.commit()
	r.expectRest(set, f.CAPI)
}

// changeType gives the template a new name too, since it cannot be edited.
func (r *repository) changeType(set f.Set) {
	template := set.Template()
	r.write(set.Name+".yaml", []byte(strings.NewReplacer(template.Name, set.Name+"-larger",
		"instanceType: "+template.Spec.Template.Spec.InstanceType, "instanceType: c6i.large").Replace(string(r.read(set.Name+".yaml")))))
	r.commit()
	r.expectRest(set, f.CAPI)
	r.Expect(instanceType(set)).To(Equal("c6i.large"))
}

func instanceType(set f.Set) string {
	return f.ProviderConfig(set.MAPI().Spec.Template.Spec).InstanceType
}

// expectHandovers checks that those were all that anyone asked for.
func (r *repository) expectHandovers(set f.Set, to ...f.Side) {
	r.EventuallyWithOffset(1, func() []f.Side {
		return lo.Map(f.Report[status.History](r.oc, "history", set.Name).Results, func(e history.Entry, _ int) f.Side { return e.To })
	}).Should(Equal(to))
}

var _ = f.SideBySide(&env, "With its tool running throughout, a set", func(c *f.Cases) {
	with := func(name string, body func(*repository, f.Set)) func(*f.T) {
		return func(t *f.T) {
			r, stop := newRepository(t, tools[name](t))
			defer stop()
			body(r, start(r))
		}
	}
	cycle := func(goBack func(*repository, f.Set)) func(*repository, f.Set) {
		return func(r *repository, set f.Set) {
			original := instanceType(set)
			r.migrate(set, f.CAPI)
			r.expectRest(set, f.CAPI)
			stored := set.MAPI() // The cache has no managed fields.
			r.Expect(r.Client.Get(r.Ctx, client.ObjectKeyFromObject(stored), stored)).To(Succeed())
			r.Expect(history.RequestManager(stored)).To(HaveField("Manager", fleet.FieldManager))
			r.cutOver(set)
			r.changeType(set)

			goBack(r, set)
			r.Eventually(func() string { return instanceType(set) }).Should(Equal(original))
			r.expectRest(set, f.MAPI)
			r.expectHandovers(set, f.CAPI, f.MAPI)
			r.Expect(set.MAPI().Annotations).NotTo(HaveKey(keys.GuardedAnnotation))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		c.SlowIt("goes there and back by the guide, under "+name, with(name, cycle(func(r *repository, set f.Set) {
			r.migrate(set, f.MAPI)
			r.revertTo(firstCommit)
		})))
		lo.Ternary(name == "Flux", c.It, c.SlowIt)("loses nothing if the revert is merged first, under "+name, with(name, cycle(func(r *repository, set f.Set) {
			r.revertTo(firstCommit)
			r.AwaitQuiet()
			r.AwaitSettled(f.CAPI, set.Whole()...)
			r.Expect(r.oc.Run(0, "handover", "status", set.Name).Stderr).To(ContainSubstring("run oc handover migrate " + set.Name + " --to MachineAPI."))
			r.migrate(set, f.MAPI)
		})))
	}

	c.SlowIt("goes back before the revert, with generated files", with("Flux", func(r *repository, set f.Set) {
		r.migrate(set, f.CAPI)
		r.cutOver(set)
		r.oc.Handover(0, "convert", set.Name, "--to", "MachineAPI", "--output-dir", ".")
		r.migrate(set, f.MAPI)
		r.commit()
		r.expectRest(set, f.MAPI)
		r.expectHandovers(set, f.CAPI, f.MAPI)

		r.write(set.Name+".yaml", bytes.Replace(r.read(set.Name+".yaml"), []byte("\nspec:\n"), []byte("\nspec:\n  authoritativeAPI: ClusterAPI\n"), 1))
		r.Expect(r.oc.Handover(1, "diff", "-f", ".")).To(ContainSubstring("would ask for a handover"))
	}))

	for _, manager := range []string{fleet.FormerFieldManager, "kubectl-patch"} {
		c.SlowIt("stays where "+manager+" has asked for it", with("Flux", func(r *repository, set f.Set) {
			for _, p := range set.Whole() {
				r.Expect(r.Client.Patch(r.Ctx, p.On(f.MAPI), f.MergePatch(`{"spec":{"authoritativeAPI":"ClusterAPI"}}`), client.FieldOwner(manager))).To(Succeed())
			}
			r.AwaitSettled(f.CAPI, set.Whole()...)
			r.Patch(set.MAPI(), `{"metadata":{"labels":{"kustomize.toolkit.fluxcd.io/name":null}}}`) // Flux cleans up only what has drifted.
			r.Until(func(g Gomega) { g.Expect(set.MAPI().Labels).To(HaveKey("kustomize.toolkit.fluxcd.io/name")) })
			r.expectRest(set, f.CAPI)
			r.expectHandovers(set, f.CAPI)
		}))
	}

	c.SlowIt("keeps the boot image that the machine-config operator gives it", with("Flux", func(r *repository, set f.Set) {
		r.migrate(set, f.CAPI)
		r.cutOver(set)
		operator := lo.Must(sb.As(sandbox.MachineConfigUser))
		for _, image := range []string{"ami-0aaaaaaaaaaaaaaaa", "ami-0bbbbbbbbbbbbbbbb"} {
			r.Expect(operator.Patch(r.Ctx, set.MAPI(), f.MergePatch(`{"spec":{"template":{"spec":{"providerSpec":{"value":{"ami":{"id":%q}}}}}}}`, image))).To(Succeed())
			r.Until(func(g Gomega) { g.Expect(set.Template().Spec.Template.Spec.AMI.ID).To(HaveValue(Equal(image))) })
			r.commit()
			r.expectRest(set, f.CAPI)
			r.Expect(set.Template().Spec.Template.Spec.AMI.ID).To(HaveValue(Equal(image)))
		}
	}))

	c.SlowIt("is told what Argo CD may not write, and its mirror is not pruned", with("Argo CD", func(r *repository, set f.Set) {
		rights, _ := lo.Find(f.Report[assess.Report](r.oc, "check", set.Name).Results[0].Dependents, func(d assess.Dependent) bool { return d.Kind == "GitOpsRights" })
		for _, command := range strings.Split(rights.Effect, "oc ")[1:] {
			r.oc.Run(0, strings.Fields(strings.TrimSuffix(command, " && "))...)
		}
		r.Eventually(func() string { return r.oc.Handover(0, "check", set.Name) }).Should(And(ContainSubstring("GitOps Argo CD"), Not(ContainSubstring("GitOpsRights"))))

		r.migrate(set, f.CAPI)
		r.Expect(r.Client.Delete(r.Ctx, set.MAPI())).To(MatchError(ContainSubstring("oc handover retire")))
		r.cutOver(set)
		r.oc.Handover(0, "retire", set.Name, "--yes")
		r.revertTo(firstCommit)
		r.Expect(r.state().B).To(MatchError(ContainSubstring("--unretire")))
		r.oc.Handover(0, "migrate", set.Name, "--to", "MachineAPI", "--unretire", "--yes")
		r.expectRest(set, f.MAPI)
	}))
})
