IMAGE ?= localhost/machine-handover:$(VERSION)
IMAGE_ARCH ?= $(shell go env GOARCH)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

release = VERSION='$(VERSION)' hack/release.sh

.PHONY: image dist test-alerts

image: ## Build the controllers' image as IMAGE, with podman, docker or buildah
	$(release) image '$(IMAGE)' '$(IMAGE_ARCH)'

dist: ## Build the plugin's archives for PLATFORMS into dist/, with checksums
	$(release) dist $(PLATFORMS)

test-alerts: ## Test the alerts (needs promtool)
	hack/test-alerts.sh
