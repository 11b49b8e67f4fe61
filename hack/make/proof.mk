DURATION ?= 20m
FIRST_SEED ?= 1
SEEDS ?= 30
SCALE_DOWNS ?= 12
# The commits whose stored objects every later one must read.
RELEASED ?= 7c8b5cc 80e80bd

.PHONY: faults twins accidents test-velero soak mutations test-upgrade

faults: tools build ## Inject a fault at every write of a handover, and race SCALE_DOWNS with handovers
	$(go_test) ./e2e/faults $(specs) -scale-downs $(SCALE_DOWNS)
	$(if $(FOCUS),,@cat .sandbox/faults/summary.txt)

twins: tools build ## Run the same admin actions on a fleet that stays and one that moves, for SEEDS seeds from FIRST_SEED
	$(go_test) -v ./e2e/twins $(specs) -ginkgo.label-filter work -first-seed $(FIRST_SEED) -seeds $(SEEDS)

accidents: tools build ## The same for accidents, which must cost the fleet that moves no more than its twin
	$(go_test) -v ./e2e/twins $(specs) -ginkgo.label-filter accidents -first-seed $(FIRST_SEED) -seeds $(SEEDS)

test-velero: tools build ## Back a mixed fleet up with the real Velero, and restore it
	@hack/tools.sh velero
	$(go_test) ./e2e/velero $(specs)

test-upgrade: tools build ## Have today's controllers take over from those of each released commit
	for commit in $(RELEASED); do \
		hack/build-commit.sh $$commit .sandbox/$$commit && $(go_test) ./e2e/upgrade $(specs) -earlier '$(CURDIR)'/.sandbox/$$commit || exit; \
	done

soak: twins ## Run twins, then act and inject faults at random for DURATION; SEED="1 2 3" runs three seeds at once
	$(go_test) -v ./e2e/faults $(specs) -ginkgo.v -ginkgo.label-filter soak -logs soak -patience 6m -soak '$(DURATION)' -soak-seeds '$(SEED)'

mutations: tools ## Show that the fault suite fails without each of the safety rules
	hack/mutations.sh
