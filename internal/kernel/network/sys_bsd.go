//go:build !linux

package network

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// These systems differ in which TCP options an accepted socket inherits, so none is relied on.
const acceptInheritsOptions = false

// loopbackIsQueued says that a packet for this host may arrive after the call that sent it has returned.
const loopbackIsQueued = true

// fionread is FIONREAD of <sys/filio.h>: _IOR('f', 127, int).
const fionread = 0x4004667f

func unreadBytes(fd int) (int, error) { return unix.IoctlGetInt(fd, fionread) }

// ENONET and error queues exist only on Linux.

func isNoNetwork(error) bool { return false }
func discardErrorQueue(int)  {}

func newSocket(family, sotype int) (int, error) {
	// No child may start between making a descriptor and marking it close-on-exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Socket(family, sotype, 0)
	if err != nil {
		return -1, err
	}
	return fd, setFlags(fd)
}

func accept(listener int) (int, syscall.Sockaddr, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, peer, err := syscall.Accept(listener)
	if err != nil {
		return -1, nil, err
	}
	return fd, peer, setFlags(fd)
}

// setFlags makes fd close-on-exec and non-blocking. If that fails, it closes fd.
func setFlags(fd int) error {
	unix.CloseOnExec(fd)
	err := unix.SetNonblock(fd, true)
	if err != nil {
		_ = unix.Close(fd)
	}
	return err
}

// unacknowledgedBytes has nothing to add, since these systems count a byte as unsent until it is acknowledged.
func unacknowledgedBytes(_, unsent int) int { return unsent }
