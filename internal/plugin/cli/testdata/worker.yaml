apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: worker-a
  namespace: openshift-machine-api
  labels:
    machine.openshift.io/cluster-api-cluster: shop-4kq7d
spec:
  replicas: 2
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-cluster: shop-4kq7d
      machine.openshift.io/cluster-api-machineset: worker-a
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-cluster: shop-4kq7d
        machine.openshift.io/cluster-api-machine-role: worker
        machine.openshift.io/cluster-api-machine-type: worker
        machine.openshift.io/cluster-api-machineset: worker-a
    spec:
      providerSpec:
        value:
          apiVersion: machine.openshift.io/v1beta1
          kind: AWSMachineProviderConfig
          ami:
            id: ami-0a1b2c3d4e5f60718
          instanceType: m6i.xlarge
          blockDevices:
          - ebs: {volumeSize: 120, volumeType: gp3, encrypted: true}
          credentialsSecret:
            name: aws-cloud-credentials
          userDataSecret:
            name: worker-user-data
          iamInstanceProfile:
            id: shop-4kq7d-worker-profile
          metadataServiceOptions:
            authentication: Required
          placement:
            region: eu-west-1
            availabilityZone: eu-west-1a
          securityGroups:
          - id: sg-0123456789abcdef0
          subnet:
            filters:
            - name: tag:Name
              values: [shop-4kq7d-private-eu-west-1a]
          tags:
          - {name: kubernetes.io/cluster/shop-4kq7d, value: owned}
