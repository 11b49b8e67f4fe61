version: "2"
run:
  timeout: 25m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - ginkgolinter
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/ginkgo/v2
        - github.com/onsi/gomega
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Cluster API still fills and reads its v1beta1 status, so a mirror must have it.
      - path: pkg/convert/status
        linters: [staticcheck]
        text: "SA1019: .*support for v1beta1 will be dropped"
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
