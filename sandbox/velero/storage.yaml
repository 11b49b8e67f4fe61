apiVersion: v1
kind: Namespace
metadata:
  name: velero
---
apiVersion: velero.io/v1
kind: BackupStorageLocation
metadata:
  name: default
  namespace: velero
spec:
  default: true
  provider: aws
  objectStorage: {bucket: backups}
  config: {region: us-east-1, s3ForcePathStyle: "true", s3Url: "$S3", checksumAlgorithm: ""}
---
# A restore looks up the server's image here. The server itself runs as a process.
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: velero, name: velero}
spec:
  replicas: 0
  selector: {matchLabels: {component: velero}}
  template:
    metadata: {labels: {component: velero}}
    spec: {containers: [{name: velero, image: velero}]}
