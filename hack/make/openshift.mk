OLDER_RELEASES := 4.21 4.22

.PHONY: test-releases test-pods

test-releases: build ## Upgrade a sandbox from 4.21 to 5.0, and run the specs, faults and upgrades on each older release
	@hack/tools.sh $(OLDER_RELEASES) 5.0
	$(go_test) ./e2e/releases -managers -ginkgo.focus 'An upgrade'
	for release in $(OLDER_RELEASES); do $(MAKE) RELEASE=$$release e2e faults test-upgrade SUITES='$(PROMISES) accidents badday admin install' || exit; done

test-pods: tools build ## Build the image, and run it as three pods under a real kubelet (Debian, as root)
	VERSION='$(VERSION)' hack/test-pods.sh
