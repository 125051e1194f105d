package sock

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/loop"
)

// kernel is the Stack of real sockets.
type kernel struct {
	loop *loop.Loop
	resolver
}

// Kernel returns the machine's own network, as seen from l.
func Kernel(l *loop.Loop) Stack { return &kernel{l, resolver{loop: l}} }

// Listen and ListenPacket let package net make the socket, so that addresses, defaults
// and errors are exactly its own. They keep a duplicate of the descriptor.

func (k *kernel) Listen(network, address string, opts Options) (Listener, error) {
	config := listenConfig(opts)
	ln, err := config.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	defer ln.Close()
	d, err := k.duplicate(ln.(syscall.Conn), ln.Addr())
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: ln.Addr(), Err: err}
	}
	result := &listener{descriptor: d}
	if unixListener, ok := ln.(*net.UnixListener); ok {
		unixListener.SetUnlinkOnClose(false)
		result.path = socketFile(address)
	}
	return result, nil
}

func (k *kernel) ListenPacket(network, address string, opts Options) (Packet, error) {
	if !strings.HasPrefix(network, "udp") && network != "unixgram" {
		return nil, &net.OpError{Op: "listen", Net: network, Err: net.UnknownNetworkError(network)}
	}
	config := listenConfig(opts)
	pc, err := config.ListenPacket(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	defer pc.Close()
	d, err := k.duplicate(pc.(syscall.Conn), pc.LocalAddr())
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: pc.LocalAddr(), Err: err}
	}
	name, _ := syscall.Getsockname(d.fd())
	_, ipv6 := name.(*syscall.SockaddrInet6)
	return &packet{descriptor: d, ipv6: ipv6}, nil
}

func listenConfig(opts Options) *net.ListenConfig {
	config := &net.ListenConfig{Control: func(network, address string, c syscall.RawConn) error {
		var err error
		controlErr := c.Control(func(fd uintptr) { err = setOptions(int(fd), network, opts) })
		if err = errors.Join(controlErr, err); err == nil && opts.Control != nil {
			err = opts.Control(network, address, c)
		}
		return err
	}}
	config.SetMultipathTCP(false) // plain TCP is cheaper, and accepted sockets inherit its options
	return config
}

// setOptions sets the options that come before the user's Control function.
func setOptions(fd int, network string, opts Options) error {
	if strings.HasPrefix(network, "tcp") {
		setTCPDefaults(fd)
	}
	if opts.ReusePort && !strings.HasPrefix(network, "unix") { // newer kernels refuse the option on a Unix socket
		return os.NewSyscallError("setsockopt", unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
	}
	return nil
}

// setTCPDefaults turns on no-delay and keep-alive. It ignores failures, as package net does.
func setTCPDefaults(fd int) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
	for option, value := range keepAliveOptions {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, option, value)
	}
}

// socketFile returns the file that binding to a Unix address made, if any.
func socketFile(address string) string {
	if strings.HasPrefix(address, "@") || strings.HasPrefix(address, "\x00") {
		return ""
	}
	return address
}

func (k *kernel) Dial(network string, remote net.Addr, opts Options) (Stream, error) {
	name, err := sockaddrOf(remote, false)
	if err != nil {
		return nil, err
	}
	family, sotype := familyOf(name), socketType(network)
	fd, err := newSocket(family, sotype)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err := connect(fd, network, name, remote, opts); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	local, _ := syscall.Getsockname(fd)
	return newStream(newDescriptor(k.loop, fd, addrOf(local, sotype)), sotype, name), nil
}

func connect(fd int, network string, name syscall.Sockaddr, remote net.Addr, opts Options) error {
	if err := setOptions(fd, network, opts); err != nil {
		return err
	}
	if ip := AddrPort(remote).Addr(); ip.IsValid() {
		network = network[:3] + "6" // package net gives Control the family that it chose
		if ip.Is4() {
			network = network[:3] + "4"
		}
		if socketType(network) == unix.SOCK_DGRAM {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BROADCAST, 1) // a default of package net
		}
	}
	if opts.Control != nil {
		if err := opts.Control(network, remote.String(), rawConn(fd)); err != nil {
			return err
		}
	}
	if err := syscall.Connect(fd, name); !connectStarted(err) {
		return os.NewSyscallError("connect", err)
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

// duplicate returns a non-blocking, close-on-exec copy of c's descriptor.
func (k *kernel) duplicate(c syscall.Conn, local net.Addr) (descriptor, error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return descriptor{}, err
	}
	var fd int
	if controlErr := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }); controlErr != nil {
		return descriptor{}, controlErr
	}
	if err != nil {
		return descriptor{}, os.NewSyscallError("fcntl", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return descriptor{}, errors.Join(os.NewSyscallError("fcntl", err), unix.Close(fd))
	}
	return newDescriptor(k.loop, fd, local), nil
}
