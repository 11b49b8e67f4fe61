.PHONY: test-install

test-install: ## Install the plugin with go install, from outside the checkout
	hack/test-install.sh
