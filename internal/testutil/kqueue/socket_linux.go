package kqueue

import (
	"bytes"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// SO_REUSEPORT_LB spreads connections, as Linux's plain option does.
const SO_REUSEPORT_LB = unix.SO_REUSEPORT

const (
	// The requests of FreeBSD's <sys/filio.h>.
	fionread  = 0x4004667f
	fionwrite = 0x40046677

	unixSendBuffer = 4096  // Linux doubles it
	maxUDPPayload  = 65507 // more is refused within the call
)

// A protocol is what decides how a descriptor behaves.
type protocol uint8

const (
	other protocol = iota
	tcp
	udp
	unixStream
	unixgram
)

func protocolOf(fd int) protocol {
	family, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	sotype, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	switch local := family == unix.AF_UNIX; {
	case err != nil || sotype == unix.SOCK_SEQPACKET:
		return other
	case local && sotype == unix.SOCK_STREAM:
		return unixStream
	case local:
		return unixgram
	case sotype == unix.SOCK_STREAM:
		return tcp
	default:
		return udp
	}
}

// resets holds, as keys, the descriptors whose reset a write has met and no read has reported.
var resets sync.Map

// Socket is socket(2).
func Socket(family, sotype, proto int) (int, error) {
	fd, err := unix.Socket(family, sotype, proto)
	shrinkIfUnixStream(fd)
	return fd, err
}

// Accept is accept(2).
func Accept(listener int) (int, syscall.Sockaddr, error) {
	fd, peer, err := syscall.Accept(listener)
	shrinkIfUnixStream(fd)
	return fd, peer, err
}

func shrinkIfUnixStream(fd int) {
	if protocolOf(fd) == unixStream {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, unixSendBuffer)
	}
}

// Read is read(2).
func Read(fd int, p []byte) (int, error) {
	n, err := syscall.Read(fd, p)
	if n == 0 && len(p) > 0 {
		if _, reset := resets.LoadAndDelete(fd); reset {
			return -1, unix.ECONNRESET
		}
	}
	return n, err
}

// Recvfrom is recvfrom(2).
func Recvfrom(fd int, p []byte, flags int) (int, syscall.Sockaddr, error) {
	if len(p) == 0 {
		return 0, nil, nil
	}
	return syscall.Recvfrom(fd, p, flags)
}

// Write is write(2). TCP is delayed by a cork, so the kernel still says how much it takes, and sends whole segments at once.
func Write(fd int, p []byte) (int, error) {
	proto := protocolOf(fd)
	switch proto {
	case udp:
		if err := sendUDP(fd, p, func(fd int, p []byte) error { _, err := syscall.Write(fd, p); return err }); err != nil {
			return -1, err
		}
		return len(p), nil
	case tcp:
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_CORK, 1)
		defer later(fd, func(fd int) { _ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_CORK, 0) })
	}
	n, err := syscall.Write(fd, p)
	switch {
	case err == unix.ECONNRESET, err == unix.EPIPE && proto == tcp:
		resets.Store(fd, struct{}{})
		err = unix.EPIPE
	case err == unix.EAGAIN && proto == unixgram:
		err = unix.ENOBUFS
	}
	return n, err
}

// Sendto is sendto(2), for a datagram socket.
func Sendto(fd int, p []byte, flags int, to syscall.Sockaddr) error {
	send := func(fd int, p []byte) error { return syscall.Sendto(fd, p, flags, to) }
	if protocolOf(fd) == udp {
		return sendUDP(fd, p, send)
	}
	if err := send(fd, p); err != unix.EAGAIN {
		return err
	}
	return unix.ENOBUFS
}

func sendUDP(fd int, p []byte, send func(fd int, p []byte) error) error {
	if len(p) > maxUDPPayload {
		return send(fd, p)
	}
	if errno, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR); errno != 0 {
		return unix.Errno(errno)
	}
	p = bytes.Clone(p)
	later(fd, func(fd int) { _ = send(fd, p) })
	return nil
}

// Shutdown is shutdown(2).
func Shutdown(fd, how int) error {
	if protocolOf(fd) != tcp {
		return unix.Shutdown(fd, how)
	}
	later(fd, func(fd int) { _ = unix.Shutdown(fd, how) })
	return nil
}

// Close is close(2). A connection ends later, but a bound port is free at once.
func Close(fd int) error {
	resets.Delete(fd)
	switch protocolOf(fd) {
	case tcp:
		if _, err := unix.Getpeername(fd); err == nil {
			later(fd, func(int) {})
		}
	case udp:
		deliver()
	}
	return unix.Close(fd)
}

// IoctlGetInt has the requests FIONREAD and FIONWRITE.
func IoctlGetInt(fd int, request uint) (int, error) {
	switch request {
	case fionread:
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err != nil || flags&unix.O_ACCMODE == unix.O_WRONLY {
			return 0, err
		}
		return unix.IoctlGetInt(fd, unix.SIOCINQ)
	case fionwrite:
		if protocolOf(fd) == tcp { // Linux delays acknowledgements on loopback, so this leaves out what only waits for one
			return unix.IoctlGetInt(fd, unix.SIOCOUTQNSD)
		}
		return unix.IoctlGetInt(fd, unix.SIOCOUTQ)
	default:
		return 0, unix.ENOTTY
	}
}
