# "mapi" is the input and "capi" the result, each as a change to base.yaml. A case with a blocker has no result.

# The providerSpec as people write it.
- name: the base
- name: the old provider apiVersion
  mapi: {provider: {apiVersion: awsproviderconfig.openshift.io/v1beta1}}
- name: no provider apiVersion or kind
  mapi: {provider: {apiVersion: null, kind: null}}
- name: an unknown provider apiVersion
  mapi: {provider: {apiVersion: awsproviderconfig.k8s.io/v1alpha1}}
  findings: [Warning NoEffect apiVersion]
- name: another cloud
  mapi: {provider: {kind: GCPMachineProviderSpec, ami: null, tags: [web]}}
  findings: [Blocker InvalidProviderSpec kind]
- name: another spelling of the kind
  mapi: {provider: {kind: AWSMachineProviderSpec}}
  findings: [Warning NoEffect kind]
- name: a quoted number in a list
  mapi: {provider: {blockDevices: [{ebs: {volumeSize: 120}}, {deviceName: /dev/xvdb, ebs: {VolumeSize: "500"}}]}}
  findings: ["Blocker InvalidProviderSpec blockDevices[1].ebs.VolumeSize"]
- name: a value of the wrong type
  mapi: {provider: {deviceIndex: first}}
  findings: [Blocker InvalidProviderSpec deviceIndex]
- name: provider metadata
  mapi: {provider: {metadata: {name: web}}}
  findings: [Warning NoEffect metadata]
- name: keys in the wrong case
  mapi: {provider: {publicIP: false, blockDevices: [{DeviceName: /dev/sdf, ebs: {volumeSize: 50}}]}}
  capi: {provider: {publicIP: false, nonRootVolumes: [{deviceName: /dev/sdf, size: 50}]}}
  findings: ["Warning WrongCase blockDevices[0].DeviceName", Warning WrongCase publicIP]
- name: unknown keys
  mapi: {provider: {userDataSecret: {namespace: elsewhere}, blockDevices: [{ebs: {volumeSize: 50, volumeType: gp3, throughput: 500}}]}}
  capi: {provider: {rootVolume: {size: 50, type: gp3}}}
  findings: ["Warning UnknownField blockDevices[0].ebs.throughput", Warning UnknownField userDataSecret.namespace]
- name: zero values
  mapi: {provider: {capacityReservationId: "", keyName: "", deviceIndex: 0, tags: [], cpuOptions: {}, blockDevices: [{ebs: {volumeSize: 50, iops: 0, kmsKey: {arn: ""}}}]}}
  capi: {provider: {rootVolume: {size: 50}}}
- name: all findings come at once
  mapi: {provider: {deviceIndex: 1, ami: {id: null}, colour: red}}
  findings: [Warning UnknownField colour, Blocker AMIWithoutID ami, Blocker NoCounterpart deviceIndex]

# Image, type, profile, key and user data.
- name: an image by filters
  mapi: {provider: {ami: {id: null, filters: [{name: "tag:os", values: [rhcos]}]}}}
  findings: [Blocker AMIWithoutID ami]
- name: an image by ID, ARN and filters
  mapi: {provider: {ami: {id: ami-2, arn: "arn:aws:ec2:us-east-1::image/ami-3", filters: [{name: "tag:os", values: [rhcos]}]}}}
  capi: {provider: {ami: {id: ami-2}}}
  findings: [Warning NoEffect ami.arn, Warning NoEffect ami.filters]
- name: instance type and confidential computing
  mapi: {provider: {instanceType: m6a.large, cpuOptions: {confidentialCompute: AMDEncryptedVirtualizationNestedPaging}}}
  capi: {provider: {instanceType: m6a.large, cpuOptions: {confidentialCompute: AMDEncryptedVirtualizationNestedPaging}}}
- name: no instance type
  mapi: {provider: {instanceType: null}}
  findings: [Blocker MissingField instanceType]
- name: unknown values
  mapi:
    provider: {cpuOptions: {confidentialCompute: TDX}, networkInterfaceType: SRIOV, marketType: Free, placement: {tenancy: shared}, metadataServiceOptions: {authentication: Maybe}}
  findings:
    - Blocker InvalidValue metadataServiceOptions.authentication
    - Blocker InvalidValue cpuOptions.confidentialCompute
    - Blocker InvalidValue networkInterfaceType
    - Blocker InvalidValue placement.tenancy
    - Blocker InvalidValue marketType
- name: an instance profile
  mapi: {provider: {iamInstanceProfile: {id: workers, arn: "arn:aws:iam::1:instance-profile/other", filters: [{name: a, values: [b]}]}}}
  capi: {provider: {iamInstanceProfile: workers}}
  findings: [Warning NoEffect iamInstanceProfile.arn, Warning NoEffect iamInstanceProfile.filters]
- name: a key pair
  mapi: {provider: {keyName: ops key}}
  capi: {provider: {sshKeyName: ops key}}
- name: no key pair although the AWSCluster has one
  awsCluster: {sshKeyName: cluster-key}
  capi: {provider: {sshKeyName: ""}}
- name: a key pair that CAPA rejects
  mapi: {provider: {keyName: " ops"}}
  findings: [Blocker InvalidValue keyName]
- name: other user data
  mapi: {provider: {userDataSecret: {name: gpu-user-data}}}
  capi: {machine: {spec: {bootstrap: {dataSecretName: gpu-user-data}}}}
- name: no user data
  mapi: {provider: {userDataSecret: null}}
  findings: [Warning Defaulted userDataSecret]

# Credentials.
- name: no credentials
  mapi: {provider: {credentialsSecret: null}}
- name: a copy of the default credentials
  mapi: {provider: {credentialsSecret: {name: copy}}}
- name: other credentials
  mapi: {provider: {credentialsSecret: {name: other}}}
  findings: [Blocker CredentialsDiffer credentialsSecret.name]
- name: credentials that cannot be read
  mapi: {provider: {credentialsSecret: {name: missing}}}
  findings: [Blocker CredentialsUnverified credentialsSecret.name]
- name: an AWSCluster with another identity
  awsCluster: {identityRef: {kind: AWSClusterRoleIdentity, name: tenant}}
  findings: [Blocker CredentialsDiffer AWSCluster.spec.identityRef]

# Tags.
- name: tags of the spec and of the cluster
  infrastructure: {resourceTags: [{key: team, value: platform}, {key: cost, value: shared}]}
  mapi: {provider: {tags: [{name: team, value: web}, {name: app, value: ""}, {name: team, value: late}]}}
  capi: {provider: {additionalTags: {team: web, app: ""}}}
  findings: ["Warning NoEffect tags[2]"]
  setFindings: [Warning VolumesTagged tags]
- name: a tag of the cluster that CAPA rejects
  infrastructure: {resourceTags: [{key: owner, value: "a,b"}]}
  findings: ["Blocker InvalidValue Infrastructure.status.platformStatus.aws.resourceTags[0]"]
- name: a service endpoint
  infrastructure: {serviceEndpoints: [{name: s3, url: "https://s3.example.com"}, {name: ec2, url: "https://ec2.example.com"}]}
  findings: ["Warning EndpointIgnored Infrastructure.status.platformStatus.aws.serviceEndpoints[1]"]
- name: tags that Machine API drops
  mapi: {provider: {tags: [{name: Name, value: web}, {name: kubernetes.io/cluster/other, value: owned}, {name: kubernetes.io/cluster/demo, value: owned}]}}
  findings: ["Warning NoEffect tags[0]", "Warning NoEffect tags[1]"]
- name: tags that CAPA rejects
  mapi: {provider: {tags: [{name: "aws:x", value: a}, {name: owner, value: "a,b"}, {name: "", value: a}]}}
  findings: ["Blocker InvalidValue tags[0]", "Blocker InvalidValue tags[1]", "Blocker InvalidValue tags[2]"]

# Network.
- name: an EFA interface
  mapi: {provider: {networkInterfaceType: EFA}}
  capi: {provider: {networkInterfaceType: efa}}
- name: an ENA interface
  mapi: {provider: {networkInterfaceType: ENA}}
  capi: {provider: {networkInterfaceType: interface}}
- name: security groups in every form
  mapi:
    provider:
      securityGroups:
        - filters: [{name: "tag:Name", values: [node, lb]}]
        - {id: sg-2, filters: [{name: a, values: [b]}]}
        - arn: arn:aws:ec2:us-east-1:1:security-group/sg-3
  capi: {provider: {additionalSecurityGroups: [{filters: [{name: "tag:Name", values: [node, lb]}]}, {id: sg-2}]}}
  findings: ["Warning NoEffect securityGroups[1].filters", "Warning NoEffect securityGroups[2].arn"]
- name: no zone, and a wildcard subnet filter
  mapi: {provider: {placement: {availabilityZone: null}, subnet: {id: null, filters: [{name: "tag:Name", values: ["demo-*"]}]}}}
  capi:
    provider: {subnet: {id: null, filters: [{name: "tag:Name", values: ["demo-*"]}]}}
    machine: {spec: {failureDomain: null}}
- name: a subnet by ARN
  mapi: {provider: {subnet: {id: null, arn: "arn:aws:ec2:us-east-1:1:subnet/subnet-1"}}}
  findings: [Warning NoEffect subnet.arn, Blocker MissingField subnet]
- name: a filter without values
  mapi: {provider: {securityGroups: [{filters: [{name: "tag:Name"}]}]}}
  findings: ["Blocker MissingField securityGroups[0].filters[0].values"]
- name: a public IP in an unlisted subnet
  mapi: {provider: {publicIp: true}}
  findings: [Blocker PublicSubnetUnlisted publicIp]
- name: a public IP in a listed subnet
  awsCluster: {network: {subnets: [{id: subnet-1, isPublic: true}]}}
  mapi: {provider: {publicIp: true}}
  capi: {provider: {publicIP: true}}
- name: a public IP in a Wavelength Zone
  awsCluster: {network: {subnets: [{id: subnet-1, isPublic: true}]}}
  mapi: {provider: {publicIp: true, placement: {availabilityZone: us-east-1-wl1-bos-wlz-1}}}
  findings: [Blocker NoCounterpart publicIp]
- name: a public IP in a subnet that the AWSCluster places in a Wavelength Zone
  awsCluster: {network: {subnets: [{id: subnet-1, isPublic: true, availabilityZone: us-east-1-foe-wlz-1a}]}}
  mapi: {provider: {publicIp: true, placement: {availabilityZone: null}}}
  findings: [Blocker NoCounterpart publicIp]
- name: a subnet in another zone
  awsCluster: {network: {subnets: [{id: subnet-1, availabilityZone: us-east-1c}]}}
  findings: [Blocker InvalidValue placement.availabilityZone]
- name: dual stack with IPv6 first
  infrastructure: {ipFamily: DualStackIPv6Primary}
  capi:
    provider:
      assignPrimaryIPv6: enabled
      privateDnsName: &dns {hostnameType: resource-name, enableResourceNameDnsARecord: true, enableResourceNameDnsAAAARecord: true}
      instanceMetadataOptions: {httpProtocolIpv6: enabled}
- name: dual stack with IPv4 first
  infrastructure: {ipFamily: DualStackIPv4Primary}
  capi: {provider: {assignPrimaryIPv6: disabled, privateDnsName: *dns, instanceMetadataOptions: {httpProtocolIpv6: enabled}}}
- name: a worker with a load balancer
  mapi: {provider: {loadBalancers: [{name: ingress, type: classic}]}}
  findings: [Blocker LoadBalancerMismatch loadBalancers]

# The control plane.
- name: a control-plane Machine
  only: Machine
  awsCluster: &balancers
    controlPlaneLoadBalancer: {name: demo-int, loadBalancerType: nlb}
    secondaryControlPlaneLoadBalancer: {name: demo-ext, loadBalancerType: nlb}
  mapi:
    provider: {loadBalancers: [{name: demo-ext, type: network}, {name: demo-int, type: network}]}
    machine: &master {metadata: {labels: {machine.openshift.io/cluster-api-machine-role: master}}}
  capi:
    machine:
      metadata:
        labels: {machine.openshift.io/cluster-api-machine-role: master, node-role.kubernetes.io/master: "", cluster.x-k8s.io/control-plane: ""}
- name: a control-plane Machine with other load balancers
  only: Machine
  awsCluster: *balancers
  mapi:
    provider: {loadBalancers: [{name: demo-int, type: network}, {name: demo-ext, type: classic}]}
    machine: *master
  findings: ["Blocker LoadBalancerMismatch loadBalancers[1]", Blocker LoadBalancerMismatch loadBalancers]
- name: a control-plane Machine, known by its owner
  only: Machine
  mapi:
    machine:
      metadata: {ownerReferences: [{apiVersion: machine.openshift.io/v1, kind: ControlPlaneMachineSet, name: cluster, uid: "1"}]}
  capi: {machine: {metadata: {labels: {node-role.kubernetes.io/master: "", cluster.x-k8s.io/control-plane: ""}}}}

# Volumes.
- name: a data volume before the root volume
  mapi:
    provider:
      blockDevices:
        - {deviceName: /dev/sdf, ebs: {volumeSize: 500, volumeType: io2, iops: 9000, encrypted: true, kmsKey: {arn: "arn:aws:kms:us-east-1:1:key/k"}}}
        - {ebs: {volumeSize: 120, volumeType: gp3, iops: 4000, throughputMib: 250, encrypted: false, deleteOnTermination: true}}
  capi:
    provider:
      rootVolume: {size: 120, type: gp3, iops: 4000, throughput: 250, encrypted: false}
      nonRootVolumes: [{deviceName: /dev/sdf, size: 500, type: io2, iops: 9000, encrypted: true, encryptionKey: "arn:aws:kms:us-east-1:1:key/k"}]
  setFindings: ["Warning RightsDiffer blockDevices[0].ebs.kmsKey"]
- name: IOPS and throughput on gp2
  mapi: {provider: {blockDevices: [{ebs: {volumeSize: 120, volumeType: gp2, iops: 3000, throughputMib: 250}}]}}
  capi: {provider: {rootVolume: {size: 120, type: gp2}}}
  findings: ["Warning NoEffect blockDevices[0].ebs.iops", "Warning NoEffect blockDevices[0].ebs.throughputMib"]
- name: a key by ID, ARN and filters, without encryption
  mapi: {provider: {blockDevices: [{ebs: {volumeSize: 120, kmsKey: {id: k, arn: "arn:other", filters: [{name: a, values: [b]}]}}}]}}
  capi: {provider: {rootVolume: {size: 120, encryptionKey: k}}}
  findings: ["Warning NoEffect blockDevices[0].ebs.kmsKey.arn", "Warning NoEffect blockDevices[0].ebs.kmsKey.filters", "Warning LaunchDiffers blockDevices[0].ebs.encrypted"]
  setFindings: ["Warning RightsDiffer blockDevices[0].ebs.kmsKey"]
- name: devices that are not EBS
  mapi: {provider: {blockDevices: [{deviceName: /dev/sdb, virtualName: ephemeral0}, {noDevice: "", virtualName: root, ebs: {volumeSize: 120}}]}}
  capi: {provider: {rootVolume: {size: 120}}}
  findings: ["Warning NoEffect blockDevices[0]", "Warning NoEffect blockDevices[1].noDevice", "Warning NoEffect blockDevices[1].virtualName"]
- name: a root volume that is to outlive its instance
  mapi: {provider: {blockDevices: [{ebs: {volumeSize: 120, deleteOnTermination: false}}]}}
  capi: {provider: {rootVolume: {size: 120}}}
  findings: ["Warning NoEffect blockDevices[0].ebs.deleteOnTermination"]
- name: a data volume that is to outlive its instance
  mapi: {provider: {blockDevices: [{deviceName: /dev/sdf, ebs: {volumeSize: 120, deleteOnTermination: false}}]}}
  findings: ["Blocker NoCounterpart blockDevices[0].ebs.deleteOnTermination"]
- name: volumes that CAPA rejects
  mapi:
    provider:
      blockDevices:
        - {ebs: {volumeType: gp3, throughputMib: 4000}}
        - {ebs: {volumeSize: 120}}
        - {deviceName: /dev/sdf, ebs: {volumeSize: 4, volumeType: io1}}
  findings:
    - Blocker InvalidValue blockDevices[0].ebs.throughputMib
    - Blocker MissingField blockDevices[0].ebs.volumeSize
    - Blocker MissingField blockDevices[1].deviceName
    - Blocker InvalidValue blockDevices[2].ebs.volumeSize
    - Blocker MissingField blockDevices[2].ebs.iops

# Placement.
- name: no region
  mapi: {provider: {placement: {region: null}}}
- name: another region
  mapi: {provider: {placement: {region: eu-west-1}}}
  findings: [Blocker ClusterMismatch placement.region]
- name: dedicated tenancy in a partition
  mapi: {provider: {placement: {tenancy: dedicated}, placementGroupName: spread, placementGroupPartition: 3}}
  capi: {provider: {tenancy: dedicated, placementGroupName: spread, placementGroupPartition: 3}}
- name: a partition without a group
  mapi: {provider: {placementGroupPartition: 3}}
  findings: [Blocker InvalidValue placementGroupPartition]
- name: a partition out of range
  mapi: {provider: {placementGroupName: spread, placementGroupPartition: 8}}
  findings: [Blocker InvalidValue placementGroupPartition]
- name: any host
  mapi: {provider: {placement: {tenancy: host, host: {affinity: AnyAvailable}}}}
  capi: {provider: {tenancy: host}}
- name: a given host, and a placement group
  mapi: {provider: {placementGroupName: spread, placement: {tenancy: host, host: {affinity: DedicatedHost, dedicatedHost: {id: h-0123456789abcdef0}}}}}
  capi: {provider: {tenancy: host, hostAffinity: host, hostID: h-0123456789abcdef0}}
  findings: [Warning NoEffect placementGroupName]
- name: a host of its own
  mapi:
    provider:
      placement:
        tenancy: host
        host: {affinity: DedicatedHost, dedicatedHost: {allocationStrategy: Dynamic, dynamicHostAllocation: {tags: [{name: b, value: "1"}, {name: a, value: "2"}]}}}
  capi: {provider: {tenancy: host, hostAffinity: host, dynamicHostAllocation: {tags: {a: "2", b: "1"}}}}
- name: a host of its own, without tags
  mapi: {provider: {placement: {tenancy: host, host: {affinity: DedicatedHost, dedicatedHost: {allocationStrategy: Dynamic}}}}}
  capi: {provider: {tenancy: host, hostAffinity: host, dynamicHostAllocation: {}}}
- name: a host of its own, without affinity
  mapi: {provider: {placement: {tenancy: host, host: {affinity: AnyAvailable, dedicatedHost: {allocationStrategy: Dynamic}}}}}
  findings: [Blocker InvalidValue placement.host.affinity]
- name: a short host ID
  mapi: {provider: {placement: {tenancy: host, host: {affinity: DedicatedHost, dedicatedHost: {id: h-01234567}}}}}
  findings: [Blocker InvalidValue placement.host.dedicatedHost.id]
- name: affinity without a host
  mapi: {provider: {placement: {tenancy: host, host: {affinity: DedicatedHost}}}}
  findings: [Blocker MissingField placement.host.dedicatedHost]
- name: a host without its tenancy
  mapi: {provider: {placement: {host: {affinity: AnyAvailable}}}}
  findings: [Blocker InvalidValue placement.host]

# Markets.
- name: spot at any price
  mapi: {provider: {spotMarketOptions: {}}}
  capi: {provider: {spotMarketOptions: {}}, machine: &spot {metadata: {labels: {machine.openshift.io/interruptible-instance: ""}}}}
- name: a spot price as a number
  mapi: {provider: {marketType: Spot, spotMarketOptions: {maxPrice: 0.05}}}
  capi: {provider: {marketType: Spot, spotMarketOptions: {maxPrice: "0.05"}}, machine: *spot}
- name: a capacity block
  mapi: {provider: {marketType: CapacityBlock, capacityReservationId: cr-0123456789abcdef0}}
  capi: {provider: {marketType: CapacityBlock, capacityReservationId: cr-0123456789abcdef0}}
- name: a capacity block without a reservation
  mapi: {provider: {marketType: CapacityBlock}}
  findings: [Blocker MissingField capacityReservationId]
- name: spot with a reservation
  mapi: {provider: {spotMarketOptions: {}, capacityReservationId: cr-0123456789abcdef0}}
  findings: [Blocker InvalidValue capacityReservationId]
- name: spot on demand
  mapi: {provider: {spotMarketOptions: {}, marketType: OnDemand}}
  findings: [Blocker InvalidValue marketType]

# The instance and its metadata service.
- name: IMDSv1 allowed
  mapi: {provider: {metadataServiceOptions: {authentication: Optional}}}
  capi: {provider: {instanceMetadataOptions: {httpTokens: optional}}}
- name: a template that leaves the metadata service unset
  only: MachineSet
  mapi: {provider: {metadataServiceOptions: null}}
  capi: {provider: {instanceMetadataOptions: null}}
  findings: [Warning MetadataOptionsUnset metadataServiceOptions.authentication]
- name: a running Machine whose instance enforces IMDSv2 unasked
  only: Machine
  mapi:
    provider: {metadataServiceOptions: null, publicIp: true}
    machine:
      metadata:
        labels: {machine.openshift.io/instance-type: m6i.large, machine.openshift.io/region: us-east-1, machine.openshift.io/zone: us-east-1a}
        annotations:
          machine.openshift.io/instance-state: running
          machine-handover.io/metadata-options: '{"version":1,"httpTokens":"required","httpPutResponseHopLimit":2}'
      spec: {providerID: "aws:///us-east-1a/i-1"}
  capi:
    provider: {providerID: "aws:///us-east-1a/i-1", instanceID: i-1, publicIP: true, instanceMetadataOptions: {httpPutResponseHopLimit: 2}}
    machine: {spec: {providerID: "aws:///us-east-1a/i-1"}}
  findings: [Warning PublicSubnetUnlisted publicIp]
- name: a damaged record of the metadata options
  only: Machine
  mapi: {machine: {metadata: {annotations: {machine-handover.io/metadata-options: "{"}}}}
  findings: ["Blocker InvalidValue metadata.annotations[machine-handover.io/metadata-options]"]
- name: a providerID that names no instance
  mapi: {machine: {spec: {providerID: "aws:///us-east-1a"}}}
  findings: [Blocker InvalidValue spec.providerID]

# Labels, annotations, hooks and taints.
- name: a Node role that only the Machine has
  mapi:
    machine:
      metadata: {labels: {node-role.kubernetes.io/infra: "", node-role.kubernetes.io/gpu: ""}}
      spec: {metadata: {labels: {node-role.kubernetes.io/gpu: ""}}}
  capi: {machine: {metadata: {labels: {node-role.kubernetes.io/gpu: ""}}}}
  findings: ["Warning NoEffect metadata.labels[node-role.kubernetes.io/infra]"]
- name: a set of Windows Machines that Hive keeps
  only: MachineSet
  mapi:
    machine: &windows {metadata: {labels: {machine.openshift.io/os-id: Windows}}}
    set: &hive {metadata: {labels: {hive.openshift.io/machine-pool: windows}}}
  capi: {machine: *windows, set: *hive}
  findings:
    - Warning OperatorNeedsMachineAPI metadata.labels[machine.openshift.io/os-id]
    - Warning OperatorNeedsMachineAPI metadata.labels[hive.openshift.io/machine-pool]
- name: an autoscaled set with Node labels and an option
  only: MachineSet
  mapi:
    machine: {spec: {metadata: {labels: {pool: render}}}}
    set:
      metadata:
        annotations:
          machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "8"
          machine.openshift.io/autoscaling-options-scaledownunneededtime: 5m
          capacity.cluster-autoscaler.kubernetes.io/labels: kubernetes.io/arch=arm64
  capi:
    machine: {metadata: {labels: {pool: render}}}
    set:
      metadata:
        annotations:
          cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "8"
          cluster.x-k8s.io/autoscaling-options-scaledownunneededtime: 5m
          capacity.cluster-autoscaler.kubernetes.io/labels: kubernetes.io/arch=arm64,pool=render
          machine-handover.io/derived: v1;pool=render;
- name: roles and Node metadata
  mapi:
    machine:
      metadata:
        labels: {machine.openshift.io/cluster-api-machine-role: infra, machine.openshift.io/cluster-api-machine-type: worker, role: plain}
        annotations: {note: machine}
      spec: {metadata: {labels: {gpu: "true"}, annotations: {rack: "7"}}}
  capi:
    machine:
      metadata:
        labels:
          machine.openshift.io/cluster-api-machine-role: infra
          machine.openshift.io/cluster-api-machine-type: worker
          role: plain
          gpu: "true"
        annotations: {note: machine, rack: "7"}
- name: one label with two values
  mapi: {machine: {metadata: {labels: {tier: a}}, spec: {metadata: {labels: {tier: b}}}}}
  findings: ["Blocker MetadataConflict spec.metadata.labels[tier]"]
- name: an annotation that would act only after a handover
  mapi: {machine: {metadata: {annotations: {cluster.x-k8s.io/delete-machine: "yes"}}}}
  findings: ["Warning NoEffect metadata.annotations[cluster.x-k8s.io/delete-machine]"]
- name: names and owners for the Node
  mapi: {machine: {spec: {metadata: &names {name: a, generateName: b, namespace: c, ownerReferences: [{apiVersion: v1, kind: Node, name: d, uid: "1"}]}}}}
  findings: [Warning NoEffect spec.metadata.name, Warning NoEffect spec.metadata.generateName, Warning NoEffect spec.metadata.namespace, Warning NoEffect spec.metadata.ownerReferences]
- name: names and owners in the template
  only: MachineSet
  mapi: {machine: {metadata: *names}}
  findings: [Warning NoEffect metadata.name, Warning NoEffect metadata.generateName, Warning NoEffect metadata.namespace, Warning NoEffect metadata.ownerReferences]
- name: a delete mark and the drain exclusion
  mapi: {machine: {metadata: {annotations: {machine.openshift.io/delete-machine: "yes", machine.openshift.io/exclude-node-draining: ""}}}}
  capi:
    machine:
      metadata:
        annotations:
          cluster.x-k8s.io/delete-machine: "yes"
          machine.openshift.io/exclude-node-draining: ""
          machine.cluster.x-k8s.io/exclude-node-draining: machine.openshift.io/exclude-node-draining
          machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach: machine.openshift.io/exclude-node-draining
- name: a zone that only the Machine has
  mapi: {machine: {metadata: {labels: {topology.kubernetes.io/zone: elsewhere}}}}
  findings: ["Warning NoEffect metadata.labels[topology.kubernetes.io/zone]"]
- name: the old delete mark
  mapi: {machine: {metadata: {annotations: {machine.openshift.io/cluster-api-delete-machine: old}}}}
  capi: {machine: {metadata: {annotations: {cluster.x-k8s.io/delete-machine: old}}}}
- name: an empty delete mark
  mapi: {machine: {metadata: {annotations: {machine.openshift.io/delete-machine: ""}}}}
- name: hooks
  mapi:
    machine:
      spec:
        lifecycleHooks:
          preDrain: [{name: quorum, owner: etcd}, {name: example.com/backup, owner: storage}]
          preTerminate: [{name: logs, owner: collector}]
  capi:
    machine:
      metadata:
        annotations:
          pre-drain.delete.hook.machine.cluster.x-k8s.io/quorum: etcd
          pre-drain.delete.hook.machine.cluster.x-k8s.io/example.com_._backup: storage
          pre-terminate.delete.hook.machine.cluster.x-k8s.io/logs: collector
- name: a hook with a long name
  mapi: {machine: {spec: {lifecycleHooks: {preDrain: [{name: storage.operators.example.com/wait-for-the-last-replica-to-move-away, owner: storage}]}}}}
  findings: ["Blocker InvalidValue spec.lifecycleHooks.preDrain[0].name"]
- name: taints
  mapi:
    machine:
      spec:
        taints:
          - {key: nvidia.com/gpu, value: "true", effect: NoSchedule}
          - {key: node-role.kubernetes.io/infra, effect: NoExecute, timeAdded: "2026-01-02T03:04:05Z"}
          - {key: nvidia.com/gpu, value: again, effect: NoSchedule}
  capi:
    machine:
      spec:
        taints:
          - {key: nvidia.com/gpu, value: "true", effect: NoSchedule, propagation: Always}
          - {key: node-role.kubernetes.io/infra, effect: NoExecute, propagation: Always}
  findings: ["Warning NoEffect spec.taints[1].timeAdded", "Warning NoEffect spec.taints[2]"]
- name: taints that Cluster API rejects
  mapi:
    machine:
      spec:
        taints:
          - {key: node.kubernetes.io/unschedulable, effect: NoSchedule}
          - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
          - {key: gpu, effect: Never}
  findings: ["Blocker InvalidValue spec.taints[0].key", "Blocker InvalidValue spec.taints[1].key", "Blocker InvalidValue spec.taints[2]"]

# Sets.
- name: scaling settings
  only: MachineSet
  mapi: {set: {spec: {replicas: 0, minReadySeconds: 30, deletePolicy: Oldest}}}
  capi:
    set: {spec: {replicas: 0, deletion: {order: Oldest}}}
    machine: {spec: {minReadySeconds: 30}}
- name: an autoscaled set without replicas
  only: MachineSet
  mapi:
    set:
      metadata:
        annotations:
          machine.openshift.io/cluster-api-autoscaler-node-group-min-size: "0"
          machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "9"
          machine.openshift.io/vCPU: "2"
          machine.openshift.io/memoryMb: "8192"
          machine.openshift.io/GPU: "1"
          capacity.cluster-autoscaler.kubernetes.io/labels: kubernetes.io/arch=amd64
      spec: {replicas: null}
  capi:
    set:
      metadata:
        annotations:
          cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
          cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "9"
          machine.openshift.io/vCPU: "2"
          machine.openshift.io/memoryMb: "8192"
          machine.openshift.io/GPU: "1"
          capacity.cluster-autoscaler.kubernetes.io/cpu: "2"
          capacity.cluster-autoscaler.kubernetes.io/memory: 8192Mi
          capacity.cluster-autoscaler.kubernetes.io/gpu-count: "1"
          capacity.cluster-autoscaler.kubernetes.io/labels: kubernetes.io/arch=amd64
      spec: {replicas: null}
- name: the label by which Argo CD would claim the mirror
  only: MachineSet
  mapi: {set: {metadata: {labels: {app.kubernetes.io/instance: fleet, team: web}}}}
  capi: {set: {metadata: {labels: {team: web}}}}
- name: a selector that names another set, with an expression
  only: MachineSet
  mapi:
    machine: &otherSet {metadata: {labels: {machine.openshift.io/cluster-api-machineset: other}}}
    set: &otherSelector
      spec:
        selector:
          matchLabels: {machine.openshift.io/cluster-api-machineset: other}
          matchExpressions: [{key: machine.openshift.io/cluster-api-machineset, operator: In, values: [other]}]
  capi: {machine: *otherSet, set: *otherSelector}
- name: a selector that Cluster API stores but cannot act on
  only: MachineSet
  mapi: {set: {spec: {selector: {matchExpressions: [{key: tier, operator: NotIn, values: [db]}]}}}}
  findings: ["Blocker SelectorMismatch spec.selector.matchExpressions[0]"]
- name: a selector that the Node's labels would break
  only: MachineSet
  mapi:
    machine: {spec: {metadata: {labels: {tier: db}}}}
    set: {spec: {selector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}}}
  findings: [Blocker SelectorMismatch spec.selector, "Blocker SelectorMismatch spec.selector.matchExpressions[0]"]
- name: a selector by zone
  only: MachineSet
  mapi:
    machine: {metadata: {labels: {machine.openshift.io/zone: us-east-1a}}}
    set: {spec: {selector: {matchLabels: {machine.openshift.io/zone: us-east-1a}}}}
  findings: [Blocker SelectorMismatch spec.selector]
- name: no selector
  only: MachineSet
  mapi: {set: {spec: {selector: null}}}
  findings: [Blocker SelectorMismatch spec.selector]
