package sandbox

import (
	"context"
	"errors"
	"fmt"

	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/retry"
	awsv1 "sigs.k8s.io/cluster-api-provider-aws/v2/api/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/sandbox/openshift"
)

// The names that OpenShift and its installer would have given.
const (
	ClusterName       = "sandbox"
	MAPINamespace     = "openshift-machine-api"
	CAPINamespace     = "openshift-cluster-api"
	CredentialsSecret = "aws-cloud-credentials"
	UserDataSecret    = "worker-user-data"
	// UserData is what that Secret holds.
	UserData = `{"ignition":{"version":"3.2.0"}}`
)

func (s *Sandbox) seedCluster(ctx context.Context) error {
	infra := &configv1.Infrastructure{
		ObjectMeta: metav1.ObjectMeta{Name: "cluster"},
		Spec:       configv1.InfrastructureSpec{PlatformSpec: configv1.PlatformSpec{Type: configv1.AWSPlatformType}},
	}
	if err := s.create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: MAPINamespace}},
		&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: MAPINamespace, Name: CredentialsSecret},
			StringData: map[string]string{"aws_access_key_id": MAPIAccessKey, "aws_secret_access_key": SecretKey},
		},
		&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: MAPINamespace, Name: UserDataSecret},
			StringData: map[string]string{"userData": UserData, "disableTemplating": "true"},
		},
		infra,
		&configv1.ClusterVersion{ObjectMeta: metav1.ObjectMeta{Name: "version"}, Spec: configv1.ClusterVersionSpec{ClusterID: configv1.ClusterID(uuid.NewUUID())}},
	); err != nil {
		return err
	}
	if err := s.recordVersion(ctx); err != nil {
		return err
	}
	return s.setStatus(ctx, infra, func() {
		infra.Status = configv1.InfrastructureStatus{
			InfrastructureName:     ClusterName,
			ControlPlaneTopology:   configv1.HighlyAvailableTopologyMode,
			InfrastructureTopology: configv1.HighlyAvailableTopologyMode,
			PlatformStatus:         &configv1.PlatformStatus{Type: configv1.AWSPlatformType, AWS: &configv1.AWSPlatformStatus{Region: Region}},
		}
	})
}

// seedCAPICluster creates what OpenShift's Cluster API operator would, and waits until CAPI has connected to the cluster.
func (s *Sandbox) seedCAPICluster(ctx context.Context) error {
	awsCluster, cluster := newAWSCluster(), newCluster()
	if err := s.create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: CAPINamespace}},
		account(capiAccount), account(capaAccount),
		openshift.Deployment(CAPINamespace, "capi-controller-manager", capiAccount, "manager"),
		openshift.Deployment(CAPINamespace, "capa-controller-manager", capaAccount, "manager"),
		&awsv1.AWSClusterControllerIdentity{
			ObjectMeta: metav1.ObjectMeta{Name: awsv1.AWSClusterControllerIdentityName},
			Spec:       awsv1.AWSClusterControllerIdentitySpec{AWSClusterIdentitySpec: awsv1.AWSClusterIdentitySpec{AllowedNamespaces: &awsv1.AllowedNamespaces{}}},
		},
		awsCluster,
	); err != nil {
		return err
	}
	if err := errors.Join(s.grantNodeRights(ctx), s.setStatus(ctx, awsCluster, func() { awsCluster.Status.Ready = true })); err != nil {
		return err
	}
	if err := s.create(ctx, cluster); err != nil {
		return err
	}
	initialize := func() {
		cluster.Status.Initialization = clusterv1.ClusterInitializationStatus{InfrastructureProvisioned: new(true), ControlPlaneInitialized: new(true)}
		meta.SetStatusCondition(&cluster.Status.Conditions, metav1.Condition{
			Type: clusterv1.ClusterControlPlaneInitializedCondition, Status: metav1.ConditionTrue, Reason: clusterv1.ClusterControlPlaneInitializedReason,
		})
		if s.options.APIServerOnly { // No manager will say so.
			meta.SetStatusCondition(&cluster.Status.Conditions, metav1.Condition{
				Type: clusterv1.ClusterRemoteConnectionProbeCondition, Status: metav1.ConditionTrue, Reason: clusterv1.ClusterRemoteConnectionProbeSucceededReason,
			})
		}
	}
	if err := s.setStatus(ctx, cluster, initialize); err != nil || s.options.APIServerOnly {
		return err
	}
	if err := wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, func(ctx context.Context) (bool, error) {
		if err := s.Client.Get(ctx, client.ObjectKeyFromObject(cluster), cluster); err != nil {
			return false, err
		}
		// A pass of CAPI's that began before our write overwrites the condition, and no Machine would ever be Ready.
		if !meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ClusterControlPlaneInitializedCondition) {
			return false, s.setStatus(ctx, cluster, initialize)
		}
		return meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ClusterRemoteConnectionProbeCondition), nil
	}); err != nil {
		return fmt.Errorf("waiting for CAPI to connect to the Cluster: %w", err)
	}
	return nil
}

// grantNodeRights gives Cluster API the way to the Nodes that it has on the release: an account's token, and its rights.
func (s *Sandbox) grantNodeRights(ctx context.Context) error {
	user := account(openshift.MigrationDeployment(s.Release))
	if err := client.IgnoreAlreadyExists(s.Client.Create(ctx, user)); err != nil {
		return err
	}
	config, err := s.ServiceAccount(ctx, user.Namespace, user.Name)
	if err != nil {
		return err
	}
	kubeconfig, err := clientcmd.Write(kubeconfigOf(config))
	if err != nil {
		return err
	}
	for _, obj := range append(openshift.NodeRights(s.Release), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: CAPINamespace, Name: ClusterName + "-kubeconfig", Labels: map[string]string{clusterv1.ClusterNameLabel: ClusterName}},
		Type:       clusterv1.ClusterSecretType,
		Data:       map[string][]byte{"value": kubeconfig},
	}) {
		if err = s.Client.Create(ctx, obj); apierrors.IsAlreadyExists(err) {
			err = s.Client.Update(ctx, obj)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func account(name string) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: CAPINamespace, Name: name}}
}

func newAWSCluster() *awsv1.AWSCluster {
	return &awsv1.AWSCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: CAPINamespace, Name: ClusterName, Annotations: map[string]string{clusterv1.ManagedByAnnotation: "sandbox"}},
		Spec: awsv1.AWSClusterSpec{
			Region:                   Region,
			IdentityRef:              &awsv1.AWSIdentityReference{Kind: awsv1.ControllerIdentityKind, Name: awsv1.AWSClusterControllerIdentityName},
			ControlPlaneLoadBalancer: &awsv1.AWSLoadBalancerSpec{Name: new(ClusterName + "-int"), LoadBalancerType: awsv1.LoadBalancerTypeNLB},
		},
	}
}

func newCluster() *clusterv1.Cluster {
	return &clusterv1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: CAPINamespace, Name: ClusterName},
		Spec: clusterv1.ClusterSpec{
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: awsv1.GroupVersion.Group, Kind: "AWSCluster", Name: ClusterName},
		},
	}
}

func (s *Sandbox) create(ctx context.Context, objects ...client.Object) error {
	for _, obj := range objects {
		if err := s.Client.Create(ctx, obj); err != nil {
			return fmt.Errorf("creating %T %s: %w", obj, obj.GetName(), err)
		}
	}
	return nil
}

func (s *Sandbox) setStatus(ctx context.Context, obj client.Object, change func()) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := s.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		change()
		return s.Client.Status().Update(ctx, obj)
	})
}
