# "capi" is the input and "mapi" the result, each as a change to base.yaml. A case with a blocker has no result.

# What both APIs have.
- name: the base
- name: image, type, profile, key and user data
  capi:
    provider: {ami: {id: ami-2}, instanceType: m6a.large, iamInstanceProfile: workers, sshKeyName: ops, cpuOptions: {confidentialCompute: Disabled}}
    machine: {spec: {bootstrap: {dataSecretName: gpu-user-data}}}
  mapi:
    provider:
      {ami: {id: ami-2}, instanceType: m6a.large, iamInstanceProfile: {id: workers}, keyName: ops, cpuOptions: {confidentialCompute: Disabled}, userDataSecret: {name: gpu-user-data}}
- name: the AWSCluster's key pair
  awsCluster: {sshKeyName: cluster-key}
  mapi: {provider: {keyName: cluster-key}}
- name: tags, without those that Machine API adds
  infrastructure: {resourceTags: [{key: cost, value: shared}]}
  capi: {provider: {additionalTags: {team: web, app: shop, cost: shared, kubernetes.io/cluster/demo: owned}}}
  mapi: {provider: {tags: [{name: app, value: shop}, {name: team, value: web}]}}
- name: the network
  capi:
    provider:
      publicIP: false
      networkInterfaceType: efa
      subnet: &byFilter {id: null, filters: [{name: "tag:Name", values: [private]}]}
      additionalSecurityGroups: &groups [{filters: [{name: "tag:Name", values: [node]}]}, {id: sg-2}]
    machine: {spec: {failureDomain: us-east-1b}}
  mapi: {provider: {publicIp: false, networkInterfaceType: EFA, subnet: *byFilter, securityGroups: *groups, placement: {availabilityZone: us-east-1b}}}
- name: volumes
  capi:
    provider:
      rootVolume: {deviceName: /dev/xvda, size: 120, type: gp3, iops: 4000, throughput: 250, encrypted: false, encryptionKey: k}
      nonRootVolumes: [{deviceName: /dev/sdf, size: 50, type: gp3, iops: 3000, throughput: 125, encrypted: true, encryptionKey: "arn:k"}]
  mapi:
    provider:
      blockDevices:
        - {ebs: {volumeSize: 120, volumeType: gp3, iops: 4000, throughputMib: 250, encrypted: true, kmsKey: {id: k}}}
        - {deviceName: /dev/sdf, ebs: {volumeSize: 50, volumeType: gp3, iops: 3000, throughputMib: 125, encrypted: true, kmsKey: {arn: "arn:k"}}}
  findings: [Warning NoEffect rootVolume.deviceName]
- name: a throughput that would overflow
  capi: {provider: {nonRootVolumes: [{deviceName: /dev/sdf, size: 50, type: gp3, throughput: 4294967421}]}}
  findings: ["Blocker InvalidValue nonRootVolumes[0].throughput"]
- name: spot in a partition
  capi: {provider: &spot {marketType: Spot, spotMarketOptions: {maxPrice: "0.1"}, placementGroupName: spread, placementGroupPartition: 2}}
  mapi: {provider: *spot}
- name: a reservation on any host
  capi: {provider: {capacityReservationId: cr-0123456789abcdef0, tenancy: host}}
  mapi: {provider: {capacityReservationId: cr-0123456789abcdef0, placement: {tenancy: host}}}
- name: a given host
  capi: {provider: {tenancy: host, hostID: h-0123456789abcdef0}}
  mapi: {provider: {placement: {tenancy: host, host: {affinity: AnyAvailable, dedicatedHost: {allocationStrategy: UserProvided, id: h-0123456789abcdef0}}}}}
- name: a host of its own
  capi: {provider: {tenancy: host, hostAffinity: host, dynamicHostAllocation: {tags: {b: "1", a: "2"}}}}
  mapi:
    provider:
      placement:
        tenancy: host
        host: {affinity: DedicatedHost, dedicatedHost: {allocationStrategy: Dynamic, dynamicHostAllocation: {tags: [{name: a, value: "2"}, {name: b, value: "1"}]}}}
- name: no metadata options
  capi: {provider: {instanceMetadataOptions: null}}
  mapi: {provider: {metadataServiceOptions: null}}
- name: a running Machine with a tuned metadata service
  only: Machine
  capi:
    provider: {providerID: "aws:///us-east-1a/i-1", instanceID: i-1, instanceMetadataOptions: {httpTokens: optional, httpPutResponseHopLimit: 3}}
    machine: {spec: {providerID: "aws:///us-east-1a/i-1"}}
  mapi:
    provider: {metadataServiceOptions: null}
    machine:
      metadata:
        labels: {machine.openshift.io/instance-type: m6i.large, machine.openshift.io/region: us-east-1, machine.openshift.io/zone: us-east-1a}
        annotations:
          machine-handover.io/metadata-options: '{"version":1,"httpTokens":"optional","httpEndpoint":"enabled","httpPutResponseHopLimit":3,"httpProtocolIpv6":"disabled","instanceMetadataTags":"disabled"}'
      spec: {providerID: "aws:///us-east-1a/i-1"}
- name: roles, labels and annotations
  capi:
    machine:
      metadata:
        labels: &labels {node-role.kubernetes.io/infra: "", node-role.kubernetes.io/worker: "", node.cluster.x-k8s.io/pool: a}
        annotations: {rack: "7", cluster.x-k8s.io/skip-remediation: ""}
  mapi:
    machine:
      metadata:
        labels: {<<: *labels, machine.openshift.io/cluster-api-machine-role: infra, machine.openshift.io/cluster-api-machine-type: infra}
        annotations: {rack: "7"}
      spec: {metadata: {labels: *labels, annotations: {rack: "7"}}}
  findings: ["Warning NoEffect metadata.annotations[cluster.x-k8s.io/skip-remediation]"]
- name: marks and hooks without values
  capi:
    machine:
      metadata:
        annotations:
          cluster.x-k8s.io/delete-machine: ""
          machine.cluster.x-k8s.io/exclude-node-draining: ""
          pre-drain.delete.hook.machine.cluster.x-k8s.io/example.com_._backup: ""
          pre-terminate.delete.hook.machine.cluster.x-k8s.io/logs: collector
  mapi:
    machine:
      metadata: {annotations: {machine.openshift.io/delete-machine: "true", machine.openshift.io/exclude-node-draining: ""}}
      spec: {lifecycleHooks: {preDrain: [{name: example.com/backup, owner: cluster-api}], preTerminate: [{name: logs, owner: collector}]}}
- name: the label of a Local Zone
  capi: {machine: {metadata: {labels: {machine.openshift.io/zone-type: local-zone}}}}
  mapi: {machine: {metadata: {labels: {machine.openshift.io/zone-type: local-zone}}, spec: {metadata: {labels: {machine.openshift.io/zone-type: local-zone}}}}}
- name: a hook with a short name
  capi: {machine: {metadata: {annotations: {pre-drain.delete.hook.machine.cluster.x-k8s.io/a: owner}}}}
  findings: ["Blocker InvalidValue metadata.annotations[pre-drain.delete.hook.machine.cluster.x-k8s.io/a]"]
- name: a taint
  capi: {machine: {spec: {taints: [{key: gpu, value: "true", effect: NoSchedule, propagation: Always}]}}}
  mapi: {machine: {spec: {taints: [{key: gpu, value: "true", effect: NoSchedule}]}}}
- name: scaling settings
  only: MachineSet
  capi:
    set:
      metadata: {labels: {team: web}, annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "9"}}
      spec: {replicas: 5, deletion: {order: Newest}, selector: &expression {matchExpressions: [{key: machine.openshift.io/cluster-api-machineset, operator: In, values: [web]}]}}
    machine: {spec: {minReadySeconds: 30, deletion: {nodeDeletionTimeoutSeconds: 10}}}
  mapi:
    set:
      metadata: {labels: {team: web}, annotations: {machine.openshift.io/cluster-api-autoscaler-node-group-max-size: "9"}}
      spec: {replicas: 5, deletePolicy: Newest, minReadySeconds: 30, selector: *expression}
- name: a set with only Cluster API's labels
  only: MachineSet
  capi:
    set: {spec: {selector: {matchLabels: {machine.openshift.io/cluster-api-machineset: null, cluster.x-k8s.io/set-name: web}}}}
    machine:
      metadata:
        labels: {machine.openshift.io/cluster-api-machineset: null, machine.openshift.io/cluster-api-cluster: null, cluster.x-k8s.io/set-name: web}

# What Machine API cannot do.
- name: another Cluster
  capi: {machine: {spec: {clusterName: tenant}}, set: {spec: {clusterName: tenant}}}
  findings: [Blocker ClusterMismatch spec.clusterName]
- name: an AWSCluster with another identity
  awsCluster: {identityRef: {kind: AWSClusterStaticIdentity, name: tenant}}
  findings: [Blocker CredentialsDiffer AWSCluster.spec.identityRef]
- name: nothing to launch with
  capi:
    provider: {ami: {id: null}, subnet: null, additionalSecurityGroups: null}
    machine: {spec: {bootstrap: {dataSecretName: null}}}
  findings: [Blocker AMIWithoutID ami, Blocker MissingField spec.bootstrap.dataSecretName, Blocker MissingField additionalSecurityGroups, Blocker MissingField subnet]
- name: a selector by a label that stays with Cluster API
  only: MachineSet
  capi:
    set: {spec: {selector: {matchLabels: {cluster.x-k8s.io/deployment-name: web}}}}
    machine: {metadata: {labels: {cluster.x-k8s.io/deployment-name: web}}}
  findings: ["Warning NoEffect metadata.labels[cluster.x-k8s.io/deployment-name]", Blocker SelectorMismatch spec.selector]
- name: settings that act on a running Machine
  capi:
    provider:
      cloudInit: {secureSecretsBackend: ssm-parameter-store}
      networkInterfaces: [eni-1]
      securityGroupOverrides: {node: sg-9}
      elasticIpPool: {publicIpv4Pool: ipv4pool-ec2-1}
    machine:
      spec:
        version: v1.34.0
        readinessGates: [{conditionType: Warm}]
        taints: [{key: starting, effect: NoSchedule, propagation: OnInitialization}]
        deletion: {nodeDrainTimeoutSeconds: 60, nodeVolumeDetachTimeoutSeconds: 60, nodeDeletionTimeoutSeconds: 60}
  findings:
    - Blocker NoCounterpart spec.taints[0].propagation
    - Blocker NoCounterpart spec.version
    - Blocker NoCounterpart spec.readinessGates
    - Blocker NoCounterpart spec.deletion.nodeDrainTimeoutSeconds
    - Blocker NoCounterpart spec.deletion.nodeVolumeDetachTimeoutSeconds
    - Blocker NoCounterpart spec.deletion.nodeDeletionTimeoutSeconds
    - Blocker NoCounterpart cloudInit
    - Blocker NoCounterpart networkInterfaces
    - Blocker NoCounterpart securityGroupOverrides
    - Blocker NoCounterpart elasticIpPool
- name: launch settings in a template
  only: MachineSet
  capi:
    provider:
      ignition: {proxy: {httpProxy: "http://proxy"}, tls: {certificateAuthorities: ["s3://ca"]}}
      capacityReservationPreference: None
      cpuOptions: {nestedVirtualization: enabled}
      additionalTags: {Name: web}
      privateDnsName: {hostnameType: resource-name}
      assignPrimaryIPv6: enabled
      tenancy: host
      hostAffinity: host
    machine: {spec: {bootstrap: {configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: Config, name: web}}}}
    set: {spec: {machineNaming: {template: "web-{{ .random }}"}}}
  findings:
    - Blocker NoCounterpart spec.bootstrap.configRef
    - Blocker NoCounterpart spec.machineNaming
    - Blocker NoCounterpart ignition.proxy
    - Blocker NoCounterpart ignition.tls
    - Blocker NoCounterpart capacityReservationPreference
    - Blocker NoCounterpart cpuOptions.nestedVirtualization
    - Blocker NoCounterpart additionalTags[Name]
    - Blocker NoCounterpart privateDnsName
    - Blocker NoCounterpart assignPrimaryIPv6
    - Blocker NoCounterpart hostAffinity
- name: settings that change nothing
  capi:
    provider:
      uncompressedUserData: true
      capacityReservationPreference: Open
      cpuOptions: {nestedVirtualization: disabled}
      privateDnsName: {}
      elasticIpPool: {}
- name: a preference for the reservation that is named
  capi: {provider: {capacityReservationId: cr-0aa11bb22cc33dd44, capacityReservationPreference: CapacityReservationsOnly}}
  mapi: {provider: {capacityReservationId: cr-0aa11bb22cc33dd44}}
- name: a preference for any reservation
  only: MachineSet
  capi: {provider: {capacityReservationPreference: CapacityReservationsOnly}}
  findings: [Blocker NoCounterpart capacityReservationPreference]
- name: launch settings in a Machine
  only: Machine
  capi:
    provider: {capacityReservationPreference: None, instanceMetadataOptions: {instanceMetadataTags: enabled}}
    machine: {spec: {minReadySeconds: 30}}
  findings: [Warning NoEffect spec.minReadySeconds, Warning NoEffect capacityReservationPreference, Warning NoEffect instanceMetadataOptions.instanceMetadataTags]
- name: a template that tunes the metadata service
  only: MachineSet
  capi: {provider: {instanceMetadataOptions: {httpEndpoint: disabled, httpPutResponseHopLimit: 2, httpProtocolIpv6: enabled, instanceMetadataTags: enabled}}}
  findings:
    - Blocker NoCounterpart instanceMetadataOptions.httpEndpoint
    - Blocker NoCounterpart instanceMetadataOptions.httpPutResponseHopLimit
    - Blocker NoCounterpart instanceMetadataOptions.httpProtocolIpv6
    - Blocker NoCounterpart instanceMetadataOptions.instanceMetadataTags
- name: consent to one loss of two
  only: MachineSet
  capi:
    provider: {instanceMetadataOptions: {httpPutResponseHopLimit: 2, instanceMetadataTags: enabled}}
    set: {metadata: {annotations: {machine-handover.io/accept-loss: httpPutResponseHopLimit}}}
  findings: [Warning LossAccepted instanceMetadataOptions.httpPutResponseHopLimit, Blocker NoCounterpart instanceMetadataOptions.instanceMetadataTags]
- name: consent to every loss
  capi:
    machine:
      metadata: &consent {annotations: {machine-handover.io/accept-loss: "nodeDrainTimeoutSeconds, propagation"}}
      spec:
        deletion: {nodeDrainTimeoutSeconds: 60}
        taints: [{key: starting, effect: NoSchedule, propagation: OnInitialization}]
  mapi: {machine: {metadata: *consent, spec: {taints: [{key: starting, effect: NoSchedule}]}}}
  findings: ["Warning LossAccepted spec.taints[0].propagation", Warning LossAccepted spec.deletion.nodeDrainTimeoutSeconds]
- name: settings that do nothing
  capi:
    provider:
      ami: {eksLookupType: AmazonLinux}
      imageLookupFormat: a
      imageLookupOrg: b
      imageLookupBaseOS: c
      ignition: {version: "3.4"}
      subnet: {filters: [{name: a, values: [b]}]}
  findings:
    - Warning NoEffect ami.eksLookupType
    - Warning NoEffect imageLookupFormat
    - Warning NoEffect imageLookupOrg
    - Warning NoEffect imageLookupBaseOS
    - Warning NoEffect ignition.version
    - Warning NoEffect subnet.filters
- name: user data through S3
  capi: {provider: {ignition: {storageType: ClusterObjectStore, version: "3.4"}}}
  findings: [Warning LaunchDiffers ignition.storageType]
