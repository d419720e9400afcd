# Commands run through with-mpi, which points cgo at the MPI on the PATH.
MPI := scripts/with-mpi
NP ?= 2
# These let Open MPI run as root, and with more ranks than cores.
LAUNCH := OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
	PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe $(MPI) mpirun -np $(NP)
FASHION = $(firstword $(wildcard .tools/fashion/usr/share/datasets/fashion-mnist) /usr/share/datasets/fashion-mnist)
LINT := $(CURDIR)/.tools/lint/bin
CUDA_FIGURES := TestMachineCode|TestLaunchesAndTraffic
FUZZ_TIME ?= 30s
export RAPID_SEED ?= 1

.PHONY: build dist run fashion test test-mpis test-cuda gpu-check lint check-generated fuzz bench bench-mpi clean mpi fashion-data

build: mpi
	$(MPI) go build -ldflags "-X main.commit=$$(git describe --always --dirty 2>/dev/null)" -o bin/convoy ./cmd/convoy

dist: build
	@scripts/dist

run: build
	$(LAUNCH) bin/convoy train $(ARGS)

fashion: build fashion-data
	$(LAUNCH) bin/convoy train --data $(FASHION) --hidden 256,128 --optimizer adam --batch 128 --epochs 10 $(ARGS)

# Tests skip what needs root, Slurm, PyTorch or Fashion-MNIST if it is missing, except in CI.
test: mpi
	$(if $(CI),scripts/install fashion testbed peers)
	$(MPI) go test -p 1 -parallel 4 -timeout 20m -skip ^TestCUDA $$(go list -e ./... | grep -v kernels/cuda)
	$(MPI) go test -race -run TestGoroutines ./internal/conformance
	go test -race -tags purego ./kernels/cpu -rapid.checks 25
	$(if $(shell grep -sw avx512vl /proc/cpuinfo | head -c1),CONVOY_ISA=avx2 go test ./kernels/cpu)
	CGO_ENABLED=0 GOARCH=arm64 go build ./kernels/cpu ./mlp

test-mpis:
	scripts/install mpich openmpi5
	for mpi in mpich openmpi5; do \
		PATH="$(CURDIR)/.tools/$$mpi/bin:$$PATH" $(MPI) go test -count 1 -short ./internal/conformance \
			-run 'TestSuite|TestUCX|TestLone|TestJoins|TestFaults/host/^(kill|stop|panic|other-call)$$' || exit; \
	done

# The stand-in for a GPU takes one core, so its two sets of tests run side by side.
test-cuda: mpi
	scripts/install cuda
	$(MPI) go test ./kernels/cuda -run '$(CUDA_FIGURES)' -v
	$(MPI) go test ./kernels/cuda -skip '$(CUDA_FIGURES)' & suite=$$!; \
		$(MPI) go test ./cmd/convoy -run ^TestCUDA; runs=$$?; wait $$suite && exit $$runs

gpu-check: build
	scripts/gpu-check/pack

lint: mpi
	scripts/install lint
	$(MPI) go vet ./...
	$(MPI) $(LINT)/golangci-lint run
	cd internal/simd/gen && go vet . && $(LINT)/golangci-lint run
	$(LINT)/ruff check scripts docs && $(LINT)/ruff format --check scripts docs && $(LINT)/mypy scripts/peers docs
	$(LINT)/shellcheck -x .ci/run scripts/dist scripts/install scripts/with-mpi scripts/testbed/* scripts/slurm/* scripts/gpu-check/*

check-generated:
	go generate ./internal/simd
	git diff --exit-code -- internal/simd
	go mod tidy -diff

fuzz:
	grep -ro --include '*_test.go' '^func Fuzz\w*' . | while IFS=': ' read -r file _ name; do \
		go test "$${file%/*}" -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 1s || exit; \
	done

bench: build fashion-data bench-mpi
	scripts/install peers
	$(MPI) .tools/peers/bin/python scripts/peers/compare.py bin/convoy $(FASHION) $(or $(ARGS),--page docs/performance.md --readme README.md)

bench-mpi: mpi
	OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 $(MPI) python3 scripts/peers/compare_mpi.py --ranks $(NP)

clean:
	rm -rf bin

mpi:
	@scripts/install mpi

fashion-data:
	@scripts/install fashion
