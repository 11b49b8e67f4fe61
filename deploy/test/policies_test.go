package test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/internal/api/policies"
	"github.com/machine-handover/machine-handover/sandbox"
)

const (
	unpause    = `metadata: {annotations: {cluster.x-k8s.io/paused: null}}`
	unmark     = `metadata: {annotations: {machine-handover.io/mirror: null}}`
	foreground = client.PropagationPolicy(metav1.DeletePropagationForeground)
)

// answer is what a user is told.
type answer struct {
	Error    string
	Warnings []string
}

func (a *answer) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	a.Warnings = append(a.Warnings, text)
}

// user makes requests as dry runs. RBAC allows it everything.
type user string

const person user = "alice"

func (u user) tries(request func(client.Client) error) answer {
	GinkgoHelper()
	var a answer
	as := rest.CopyConfig(sb.Config)
	as.Impersonate = rest.ImpersonationConfig{UserName: string(u), Groups: []string{"system:masters"}}
	as.WarningHandlerWithContext = &a
	c, err := client.New(as, client.Options{Mapper: sb.Client.RESTMapper(), DryRun: new(true)})
	Expect(err).NotTo(HaveOccurred())
	if err := request(c); err != nil {
		a.Error = err.Error()
	}
	return a
}

func (u user) patches(ctx context.Context, obj *unstructured.Unstructured, format string, args ...any) answer {
	GinkgoHelper()
	return u.tries(func(c client.Client) error { return c.Patch(ctx, obj.DeepCopy(), mergePatch(format, args...)) })
}

func (u user) deletes(ctx context.Context, obj *unstructured.Unstructured, options ...client.DeleteOption) answer {
	GinkgoHelper()
	return u.tries(func(c client.Client) error { return c.Delete(ctx, obj.DeepCopy(), options...) })
}

func allowed() OmegaMatcher { return Equal(answer{}) }

func denied(text string) OmegaMatcher {
	return HaveField("Error", And(ContainSubstring("denied request: this is a mirror"), ContainSubstring(text)))
}

func warned(text string) OmegaMatcher {
	return And(HaveField("Error", BeEmpty()), HaveField("Warnings", ConsistOf(ContainSubstring(text))))
}

func forEach(kinds []kind, what string, spec func(context.Context, kind)) {
	for _, k := range kinds {
		It(k.String()+": "+what, Offset(1), func(ctx context.Context) { spec(ctx, k) })
	}
}

var _ = Describe("The admission policies", Ordered, ContinueOnFailure, func() {
	mapiKinds, capiKinds := []kind{mapiMachine, mapiSet}, []kind{capiMachine, capiSet, awsMachine}
	allKinds := append(mapiKinds, capiKinds...)

	It("are the ones that a handover asks for, but for those that only warn", func(ctx context.Context) {
		served, err := policies.Served(sb.Client.RESTMapper())
		Expect(err).NotTo(HaveOccurred())
		Expect(policies.Missing(ctx, sb.Client, served)).To(BeEmpty())
		denying := oc("get", "validatingadmissionpolicybindings,mutatingadmissionpolicybindings", "-l", "app.kubernetes.io/part-of=machine-handover",
			"-o", `go-template={{range .items}}{{if ne (print .spec.validationActions) "[Warn]"}}{{.metadata.name}} {{end}}{{end}}`)
		Expect(policies.Missing(ctx, sb.Client, nil)).To(ConsistOf(strings.Fields(denying)))
	})

	BeforeAll(func(ctx context.Context) {
		// The API server loads policies a moment after they are stored. This one's binding is applied last.
		set := mapiSet.authority(ctx)
		Eventually(func() answer { return person.patches(ctx, set, `spec: {authoritativeAPI: MachineAPI}`) }).ShouldNot(allowed())
	})

	forEach(allKinds, "objects to each edit of a mirror, and says where to make it", func(ctx context.Context, k kind) {
		mirror, objection := k.mirror(ctx), warned
		elsewhere := "oc edit -n openshift-machine-api " + strings.TrimPrefix(strings.ToLower(k.name), "aws") + "s.machine.openshift.io/"
		if k.namespace == mapiNamespace {
			objection, elsewhere = denied, "oc edit -n openshift-cluster-api "+strings.ToLower(k.name)+"s.cluster.x-k8s.io/"
		}
		Expect(person.patches(ctx, mirror, `spec: {%s}`, k.edit)).To(And(objection(k.field()), objection(elsewhere+mirror.GetName())))
		if k == awsMachine { // Its labels and annotations are not mirrored.
			objection = func(string) OmegaMatcher { return allowed() }
		}
		Expect(person.patches(ctx, mirror, `metadata: {labels: {team: b}}`)).To(objection("the label team"))
		Expect(person.patches(ctx, mirror, `metadata: {labels: null}`)).To(objection("the label team"))
		Expect(person.patches(ctx, mirror, `metadata: {annotations: {note: ""}}`)).To(objection("the annotation note"))
	})

	forEach(allKinds, "lets through what sync does not undo", func(ctx context.Context, k kind) {
		Expect(person.patches(ctx, k.mirror(ctx), `metadata: {
			finalizers: [example.com/keep], labels: {app.kubernetes.io/instance: a, kustomize.toolkit.fluxcd.io/name: a},
			annotations: {kubectl.kubernetes.io/last-applied-configuration: a, argocd.argoproj.io/tracking-id: a}}`)).To(allowed())
	})

	forEach(allKinds, "leaves alone an authority, and a copy or a restore of a mirror", func(ctx context.Context, k kind) {
		authority, copied, restored := k.authority(ctx), k.authority(ctx), k.authority(ctx)
		mark(ctx, copied, "original", "")
		mark(ctx, restored, restored.GetName(), "former")
		for _, obj := range []*unstructured.Unstructured{authority, copied, restored} {
			Expect(person.patches(ctx, obj, `{spec: {%s}, metadata: {annotations: null}}`, k.edit)).To(allowed())
			Expect(person.deletes(ctx, obj, foreground)).To(allowed())
		}
	})

	forEach(allKinds, "never stands in a controller's way", func(ctx context.Context, k kind) {
		mirror := k.mirror(ctx)
		for _, controller := range []user{
			"system:serviceaccount:openshift-machine-api:machine-handover-sync",
			"system:serviceaccount:openshift-machine-api:machine-handover-migrate",
			"system:serviceaccount:openshift-machine-api:machine-api-controllers",
			"system:serviceaccount:openshift-cluster-api:capi-manager",
			"system:serviceaccount:openshift-cluster-api:capa-controller-manager",
			"system:serviceaccount:kube-system:generic-garbage-collector",
			"system:serviceaccount:kube-system:namespace-controller",
			"system:kube-controller-manager",
		} {
			Expect(controller.patches(ctx, mirror, `{spec: {%s}, metadata: {annotations: null}}`, k.edit)).To(allowed(), "%s", controller)
			Expect(controller.deletes(ctx, mirror, foreground)).To(allowed(), "%s", controller)
		}
		Expect(user("system:serviceaccount:openshift-machine-api:default").patches(ctx, mirror, unmark)).To(denied("machine-handover.io/mirror"))
	})

	forEach(mapiKinds, "allows edits from the moment the spec asks for MachineAPI, until that is withdrawn", func(ctx context.Context, k kind) {
		mirror := k.mirror(ctx)
		setStatus(ctx, mirror, "ClusterAPI", "True")
		Expect(person.patches(ctx, mirror, `spec: {authoritativeAPI: MachineAPI, %s}`, k.edit)).To(denied("as an old manifest would"))
		Expect(person.patches(ctx, mirror, `{spec: {authoritativeAPI: MachineAPI}, metadata: {labels: {team: b}}}`)).To(denied("the label team"))
		if k == mapiSet {
			Expect(person.patches(ctx, mirror, `spec: {authoritativeAPI: MachineAPI, template: {spec: {authoritativeAPI: ClusterAPI}}}`)).To(allowed())
		}
		Expect(sb.Client.Patch(ctx, mirror, mergePatch(`spec: {authoritativeAPI: MachineAPI}`))).To(Succeed())
		Expect(person.patches(ctx, mirror, `spec: {%s}`, k.edit)).To(allowed())
		Expect(person.patches(ctx, mirror, `spec: {authoritativeAPI: ClusterAPI}`)).To(allowed())
		Expect(person.patches(ctx, mirror, `spec: {authoritativeAPI: ClusterAPI, %s}`, k.edit)).To(denied(k.field()))
	})

	It("lets through the edits that sync forwards, and no others", func(ctx context.Context) {
		const (
			limit = `machine.openshift.io/cluster-api-autoscaler-node-group-max-size`
			image = `spec: {template: {spec: {providerSpec: {value: {ami: {id: ami-2}}}}}}`

			machineConfig user = sandbox.MachineConfigUser
		)
		machine, set := mapiMachine.mirror(ctx), mapiSet.mirror(ctx)
		Expect(person.patches(ctx, machine, `{spec: {lifecycleHooks: {preDrain: [{name: backup, owner: someone}]}},
			metadata: {annotations: {machine.openshift.io/delete-machine: now, machine.openshift.io/cluster-api-delete-machine: now}}}`)).To(allowed())
		Expect(person.patches(ctx, capiMachine.mirror(ctx), `metadata: {annotations: {cluster.x-k8s.io/delete-machine: now}}`)).To(allowed())
		Expect(person.patches(ctx, machine, `metadata: {annotations: {%s: "3"}}`, limit)).To(denied(limit))

		Expect(person.patches(ctx, set, `spec: {replicas: 7}`)).To(denied("spec.replicas"))
		Expect(person.patches(ctx, set, `metadata: {annotations: {machine.openshift.io/vCPU: "4"}}`)).To(denied("vCPU"))
		Expect(person.patches(ctx, set, image)).To(denied("spec.template"))
		Expect(machineConfig.patches(ctx, set, image)).To(allowed())
		Expect(machineConfig.patches(ctx, set, `spec: {replicas: 7}`)).To(denied("spec.replicas"))
		Expect(machineConfig.patches(ctx, set, `spec: {template: {metadata: {labels: {team: b}}}}`)).To(denied("spec.template"))

		const autoscale = `metadata: {annotations: {%s: "3", capacity.cluster-autoscaler.kubernetes.io/cpu: "4"}}`
		Expect(person.patches(ctx, set, autoscale, limit)).To(allowed())
		Expect(exempt().Patch(ctx, set, mergePatch(autoscale, limit))).To(Succeed())
		Expect(person.patches(ctx, set, `spec: {replicas: 7}`)).To(allowed())
		Expect(person.patches(ctx, set, `metadata: {annotations: {%s: null}}`, limit)).To(allowed())
	})

	It("does not take an empty struct for an edit", func(ctx context.Context) {
		Expect(person.patches(ctx, mapiMachine.mirror(ctx), `spec: {lifecycleHooks: {}, metadata: {}}`)).To(allowed())
	})

	forEach(capiKinds, "guards the pause and the marker, from the mirror's creation on", func(ctx context.Context, k kind) {
		newborn := k.authority(ctx)
		mark(ctx, newborn, newborn.GetName(), "")
		for _, mirror := range []*unstructured.Unstructured{k.mirror(ctx), newborn} {
			Expect(person.patches(ctx, mirror, unpause)).To(denied("both APIs would act"))
			Expect(person.patches(ctx, mirror, `metadata: {annotations: null}`)).To(denied("both APIs would act"))
			Expect(person.patches(ctx, mirror, unmark)).To(denied("sync needs the annotation"))
			Expect(person.patches(ctx, mirror, `metadata: {annotations: {machine-handover.io/mirror: x}}`)).To(denied("sync needs the annotation"))
			Expect(person.patches(ctx, mirror, `metadata: {annotations: {cluster.x-k8s.io/paused: mine}}`)).To(allowed())
		}
	})

	It("keeps even Cluster API from giving a set a mirror that is kept out of it, restored or not", func(ctx context.Context) {
		const (
			adopt   = `ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet, name: s, uid: s, controller: true}]`
			shield  = `ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, name: c, uid: c, controller: true}]`
			keepOut = `annotations: {machine-handover.io/not-adopted: %s}`

			capi user = "system:serviceaccount:openshift-cluster-api:capi-manager"
		)
		restored := capiMachine.authority(ctx)
		mark(ctx, restored, restored.GetName(), "former")
		for _, mirror := range []*unstructured.Unstructured{capiMachine.mirror(ctx), restored} {
			Expect(capi.patches(ctx, mirror, `metadata: {`+adopt+`}`)).To(allowed())
			Expect(exempt().Patch(ctx, mirror, mergePatch(`metadata: {`+keepOut+`}`, "v1"))).To(Succeed())
			Expect(capi.patches(ctx, mirror, `metadata: {`+adopt+`}`)).To(HaveField("Error", ContainSubstring("as surplus")))
			Expect(capi.patches(ctx, mirror, `metadata: {`+shield+`}`)).To(allowed())
			Expect(capi.patches(ctx, mirror, `metadata: {`+adopt+`, `+keepOut+`}`, "null")).To(allowed())
			const recorded = `metadata: {` + adopt + `, annotations: {machine-handover.io/record: v1/%s/%s}}`
			Expect(capi.patches(ctx, mirror, recorded, mirror.GetName(), "s")).To(allowed())
			Expect(capi.patches(ctx, mirror, recorded, mirror.GetName(), "other")).To(HaveField("Error", ContainSubstring("as surplus")))
		}
	})

	forEach(mapiKinds, "warns of a request, and only a request, while not synchronized", func(ctx context.Context, k kind) {
		const request = `spec: {authoritativeAPI: MachineAPI}`
		obj := k.authority(ctx)
		Expect(person.patches(ctx, obj, request)).To(warned("is not synchronized"), "with no status yet")
		setStatus(ctx, obj, "ClusterAPI", "True")
		Expect(person.patches(ctx, obj, request)).To(allowed())
		setStatus(ctx, obj, "ClusterAPI", "False")
		Expect(person.patches(ctx, obj, request)).To(warned("is not synchronized"))
		Expect(person.patches(ctx, obj, `spec: {%s}`, k.edit)).To(allowed())
		setStatus(ctx, obj, "Migrating", "False")
		Expect(person.patches(ctx, obj, request)).To(allowed())
		setStatus(ctx, obj, "MachineAPI", "False")
		Expect(person.patches(ctx, obj, request)).To(allowed(), "a withdrawal")
	})

	DescribeTable("says what follows a mirror's deletion",
		func(ctx context.Context, k kind, outcome string) {
			Expect(person.deletes(ctx, k.mirror(ctx))).To(warned(outcome))
		},
		Entry(nil, mapiMachine, "the instance terminated"),
		Entry(nil, capiMachine, "the instance terminated"),
		Entry(nil, mapiSet, "are retired"),
		Entry(nil, capiSet, "will be rebuilt"),
		Entry(nil, awsMachine, "will be rebuilt"),
	)

	forEach([]kind{mapiSet, capiSet}, "denies deleting a mirror in the foreground, and in no other way", func(ctx context.Context, k kind) {
		mirror := k.mirror(ctx)
		Expect(person.deletes(ctx, mirror, foreground)).To(denied("--cascade=background"))
		for _, other := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationOrphan} {
			Expect(person.deletes(ctx, mirror, client.PropagationPolicy(other)).Error).To(BeEmpty())
		}
	})
})

func setStatus(ctx context.Context, obj *unstructured.Unstructured, authority, synchronized string) {
	GinkgoHelper()
	Expect(sb.Client.Status().Patch(ctx, obj, mergePatch(`status: {authoritativeAPI: %s, synchronizedGeneration: 1,
		conditions: [{type: Synchronized, status: %q, lastTransitionTime: "2026-01-01T00:00:00Z"}]}`, authority, synchronized))).To(Succeed())
}
