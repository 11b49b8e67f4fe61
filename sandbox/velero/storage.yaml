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
