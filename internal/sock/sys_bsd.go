//go:build !linux

package sock

import (
	"syscall"

	"golang.org/x/sys/unix"
)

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

func accept(listener int, tcp bool) (int, syscall.Sockaddr, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, peer, err := syscall.Accept(listener)
	if err != nil {
		return -1, nil, err
	}
	if tcp {
		setTCPDefaults(fd)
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
