package network

import (
	"errors"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/sock"
)

func (st *stack) Dial(network string, remote net.Addr, opts sock.Options) (sock.Stream, error) {
	name, err := sockaddrOf(remote, false)
	if err != nil {
		return nil, err
	}
	family, sotype := familyOf(name), socketType(network)
	fd, err := newSocket(family, sotype)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	started := false
	defer func() {
		if !started { // after an error, or a panic or Goexit in the Control function
			_ = unix.Close(fd)
		}
	}()
	if err := prepareDial(fd, network, remote, opts); err != nil {
		return nil, err
	}
	err = syscall.Connect(fd, name)
	started = err == nil || connectStarted(err)
	if !started {
		return nil, os.NewSyscallError("connect", err)
	}
	local, _ := syscall.Getsockname(fd)
	d := newDescriptor(st.loop, fd, addrOf(local, sotype))
	d.connecting = err != nil
	return newStream(d, sotype, name), nil
}

// prepareDial sets a socket's options, and calls the user's Control function.
func prepareDial(fd int, network string, remote net.Addr, opts sock.Options) error {
	if err := setOptions(fd, network, opts); err != nil {
		return err
	}
	if ip := sock.AddrPort(remote).Addr(); ip.IsValid() {
		network = network[:3] + "6" // package net gives Control the family that it chose
		if ip.Is4() {
			network = network[:3] + "4"
		}
		if socketType(network) == unix.SOCK_DGRAM {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BROADCAST, 1) // a default of package net
		}
	}
	if opts.Control != nil {
		return opts.Control(network, remote.String(), rawConn(fd))
	}
	return nil
}

// connectStarted reports whether err means that a connect is in progress or has finished.
// EAGAIN does not: it means that a Unix listener's backlog is full.
func connectStarted(err error) bool {
	return err == unix.EINPROGRESS || err == unix.EALREADY || err == unix.EINTR || err == unix.EISCONN
}

func socketType(network string) int {
	switch network {
	case "udp", "udp4", "udp6", "unixgram":
		return unix.SOCK_DGRAM
	case "unixpacket":
		return unix.SOCK_SEQPACKET
	default:
		return unix.SOCK_STREAM
	}
}

// A rawConn gives a Control function access to a descriptor.
type rawConn int

func (c rawConn) Control(fn func(fd uintptr)) error { fn(uintptr(c)); return nil }
func (rawConn) Read(func(uintptr) bool) error       { return errors.ErrUnsupported }
func (rawConn) Write(func(uintptr) bool) error      { return errors.ErrUnsupported }
