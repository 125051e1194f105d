GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(CURDIR)/.tools/$(GOLANGCI_VERSION)/golangci-lint
APIDIFF_VERSION := v0.0.0-20261211212107-2c960c75c82f
APIDIFF := $(CURDIR)/.tools/apidiff-$(APIDIFF_VERSION)/apidiff
MODULE := github.com/tickloop/tickloop
# It asks for Node.js 20. On the 18 of Debian 12, npm warns and the test passes.
IOREDIS_VERSION := 6.2.0
IOREDIS := $(CURDIR)/.tools/ioredis-$(IOREDIS_VERSION)/node_modules/ioredis
NESTED := bench cmd/loopdemo/interop examples/raftkv
RACEFLAGS ?= -short
SOAK ?= 60s
SEEDS ?= 100

.PHONY: test lint api kqueue demo bench conformance interop pressure soak raftkv bugs

# The second run covers what the race detector hides: allocation counts and the raw system calls.
# For the full sizes in the first run too: make test RACEFLAGS=
test:
	go test -race $(RACEFLAGS) ./...
	go test ./...

lint: $(GOLANGCI)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	for os in linux darwin freebsd; do \
		GOOS=$$os go vet -tags interop,pressure ./... || exit; \
		for dir in $(NESTED); do GOOS=$$os go vet -C $$dir ./... || exit; done; \
	done
	$(GOLANGCI) run --build-tags interop,pressure ./...
	for dir in $(NESTED); do (cd $$dir && $(GOLANGCI) run ./...) || exit; done

# Lists the changes to the exported API that are incompatible with a commit: make api BASE=737dda5
# apidiff names every internal package on stderr, so that is shown only after a failure.
api: $(APIDIFF)
	$(if $(BASE),,$(error name the commit to compare with, as in: make api BASE=737dda5))
	@base=$$(mktemp -d) && trap 'rm -rf "$$base"' EXIT && \
	{ git archive -o "$$base/tree.tar" '$(BASE)' && tar -xf "$$base/tree.tar" -C "$$base" && \
		(cd "$$base" && $(APIDIFF) -m -w exported $(MODULE)) && $(APIDIFF) -m -incompatible "$$base/exported" $(MODULE); } \
		2>"$$base/log" || { cat "$$base/log"; exit 1; }

# Linux only: the code for the BSDs, over a stand-in for their kqueue and their sockets.
kqueue:
	internal/testutil/kqueue/overlay.sh .tools/kqueue
	go test -overlay .tools/kqueue/overlay.json ./poller ./loop ./loopsync ./internal/kernel/network ./internal/inflight ./loopnet ./loopstd ./cmd/loopdemo

demo:
	go run ./cmd/loopdemo

# For one row: make bench BENCH='-run echo'
bench:
	go run -C bench . $(BENCH)

# The tests of the bench module: Go's own net.Conn suite, gRPC and go-redis in bubbles, and the benchmarks at tiny sizes.
conformance:
	go test -C bench ./...
	go test -C bench -race ./conformance

# The tests of the Raft example, and a check that its planted bugs still compile.
raftkv:
	go test -C examples/raftkv -race . -seeds 5
	go test -C examples/raftkv . -seeds $(SEEDS)
	go test -C examples/raftkv ./bugs

# For some bugs: make bugs BUGS='-run "torn*"'
bugs:
	go run -C examples/raftkv ./bugs $(BUGS)

# Needs redis-cli, redis-benchmark, Node.js, and redis-py for /usr/bin/python3 or for $PYTHON.
interop: $(IOREDIS)
	go test -tags interop -count=1 -run Interop ./cmd/loopdemo
	NODE_PATH=$(dir $(IOREDIS)) go test -C cmd/loopdemo/interop -count=1 ./...

# Linux only. Needs 3 GiB of memory, and a limit of at least 10,000 descriptors.
pressure:
	go test -tags pressure -count=1 -run Pressure -v ./cmd/loopdemo

soak:
	go test -race -count=1 -timeout=0 -v ./internal/testutil/soak -soak $(SOAK)

$(GOLANGCI):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(APIDIFF):
	GOBIN=$(dir $@) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

$(IOREDIS):
	npm install --prefix $(abspath $@/../..) --no-save --no-package-lock --ignore-scripts --no-audit --no-fund ioredis@$(IOREDIS_VERSION)
