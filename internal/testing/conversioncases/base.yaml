# One Machine, and one set of it, in both APIs. Each side converts to the other without a finding.
infrastructure: {region: us-east-1}
awsCluster:
  region: us-east-1
  identityRef: {kind: AWSClusterControllerIdentity, name: default}
mapi:
  provider:
    apiVersion: machine.openshift.io/v1beta1
    kind: AWSMachineProviderConfig
    ami: {id: ami-1}
    instanceType: m6i.large
    credentialsSecret: {name: aws-cloud-credentials}
    userDataSecret: {name: worker-user-data}
    placement: {region: us-east-1, availabilityZone: us-east-1a}
    subnet: {id: subnet-1}
    securityGroups: [{id: sg-1}]
    metadataServiceOptions: {authentication: Required}
  machine:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: demo
        machine.openshift.io/cluster-api-machineset: web
  set:
    spec:
      replicas: 2
      selector:
        matchLabels: {machine.openshift.io/cluster-api-machineset: web}
capi:
  provider:
    ami: {id: ami-1}
    instanceType: m6i.large
    subnet: {id: subnet-1}
    additionalSecurityGroups: [{id: sg-1}]
    hostAffinity: default
    ignition: {storageType: UnencryptedUserData}
    instanceMetadataOptions:
      httpTokens: required
      httpEndpoint: enabled
      httpPutResponseHopLimit: 1
      httpProtocolIpv6: disabled
      instanceMetadataTags: disabled
  machine:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: demo
        machine.openshift.io/cluster-api-cluster: demo
        machine.openshift.io/cluster-api-machineset: web
    spec:
      clusterName: demo
      failureDomain: us-east-1a
      bootstrap: {dataSecretName: worker-user-data}
  set:
    metadata:
      labels: {cluster.x-k8s.io/cluster-name: demo}
    spec:
      clusterName: demo
      replicas: 2
      selector:
        matchLabels:
          cluster.x-k8s.io/cluster-name: demo
          machine.openshift.io/cluster-api-machineset: web
