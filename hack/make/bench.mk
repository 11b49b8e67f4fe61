.PHONY: bench bench-tenant

SETS ?= 20
# The commit to measure beside this one. Empty leaves that run out.
BESIDE ?= 80e80bd

bench: tools build ## Measure a fleet of SETS sets of 10 Machines, beside an earlier commit and a bare script (Linux; about 30 minutes)
	@go build -o .sandbox/bench.bin ./bench
	$(if $(BESIDE),@hack/build-commit.sh $(BESIDE) .sandbox/$(BESIDE))
	@exec .sandbox/bench.bin -sets $(SETS) $(if $(BESIDE),-earlier .sandbox/$(BESIDE)) $(BENCH_FLAGS)

bench-tenant: tools build ## Measure the controllers under EC2's rate limit, stalled sets and a slow API server (about 5 minutes)
	@go build -o .sandbox/bench.bin ./bench
	@exec .sandbox/bench.bin -tenant
