//go:build !linux || race || 386 || s390x

package sock

import "syscall"

// Package syscall tells the race detector that a write happens before the read
// that sees it, which tests with a peer from package net rely on.

func receive(fd int, p []byte) (int, error) {
	n, err := syscall.Read(fd, p)
	return max(n, 0), err
}

func send(fd int, p []byte) (int, error) {
	n, err := syscall.Write(fd, p)
	return max(n, 0), err
}
