#!/bin/sh
# Writes DIR/overlay.json, with which the go command builds the poller on kqueue.go
# and this package, and without its epoll files. Run it from the module's root.
set -eu
dir=$1
mkdir -p "$dir"

# Only the build constraint and one import change, so line numbers stay true.
sed -e 's|^//go:build .*|//go:build linux|' \
	-e "s|\"golang.org/x/sys/unix\"|unix \"$(go list -m)/internal/testutil/kqueue\"|" \
	poller/kqueue.go >"$dir/kqueue.go.txt"

{
	echo '{"Replace": {'
	for file in poller/*_linux.go poller/*_linux_test.go; do
		echo "\"$file\": \"\","
	done
	echo "\"poller/kqueue.go\": \"$dir/kqueue.go.txt\"}}"
} >"$dir/overlay.json"
