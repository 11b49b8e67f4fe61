version: "2"
run:
  timeout: 25m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - ginkgolinter
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    # The layers of docs/architecture.md. Each rule names all that its folders may import from this module.
    depguard:
      rules:
        pkg:
          files: ["**/pkg/convert/**", "**/pkg/keys/**", "**/pkg/lease/**", "**/pkg/release/**", "**/pkg/unknownkeys/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/machine-handover/machine-handover/pkg/
          deny:
            - {pkg: github.com/machine-handover/machine-handover, desc: "the public API stands alone"}
        api:
          files: ["**/internal/api/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/machine-handover/machine-handover/pkg/lease
            - github.com/machine-handover/machine-handover/pkg/keys
            - github.com/machine-handover/machine-handover/pkg/release
            - github.com/machine-handover/machine-handover/internal/api/
          deny:
            - {pkg: github.com/machine-handover/machine-handover, desc: "the vocabulary is the lowest layer"}
            - {pkg: sigs.k8s.io/cluster-api, desc: "mapi-machine is built on this, and must work without Cluster API"}
        core:
          files: ["**/internal/core/**", "**/internal/platform/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/machine-handover/machine-handover/pkg/
            - github.com/machine-handover/machine-handover/internal/api/
            - github.com/machine-handover/machine-handover/internal/core/
          deny:
            - {pkg: github.com/machine-handover/machine-handover, desc: "the core knows no program"}
        decisions:
          files: ["**/internal/core/handover/**", "**/internal/core/merge/**", "**/internal/core/pair/**", "**/internal/core/plan/**", "**/internal/core/safety/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/machine-handover/machine-handover/pkg/
            - github.com/machine-handover/machine-handover/internal/api/
            - github.com/machine-handover/machine-handover/internal/core/cluster
            - github.com/machine-handover/machine-handover/internal/core/merge
            - github.com/machine-handover/machine-handover/internal/core/pair
            - github.com/machine-handover/machine-handover/internal/core/plan
            - github.com/machine-handover/machine-handover/internal/core/platform
            - github.com/machine-handover/machine-handover/internal/core/safety
          deny:
            - {pkg: github.com/machine-handover/machine-handover, desc: "what observes and decides does not write"}
        process:
          files: ["**/internal/process/**", "!$test", "!**/pairwatch/**"]
          list-mode: lax
          allow:
            - github.com/machine-handover/machine-handover/pkg/lease
            - github.com/machine-handover/machine-handover/pkg/keys
            - github.com/machine-handover/machine-handover/pkg/release
            - github.com/machine-handover/machine-handover/internal/api/
            - github.com/machine-handover/machine-handover/internal/process
            - github.com/machine-handover/machine-handover/internal/version
          deny:
            - {pkg: github.com/machine-handover/machine-handover, desc: "only pairwatch knows pairs"}
            - {pkg: sigs.k8s.io/cluster-api, desc: "mapi-machine is built on this, and must work without Cluster API"}
        mapi-machine:
          files: ["**/internal/controllers/mapimachine/**", "**/cmd/mapi-machine/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/machine-handover/machine-handover/pkg/keys
            - github.com/machine-handover/machine-handover/pkg/release
            - github.com/machine-handover/machine-handover/pkg/unknownkeys
            - github.com/machine-handover/machine-handover/internal/api/
            - github.com/machine-handover/machine-handover/internal/process$
            - github.com/machine-handover/machine-handover/internal/process/secrets
            - github.com/machine-handover/machine-handover/internal/controllers/mapimachine
          deny:
            - {pkg: github.com/machine-handover/machine-handover, desc: "mapi-machine works whatever conversion does"}
            - {pkg: sigs.k8s.io/cluster-api, desc: "mapi-machine works without Cluster API"}
        pair-controllers:
          files: ["**/internal/controllers/migrate/**", "**/internal/controllers/sync/**", "**/internal/process/pairwatch/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/machine-handover/machine-handover/pkg/
            - github.com/machine-handover/machine-handover/internal/api/
            - github.com/machine-handover/machine-handover/internal/core/
            - github.com/machine-handover/machine-handover/internal/process
          deny:
            - {pkg: github.com/machine-handover/machine-handover, desc: "controllers meet only in the cluster"}
        plugin:
          files: ["**/internal/plugin/**", "!$test", "!**/fleettest/**"]
          list-mode: lax
          allow:
            - github.com/machine-handover/machine-handover/deploy
            - github.com/machine-handover/machine-handover/pkg/
            - github.com/machine-handover/machine-handover/internal/api/
            - github.com/machine-handover/machine-handover/internal/core/
            - github.com/machine-handover/machine-handover/internal/plugin/
            - github.com/machine-handover/machine-handover/internal/version
          deny:
            - {pkg: github.com/machine-handover/machine-handover, desc: "the plugin links no controller, and only cmd/ chooses a platform"}
        aws:
          files: ["**/internal/**", "**/cmd/**", "!$test", "!**/internal/platform/aws/**", "!**/mapimachine/cloud/**", "!**/internal/testing/**"]
          deny:
            - {pkg: github.com/aws/, desc: "go through internal/core/platform"}
            - {pkg: sigs.k8s.io/cluster-api-provider-aws, desc: "go through internal/core/platform"}
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/ginkgo/v2
        - github.com/onsi/gomega
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Cluster API still fills and reads its v1beta1 status, and CAPA's conditions are of that version.
      - path: pkg/convert/(aws_)?status|internal/core/safety/conditions|internal/platform/aws/status
        linters: [staticcheck]
        text: "SA1019: .*support for v1beta1 will be dropped"
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
