package sandbox

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/samber/lo"

	"github.com/machine-handover/machine-handover/sandbox/ec2proxy"
)

// Where the sandbox pretends to be, and the names that the installer would have given.
const (
	Region            = "us-east-1"
	Zone              = Region + "a"
	SubnetName        = ClusterName + "-subnet-private-" + Zone
	SecurityGroupName = ClusterName + "-node"
	InstanceProfile   = ClusterName + "-worker-profile"
)

// Moto accepts any keys. These tell the callers apart in the proxy's record.
const (
	// MAPIAccessKey is in the default credentials Secret.
	MAPIAccessKey = "sandbox-mapi"
	CAPAAccessKey = "sandbox-capa"
	// AdminAccessKey is that of Sandbox.AWS and of Environ.
	AdminAccessKey = "sandbox-admin"
	SecretKey      = "sandbox-secret-key"
)

// Account has the ids of what is in moto from the start.
type Account struct{ VPC, Subnet, SecurityGroup, AMI string }

// Environ returns a whole environment in which AWS means the sandbox. Only PATH is inherited.
func (s *Sandbox) Environ() []string {
	return append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Dir}, s.Exports()...)
}

// Exports returns the variables that point oc and the AWS tools at the sandbox.
func (s *Sandbox) Exports() []string {
	endpoint := "http://" + net.JoinHostPort(loopback, "1") // Without moto, a call must fail rather than leave the machine.
	if s.AWS.BaseEndpoint != nil {
		endpoint = *s.AWS.BaseEndpoint
	}
	return []string{
		"KUBECONFIG=" + s.Kubeconfig,
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_REGION=" + Region, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=" + AdminAccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey,
	}
}

func (s *Sandbox) startAWS(ctx context.Context) error {
	s.progress("Starting moto as EC2")
	moto := s.add(&Process{
		Name: "moto", Path: s.Tool("moto_server"),
		Env: []string{"MOTO_EC2_LOAD_DEFAULT_AMIS=false", "MOTO_ENABLE_AMI_VALIDATION=true", "MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION=true"},
		probeFlags: func(address string) []string {
			host, port, _ := net.SplitHostPort(address)
			return []string{"--host=" + host, "--port=" + port}
		},
		readyPath: "/moto-api/",
	})
	if err := startStanding(ctx, moto); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(lo.Ternary(s.hasRealNode(), hostAddress, loopback), "0"))
	if err != nil {
		return err
	}
	s.motoURL = "http://" + moto.ProbeAddress
	s.EC2 = ec2proxy.New(s.motoURL)
	server := &http.Server{Handler: s.EC2}
	go func() { _ = server.Serve(listener) }()
	s.onStop(func() {
		s.EC2.ClearFaults()
		_ = server.Close()
	})
	s.AWS = aws.Config{
		Region:       Region,
		BaseEndpoint: new("http://" + listener.Addr().String()),
		Credentials:  credentials.NewStaticCredentialsProvider(AdminAccessKey, SecretKey, ""),
	}
	if err := s.seedAccount(ctx); err != nil {
		return fmt.Errorf("filling moto: %w", err)
	}
	return nil
}

func (s *Sandbox) seedAccount(ctx context.Context) error {
	api := ec2.NewFromConfig(s.AWS)
	if err := s.seedNetwork(ctx, api); err != nil {
		return err
	}
	image, err := api.RegisterImage(ctx, &ec2.RegisterImageInput{Name: new("rhcos"), RootDeviceName: new("/dev/sda1")})
	if err != nil {
		return err
	}
	s.Account.AMI = *image.ImageId
	_, err = iam.NewFromConfig(s.AWS).CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: new(InstanceProfile)})
	return err
}

func (s *Sandbox) seedNetwork(ctx context.Context, api *ec2.Client) error {
	vpc, err := api.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")})
	if err != nil {
		return err
	}
	vpcID := vpc.Vpc.VpcId
	dhcp, err := api.CreateDhcpOptions(ctx, &ec2.CreateDhcpOptionsInput{
		DhcpConfigurations: []ec2types.NewDhcpConfiguration{{Key: new("domain-name"), Values: []string{"ec2.internal"}}},
	})
	if err != nil {
		return err
	}
	if _, err := api.AssociateDhcpOptions(ctx, &ec2.AssociateDhcpOptionsInput{VpcId: vpcID, DhcpOptionsId: dhcp.DhcpOptions.DhcpOptionsId}); err != nil {
		return err
	}
	subnet, err := api.CreateSubnet(ctx, &ec2.CreateSubnetInput{
		VpcId: vpcID, CidrBlock: new("10.0.0.0/18"), AvailabilityZone: new(Zone),
		TagSpecifications: named(ec2types.ResourceTypeSubnet, SubnetName),
	})
	if err != nil {
		return err
	}
	group, err := api.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		VpcId: vpcID, GroupName: new(SecurityGroupName), Description: new("Nodes"),
		TagSpecifications: named(ec2types.ResourceTypeSecurityGroup, SecurityGroupName),
	})
	if err != nil {
		return err
	}
	s.Account = Account{VPC: *vpcID, Subnet: *subnet.Subnet.SubnetId, SecurityGroup: *group.GroupId}
	return nil
}

func named(kind ec2types.ResourceType, name string) []ec2types.TagSpecification {
	return []ec2types.TagSpecification{{ResourceType: kind, Tags: []ec2types.Tag{{Key: new("Name"), Value: &name}}}}
}
