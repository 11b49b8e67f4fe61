.PHONY: bench

SETS ?= 20

bench: tools build ## Measure a fleet of SETS sets of 10 Machines (Linux; about 5 minutes for 20)
	@go build -o .sandbox/bench.bin ./e2e/bench
	@exec .sandbox/bench.bin -sets $(SETS) $(BENCH_FLAGS)
