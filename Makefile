GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(CURDIR)/.tools/$(GOLANGCI_VERSION)/golangci-lint

.PHONY: test lint demo

# The second run covers what the race detector hides: allocation counts and the raw system calls.
test:
	go test -race ./...
	go test ./...

lint: $(GOLANGCI)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go vet ./...
	GOOS=darwin go vet ./...
	GOOS=freebsd go vet ./...
	$(GOLANGCI) run ./...

demo:
	go run ./cmd/loopdemo

$(GOLANGCI):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
