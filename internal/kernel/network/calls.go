//go:build !linux || race || 386 || s390x

package network

import (
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// These are the portable forms of the calls in calls_raw.go.
//
// Package syscall tells the race detector that a write happens before the read
// that sees it, which tests with a peer from package net rely on.

// transfersFollowMode says that receive and send wait if the socket is blocking.
const transfersFollowMode = true

func receive(fd int, p []byte) (int, error) {
	n, err := syscall.Read(fd, p)
	return max(n, 0), err
}

func send(fd int, p []byte) (int, error) {
	n, err := syscall.Write(fd, p)
	return max(n, 0), err
}

func receiveFromIP(fd int, p []byte) (int, netip.AddrPort, error) {
	n, from, err := syscall.Recvfrom(fd, p, 0)
	return max(n, 0), addrPortOf(from), err
}

func sendToIP(fd int, p []byte, to netip.AddrPort, ipv6 bool) error {
	name, err := ipSockaddr(to, ipv6)
	if err != nil {
		return err
	}
	return syscall.Sendto(fd, p, 0, name)
}

func acceptIP(listener int) (int, netip.AddrPort, error) {
	fd, peer, err := accept(listener)
	return fd, addrPortOf(peer), err
}

// mayBeReadable leaves it to the next call to find out.
func mayBeReadable(int) bool { return true }

func shutdownWrite(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) }

func closeIP(fd int) error { return unix.Close(fd) }
