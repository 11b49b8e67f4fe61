OLDER_RELEASES := 4.21 4.22

.PHONY: test-takeover test-cluster-upgrade test-releases

test-takeover: tools build ## Test install, uninstall and doctor beside stand-ins for RELEASE's own controllers
	go test -count 1 -timeout 40m ./e2e/install -v -ginkgo.v -slow -ginkgo.focus '$(FOCUS)'

test-cluster-upgrade: build ## Upgrade a sandbox from 4.21 to 5.0 under a fleet; it builds every release's managers
	@hack/tools.sh $(OLDER_RELEASES) 5.0
	go test -count 1 -timeout 40m ./e2e/releases -v -ginkgo.v -managers -ginkgo.focus 'An upgrade'

test-releases: test-cluster-upgrade ## That, and the e2e, fault, neighbour and install suites on each older release
	for release in $(OLDER_RELEASES); do $(MAKE) RELEASE=$$release e2e faults test-neighbours test-takeover || exit; done
