#!/bin/sh
# Writes DIR/overlay.json, with which the go command builds the poller and the sockets from
# their FreeBSD files and this package, and without their Linux files. Run it from the module's root.
set -eu
dir=$1
mkdir -p "$dir"
standin=$(go list -m)/internal/testutil/kqueue
network=internal/kernel/network
calls='Socket|Accept|Read|Write|Recvfrom|Sendto|Shutdown|Close|Poll|IoctlGetInt|SO_REUSEPORT_LB'

# replace builds the standard input in the place of a file. No edit adds a line, so line numbers stay true.
replace() {
	copy=$dir/$(echo "$1" | tr / _).txt
	sed 's|^//go:build .*|//go:build linux|' >"$copy"
	echo "\"$1\": \"$copy\","
}

# redirect prints a file of the sockets with its system calls sent to this package.
redirect() {
	if grep -Eq "\b(syscall|unix)\.($calls)\b" "$1"; then
		sed -E -e "s/\b(syscall|unix)\.($calls)\b/kqueue.\2/g" -e "s|^package network|&; import \"$standin\"|" "$1"
		grep -Eo '"(syscall|golang.org/x/sys/unix)"' "$1" | sed -E 's/.*(syscall|unix)"/var _ = \1.EAGAIN/' # an import may have no other use left
	else
		cat "$1"
	fi
}

{
	echo '{"Replace": {'
	sed "s|\"golang.org/x/sys/unix\"|unix \"$standin\"|" poller/kqueue.go | replace poller/kqueue.go
	sed 's|= runtime.GOOS|= "freebsd"; var _ = runtime.GOOS|' internal/testutil/kernel.go | replace internal/testutil/kernel.go
	for file in $(GOOS=freebsd go list -f '{{join .GoFiles " "}}' ./$network); do
		redirect "$network/$file" | replace "$network/$(echo "$file" | sed 's/_freebsd/_standin/')"
	done
	for file in poller/*_linux.go poller/*_linux_test.go loopnet/*_linux_test.go $network/*_linux.go $network/*_linux_test.go $network/calls_raw*.go; do
		echo "\"$file\": \"\","
	done
} | sed '$s/,$/}}/' >"$dir/overlay.json"
