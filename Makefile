export CGO_ENABLED := 0

# The OpenShift release that the sandbox stands in for: 4.21, 4.22 or 5.0.
export RELEASE ?= 5.0

MODULE := github.com/machine-handover/machine-handover
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS := -s -w -X $(MODULE)/internal/version.Version=$(VERSION)

.DEFAULT_GOAL := help
.PHONY: help build tools unit test test-all e2e lint sandbox demo e2e-aws

help: ## List the targets
	@awk -F':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the three controllers and the plugin into bin/
	@echo "Building bin/ (a few minutes the first time)."
	@go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

tools: ## Fetch and build the sandbox's pinned programs for RELEASE, once
	@hack/tools.sh '$(RELEASE)'

unit: ## Run the tests that need no cluster; RACE=1 adds the race detector, which needs a C compiler
	$(if $(RACE),CGO_ENABLED=1) go test -short $(if $(RACE),-race) ./cmd/... ./pkg/... ./internal/... ./e2e/faults/... ./e2e/twins

# The suites of the six promises, in their order. The first five can run on an existing cluster.
PROMISES := instances edits ending lifecycle conversion neighbours
SUITES ?= $(PROMISES) accidents badday admin git install incomplete releases twins

# One package at a time, since each starts a sandbox.
go_test = go test -count 1 -p 1 -timeout 0
specs = -ginkgo.timeout 1000h -ginkgo.focus '$(FOCUS)' -ginkgo.label-filter '$(LABELS)'

test: LABELS = !slow
test: SUITES = $(PROMISES) accidents badday admin git install
test: e2e ## Show each promise once, and run the unit and integration tests (about 15 minutes)
	go test -count 1 ./cmd/... ./pkg/... ./internal/... ./deploy/... ./sandbox/... ./e2e/faults/history ./e2e/faults/proxy

test-all: test ## That, and the slow specs, the faults, the upgrades, the pods and the older releases (hours; the pods need root)
	$(MAKE) unit RACE=1
	$(MAKE) e2e LABELS=slow SUITES='$(PROMISES) accidents badday admin git install'
	$(MAKE) e2e SUITES='incomplete releases'
	$(MAKE) faults twins accidents test-velero test-upgrade test-pods test-install test-alerts test-releases

e2e: tools build ## Run the SUITES under e2e/; FOCUS=regexp and LABELS='!slow' pick specs
	$(go_test) $(addprefix ./e2e/,$(SUITES)) $(specs)

# A shared cache would replay another checkout's findings, under its paths and without their nolint directives.
lint: tools ## Run golangci-lint
	GOLANGCI_LINT_CACHE='$(CURDIR)/.tools/lint-cache' .tools/golangci-lint run

sandbox: tools build ## Run a local cluster until Ctrl-C
	@go build -o .sandbox/sandbox ./hack/sandbox
	@exec .sandbox/sandbox

demo: tools build ## Hand a set to Cluster API and back, in a sandbox
	@go build -o .sandbox/demo ./hack/demo
	@exec .sandbox/demo

e2e-aws: tools build ## Run the e2e specs on the cluster in KUBECONFIG; it launches instances, so it needs CONFIRM=yes
	@test "$(CONFIRM)" = yes || { echo "This launches EC2 instances in the cluster that KUBECONFIG names, which costs money. To agree, run: make e2e-aws CONFIRM=yes" >&2; exit 2; }
	$(go_test) -v $(addprefix ./e2e/,$(wordlist 1,5,$(PROMISES))) $(specs) -ginkgo.v -existing-cluster -worker-set '$(WORKER_SET)'

include $(wildcard hack/make/*.mk)
