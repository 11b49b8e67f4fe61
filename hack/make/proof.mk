DURATION ?= 20m

.PHONY: faults soak mutations

faults: tools build ## Inject a fault at every write of a handover; FOCUS=regexp picks specs
	go test -count 1 -timeout 40m ./e2e/faults -v -ginkgo.v -ginkgo.focus '$(FOCUS)'

soak: tools build ## Act and inject faults at random for DURATION; SEED="1 2 3" runs three seeds at once
	go test -count 1 -timeout 0 ./e2e/faults -v -ginkgo.v -ginkgo.timeout 1000h -ginkgo.label-filter soak \
		-logs soak -patience 6m -soak '$(DURATION)' -seeds '$(SEED)'

mutations: tools ## Show that the fault suite fails without each of the safety rules
	hack/mutations.sh
