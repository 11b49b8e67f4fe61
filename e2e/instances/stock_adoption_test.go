package instances

import (
	"maps"
	"path"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	f "github.com/machine-handover/machine-handover/e2e/framework"
	"github.com/machine-handover/machine-handover/pkg/keys"
	"github.com/machine-handover/machine-handover/sandbox"
	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

var _ = Describe("Objects as stock leaves them", Ordered, ContinueOnFailure, f.NeedsSandbox, func() {
	var (
		t                                      *f.T
		underMAPI, underCAPI, stuck, outOfDate *stockSet
		callsBefore                            int
	)
	changesInEC2 := func() (actions []string) {
		calls := sb.EC2.Calls(ec2proxy.Selector{})
		for _, call := range calls[callsBefore:] {
			// Before 2.13, CAPA sets the same tags again on each pass over an AWSMachine that has no annotation.
			repeat := call.Action == "CreateTags" && slices.ContainsFunc(calls[:callsBefore], func(earlier ec2proxy.Call) bool {
				return earlier.Params.Encode() == call.Params.Encode()
			})
			if !strings.HasPrefix(call.Action, "Describe") && !strings.HasPrefix(call.Action, "Get") && !repeat {
				actions = append(actions, call.Action)
			}
		}
		return actions
	}

	BeforeAll(func(ctx SpecContext) {
		t = f.New(env).PastPolicies() // As stock is.
		Expect(sb.Sync.Stop(ctx)).To(Succeed())
		Expect(sb.Migrate.Stop(ctx)).To(Succeed())
		underMAPI, underCAPI, stuck, outOfDate = newStockSet(t, "-mapi"), newStockSet(t, "-capi"), newStockSet(t, "-stuck"), newStockSet(t, "-old")
		all := []*stockSet{underMAPI, underCAPI, stuck, outOfDate}
		for _, s := range all {
			t.Until(func(g Gomega) {
				g.Expect(s.MAPI().Status.ReadyReplicas).To(BeEquivalentTo(1))
				g.Expect(s.MAPI().Annotations).To(HaveKey("machine.openshift.io/vCPU"))
			})
		}
		Expect(sb.MAPIMachine.Stop(ctx)).To(Succeed())

		outOfDate.infraSpec.InstanceType = "m5.large"
		for _, s := range all {
			s.mirror()
		}
		stuck.announce(stuck.Set)
		underCAPI.handOver()
		callsBefore = len(sb.EC2.Calls(ec2proxy.Selector{}))

		By("starting sync before mapi-machine has recorded the instances' metadata options")
		Expect(sb.Sync.Start(ctx)).To(Succeed())
		t.Until(func(g Gomega) { g.Expect(underMAPI.member().AWS().Annotations).To(HaveKey(keys.MarkerAnnotation)) })
		Expect(sb.Restore(ctx)).To(Succeed())
	})

	It("are adopted under MachineAPI, with their AWSMachine and template", func() {
		t.AwaitSettled(f.MAPI, underMAPI.Whole()...)
		t.Stays(underMAPI.keepsItsInfrastructure)
	})

	It("are adopted under ClusterAPI, with their AWSMachine and template", func() {
		t.AwaitSettled(f.CAPI, underCAPI.Whole()...)
		underCAPI.keepsItsInfrastructure(t)
	})

	It("finish a handover that stock left in Migrating", func() {
		t.AwaitSettled(f.CAPI, stuck.Set)
		stuck.AwaitMembers(1)
		stuck.launchesByAWSDefaults(t)
	})

	It("get a new AWSMachine and template if the content is wrong", func() {
		t.AwaitSettled(f.MAPI, outOfDate.Whole()...)
		t.Until(func(g Gomega) {
			g.Expect(outOfDate.member().AWS().Spec.InstanceType).To(Equal("m6i.xlarge"))
			g.Expect(outOfDate.Template().Spec.Template.Spec.InstanceType).To(Equal("m6i.xlarge"))
			g.Expect(f.Names(t.Own(&awsv1.AWSMachineTemplateList{}))).NotTo(ContainElement(outOfDate.templateName()))
		})
	})

	It("have had no instance touched", func() {
		Expect(changesInEC2()).To(BeEmpty())
	})

	It("are not taken for edits", func() {
		// Only the set in Migrating has no side known to be right, so there each difference is reported.
		Expect(t.Warnings()).NotTo(ContainElement(HavePrefix("EditUndone")))
	})

	It("can be handed over", func() {
		t.Request(f.MAPI, underCAPI.Whole()...)
		t.HandOver(f.CAPI, underMAPI.Whole()...)
		t.AwaitSettled(f.MAPI, underCAPI.Whole()...)
		underMAPI.launchesByAWSDefaults(t)
		underCAPI.keepsItsInfrastructure(t)
		Expect(t.EC2()).To(Equal(f.Tally{Launched: 4}))
	})
})

// stockSet plays OpenShift's sync and migration controllers for a set of one Machine. It spells out what they write,
// so that nothing here depends on our conversion.
type stockSet struct {
	f.Set
	t                    *f.T
	infraSpec            awsv1.AWSMachineSpec
	template, awsMachine types.UID
}

func newStockSet(t *f.T, suffix string) *stockSet {
	set := t.WorkerSet(suffix, f.MAPI, 1)
	t.Create(set)
	config := f.ProviderConfig(set.Spec.Template.Spec)
	byName := func(name string) awsv1.AWSResourceReference {
		return awsv1.AWSResourceReference{Filters: []awsv1.Filter{{Name: "tag:Name", Values: []string{name}}}}
	}
	return &stockSet{Set: t.Set(set.Name), t: t, infraSpec: awsv1.AWSMachineSpec{
		AMI:                      awsv1.AMIReference{ID: config.AMI.ID},
		InstanceType:             config.InstanceType,
		IAMInstanceProfile:       sandbox.InstanceProfile,
		AdditionalTags:           awsv1.Tags{"kubernetes.io/cluster/" + sandbox.ClusterName: "owned"},
		AdditionalSecurityGroups: []awsv1.AWSResourceReference{byName(sandbox.SecurityGroupName)},
		Subnet:                   new(byName(sandbox.SubnetName)),
		RootVolume:               &awsv1.Volume{Size: 120, Type: awsv1.VolumeTypeGP3, Encrypted: new(true)},
		Ignition:                 &awsv1.Ignition{StorageType: awsv1.IgnitionStorageTypeOptionUnencryptedUserData},
		HostAffinity:             new("default"),
		InstanceMetadataOptions: &awsv1.InstanceMetadataOptions{
			HTTPEndpoint: "enabled", HTTPPutResponseHopLimit: 1, HTTPTokens: "optional", HTTPProtocolIPv6: "disabled", InstanceMetadataTags: "disabled",
		},
	}}
}

func (s *stockSet) member() f.Machine    { return s.Members()[0] }
func (s *stockSet) templateName() string { return s.Name + "-0a1b2c3d" }

func (s *stockSet) keepsItsInfrastructure(g Gomega) {
	g.Expect(s.Template().UID).To(Equal(s.template), "the template")
	g.Expect(s.member().AWS().UID).To(Equal(s.awsMachine), "the AWSMachine")
}

// launchesByAWSDefaults holds once we have handed the set over: stock's template would allow IMDSv1 whatever the account says.
func (s *stockSet) launchesByAWSDefaults(g Gomega) {
	g.Expect(s.Template().Spec.Template.Spec.InstanceMetadataOptions).To(BeNil())
	g.Expect(s.member().AWS().UID).To(Equal(s.awsMachine), "the AWSMachine")
}

func (s *stockSet) mirror() {
	t, mapiSet, mapiMachine := s.t, s.MAPI(), s.member().MAPI()
	cluster := f.Get(t, sandbox.CAPINamespace, sandbox.ClusterName, &clusterv1.Cluster{})
	byCluster := metav1.NewControllerRef(cluster, clusterv1.GroupVersion.WithKind("Cluster"))
	byCluster.Controller = nil

	template := &awsv1.AWSMachineTemplate{ObjectMeta: stockMeta(s.templateName(), map[string]string{sandbox.SetLabel: s.Name}, byCluster)}
	template.Spec.Template.Spec = s.infraSpec
	set := &clusterv1.MachineSet{ObjectMeta: stockMeta(s.Name, mapiSet.Labels, byCluster, clusterv1.MachineSetFinalizer, keys.SyncFinalizer)}
	maps.Copy(set.Annotations, mapiSet.Annotations)
	set.Spec = clusterv1.MachineSetSpec{
		ClusterName: sandbox.ClusterName, Replicas: mapiSet.Spec.Replicas, Selector: mapiSet.Spec.Selector,
		Deletion: clusterv1.MachineSetDeletionSpec{Order: clusterv1.RandomMachineSetDeletionOrder},
		Template: clusterv1.MachineTemplateSpec{
			ObjectMeta: clusterv1.ObjectMeta{Labels: stockLabels(mapiSet.Spec.Template.Labels)},
			Spec:       stockMachineSpec("AWSMachineTemplate", template.Name),
		},
	}
	t.Create(template, set)

	bySet := metav1.NewControllerRef(set, clusterv1.GroupVersion.WithKind("MachineSet"))
	machine := &clusterv1.Machine{ObjectMeta: stockMeta(mapiMachine.Name, mapiSet.Spec.Template.Labels, bySet, clusterv1.MachineFinalizer, keys.SyncFinalizer)}
	machine.Labels[clusterv1.MachineSetNameLabel] = s.Name
	machine.Spec = stockMachineSpec("AWSMachine", machine.Name)
	machine.Spec.ProviderID = *mapiMachine.Spec.ProviderID
	t.Create(machine)
	byMachine := metav1.NewControllerRef(machine, clusterv1.GroupVersion.WithKind("Machine"))
	awsMachine := &awsv1.AWSMachine{ObjectMeta: stockMeta(machine.Name, machine.Labels, byMachine, awsv1.MachineFinalizer, keys.SyncFinalizer), Spec: s.infraSpec}
	awsMachine.Spec.ProviderID, awsMachine.Spec.InstanceID = mapiMachine.Spec.ProviderID, new(path.Base(machine.Spec.ProviderID))
	t.Create(awsMachine)
	s.template, s.awsMachine = template.UID, awsMachine.UID

	for _, obj := range []client.Object{mapiSet, mapiMachine} {
		f.Edit(t, obj, func(obj client.Object) {
			obj.SetFinalizers(append(obj.GetFinalizers(), keys.SyncFinalizer))
			delete(obj.GetAnnotations(), keys.MetadataOptionsAnnotation)
		})
		t.PatchStatus(obj, `{"status":{"synchronizedAPI":null,"synchronizedGeneration":%d}}`, obj.GetGeneration())
	}
}

func (s *stockSet) announce(p f.Pair) {
	s.t.Request(f.CAPI, p)
	s.t.PatchStatus(p.On(f.MAPI), `{"status":{"authoritativeAPI":"Migrating"}}`)
}

// handOver leaves the template paused, as stock does, and waits until CAPA has adopted the instance.
func (s *stockSet) handOver() {
	t := s.t
	for _, p := range []f.Pair{s.member(), s.Set} {
		s.announce(p)
		for _, part := range p.CAPIParts() {
			t.Patch(part, `{"metadata":{"annotations":{%q:null}}}`, clusterv1.PausedAnnotation)
		}
		t.PatchStatus(p.On(f.MAPI), `{"status":{"authoritativeAPI":"ClusterAPI","synchronizedGeneration":0}}`)
	}
	t.Until(func(g Gomega) {
		g.Expect(s.member().CAPI().Status.Phase).To(BeEquivalentTo(mapiv1.PhaseRunning))
		g.Expect(s.member().AWS().Status.Ready).To(BeTrue())
	})
}

func stockMeta(name string, labels map[string]string, owner *metav1.OwnerReference, finalizers ...string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: sandbox.CAPINamespace, Name: name, Labels: stockLabels(labels), Finalizers: finalizers,
		Annotations: map[string]string{clusterv1.PausedAnnotation: ""}, OwnerReferences: []metav1.OwnerReference{*owner},
	}
}

func stockLabels(from map[string]string) map[string]string {
	labels := maps.Clone(from)
	if role := labels[sandbox.RoleLabel]; role != "" {
		labels["node-role.kubernetes.io/"+role] = ""
	}
	delete(labels, sandbox.RoleLabel)
	delete(labels, sandbox.TypeLabel)
	labels[clusterv1.ClusterNameLabel] = sandbox.ClusterName
	return labels
}

func stockMachineSpec(infraKind, infraName string) clusterv1.MachineSpec {
	return clusterv1.MachineSpec{
		ClusterName: sandbox.ClusterName, FailureDomain: sandbox.Zone,
		Bootstrap:         clusterv1.Bootstrap{DataSecretName: new(sandbox.UserDataSecret)},
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: awsv1.GroupVersion.Group, Kind: infraKind, Name: infraName},
		Deletion:          clusterv1.MachineDeletionSpec{NodeDeletionTimeoutSeconds: new(int32(10))},
	}
}
