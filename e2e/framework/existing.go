package framework

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/machine-handover/machine-handover/pkg/release"
	"github.com/machine-handover/machine-handover/sandbox"
)

// Existing returns the Environment of a running cluster that has our controllers. Its sets are clones of the named one,
// or of the first worker set. EC2 is only read, with the caller's own AWS credentials.
func Existing(ctx context.Context, kubeconfig, workerSet string) (Environment, error) {
	if kubeconfig == "" {
		return nil, errors.New("KUBECONFIG is not set: name the cluster to test")
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("KUBECONFIG must name one readable file: %w", err)
	}
	config.QPS, config.Burst, config.WarningHandler = 200, 400, rest.NoWarnings{}
	e := &existing{kubeconfig: kubeconfig}
	if e.client, err = client.NewWithWatch(config, client.Options{Scheme: sandbox.Scheme}); err != nil {
		return nil, err
	}
	if e.model, err = modelSet(ctx, e.client, workerSet); err != nil {
		return nil, err
	}
	version := &configv1.ClusterVersion{}
	if err := e.client.Get(ctx, client.ObjectKey{Name: "version"}, version); err != nil {
		return nil, err
	}
	if e.limits, err = release.Of(version.Status.Desired.Version); err != nil {
		return nil, err
	}
	if e.ec2, err = connectEC2(ctx, e.client); err != nil {
		return nil, err
	}
	return e, nil
}

type existing struct {
	client     client.WithWatch
	kubeconfig string
	model      *mapiv1.MachineSet
	limits     release.Limits
	ec2        *ec2.Client
}

func (e *existing) Client() client.WithWatch { return e.client }
func (e *existing) Kubeconfig() string       { return e.kubeconfig }
func (e *existing) Limits() release.Limits   { return e.limits }
func (e *existing) Patience() time.Duration  { return 20 * time.Minute }

// WorkerSet takes only the provider spec, so that the clone has no hooks, taints or autoscaling.
func (e *existing) WorkerSet(name string, replicas int32) *mapiv1.MachineSet {
	cluster := e.model.Spec.Template.Labels[mapiv1.MachineClusterIDLabel]
	return sandbox.InstallerSet(cluster, name, replicas, *e.model.Spec.Template.Spec.ProviderSpec.DeepCopy())
}

func (e *existing) Instances(ctx context.Context, prefix string) ([]Instance, error) {
	var instances []Instance
	byName := ec2types.Filter{Name: new("tag:Name"), Values: []string{prefix + "*"}}
	for pages := ec2.NewDescribeInstancesPaginator(e.ec2, &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{byName}}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, reservation := range page.Reservations {
			for _, i := range reservation.Instances {
				name := i.Tags[slices.IndexFunc(i.Tags, func(tag ec2types.Tag) bool { return aws.ToString(tag.Key) == "Name" })].Value
				terminated := i.State.Name == ec2types.InstanceStateNameShuttingDown || i.State.Name == ec2types.InstanceStateNameTerminated
				instances = append(instances, Instance{aws.ToString(i.InstanceId), aws.ToString(name), terminated})
			}
		}
	}
	return instances, nil
}

func modelSet(ctx context.Context, c client.Reader, name string) (*mapiv1.MachineSet, error) {
	sets := &mapiv1.MachineSetList{}
	if err := c.List(ctx, sets, client.InNamespace(sandbox.MAPINamespace)); err != nil {
		return nil, err
	}
	for _, set := range sets.Items {
		isWorkers := set.Spec.Template.Labels[sandbox.RoleLabel] == "worker" && !isOurs(set.Name)
		if set.Name == name || name == "" && isWorkers {
			return &set, nil
		}
	}
	return nil, fmt.Errorf("%s has no MachineSet %q to clone: name a worker set with WORKER_SET", sandbox.MAPINamespace, name)
}

func connectEC2(ctx context.Context, c client.Reader) (*ec2.Client, error) {
	infra := &configv1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}}
	if err := c.Get(ctx, client.ObjectKeyFromObject(infra), infra); err != nil {
		return nil, err
	}
	if infra.Status.PlatformStatus == nil || infra.Status.PlatformStatus.AWS == nil {
		return nil, errors.New("the cluster is not on AWS")
	}
	config, err := awsconfig.LoadDefaultConfig(ctx,
		awsconfig.WithRegion(infra.Status.PlatformStatus.AWS.Region), awsconfig.WithEC2IMDSClientEnableState(imds.ClientDisabled))
	if err == nil {
		_, err = config.Credentials.Retrieve(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("the specs need AWS credentials that allow ec2:DescribeInstances (for make sandbox, source its env file): %w", err)
	}
	return ec2.NewFromConfig(config), nil
}
