GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(CURDIR)/.tools/$(GOLANGCI_VERSION)/golangci-lint
APIDIFF_VERSION := v0.0.0-20261211212107-2c960c75c82f
APIDIFF := $(CURDIR)/.tools/apidiff-$(APIDIFF_VERSION)/apidiff
MODULE := github.com/tickloop/tickloop
SOAK ?= 60s

.PHONY: test lint api api-release kqueue demo bench conformance interop soak

# The second run covers what the race detector hides: allocation counts and the raw system calls.
test:
	go test -race ./...
	go test ./...

lint: $(GOLANGCI)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	for os in linux darwin freebsd; do \
		GOOS=$$os go vet -tags interop ./... && GOOS=$$os go vet -C bench ./... || exit; \
	done
	$(GOLANGCI) run --build-tags interop ./...
	cd bench && $(GOLANGCI) run ./...

# apidiff succeeds whatever it finds, so any output is the failure.
api: $(APIDIFF)
	@changes=$$($(APIDIFF) -m -incompatible api/released.zip $(MODULE) 2>.tools/apidiff.log) || { cat .tools/apidiff.log; exit 1; }; \
	test -z "$$changes" || { echo "incompatible with the released API:"; echo "$$changes"; exit 1; }

# Records the API of this tree as the released one, without the packages that cannot be imported.
api-release: $(APIDIFF)
	GOFLAGS=-trimpath $(APIDIFF) -m -w api/released.zip $(MODULE)
	zip -qd api/released.zip '*/internal/*' '*/cmd/*' '*/examples/*'

# Linux only: the kqueue back end, over a stand-in for the kernel's kevent.
kqueue:
	internal/testutil/kqueue/overlay.sh .tools/kqueue
	go test -overlay .tools/kqueue/overlay.json ./poller ./loop ./loopnet

demo:
	go run ./cmd/loopdemo

# For one row: make bench BENCH='-run echo'
bench:
	go run -C bench . $(BENCH)

# The tests of the nested module: Go's own net.Conn suite, and the benchmarks at tiny sizes.
conformance:
	go test -C bench ./...

# Needs redis-cli and redis-benchmark.
interop:
	go test -tags interop -count=1 ./cmd/loopdemo

soak:
	go test -race -count=1 -timeout=0 -v ./internal/testutil/soak -soak $(SOAK)

$(GOLANGCI):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(APIDIFF):
	GOBIN=$(dir $@) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
