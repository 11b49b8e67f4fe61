DURATION ?= 20m

FIRST_SEED ?= 1
SEEDS ?= 30
# The commits whose stored objects every later one must read.
RELEASED := 7c8b5cc

SCALE_DOWNS ?= 200

.PHONY: faults test-neighbours twins soak mutations test-upgrade

faults: tools build ## Inject a fault at every write of a handover; FOCUS=regexp picks specs
	go test -count 1 -timeout 40m ./e2e/faults -v -ginkgo.v -ginkgo.focus '$(FOCUS)'

test-neighbours: build ## Run the neighbours' specs with OpenShift's health check, and race SCALE_DOWNS with handovers
	@HEALTHCHECK=1 hack/tools.sh '$(RELEASE)'
	go test -count 1 ./e2e/neighbours -v -ginkgo.v -healthcheck -ginkgo.focus '$(FOCUS)'
	go test -count 1 -timeout 40m ./e2e/faults -v -ginkgo.focus autoscaler -scale-downs $(SCALE_DOWNS)

twins: tools build ## Run the same admin actions on a fleet that stays and one that moves, for SEEDS seeds from FIRST_SEED
	go test -count 1 -timeout 0 ./e2e/twins -v -ginkgo.timeout 1000h -first-seed $(FIRST_SEED) -seeds $(SEEDS)

test-upgrade: tools build ## Have today's controllers take over from those of each released commit
	for commit in $(RELEASED); do \
		hack/build-commit.sh $$commit .sandbox/earlier && \
		go test -count 1 ./e2e/upgrade -v -ginkgo.v -earlier '$(CURDIR)/.sandbox/earlier' || exit; \
	done

soak: twins ## Run twins, then act and inject faults at random for DURATION; SEED="1 2 3" runs three seeds at once
	go test -count 1 -timeout 0 ./e2e/faults -v -ginkgo.v -ginkgo.timeout 1000h -ginkgo.label-filter soak \
		-logs soak -patience 6m -soak '$(DURATION)' -seeds '$(SEED)'

mutations: tools ## Show that the fault suite fails without each of the safety rules
	hack/mutations.sh

.PHONY: test-admin
test-admin: tools build ## Show the admin's whole job, as the guide quotes it, and count the plugin's requests on 2,000 Machines
	go test -count 1 -timeout 30m ./e2e/admin -v -ginkgo.v -machines 2000
