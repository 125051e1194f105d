// Package network implements package sock with the kernel's sockets and Go's resolver.
package network

import (
	"context"
	"errors"
	"iter"
	"net"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// A stack is the sock.Stack of real sockets.
type stack struct {
	loop *loop.Loop
	*resolver
	refuseFIFOs bool // see fifoEOFIsSilent
}

// New returns the machine's own network, as seen from l.
func New(l *loop.Loop) sock.Stack {
	return &stack{loop: l, resolver: newResolver(l), refuseFIFOs: fifoEOFIsSilent}
}

// Listen and ListenPacket let package net make the socket, so that addresses, defaults
// and errors are exactly its own. They keep a duplicate of the descriptor.

func (st *stack) Listen(network, address string, opts sock.Options) (sock.Listener, error) {
	ln, err := bind(opts, func(config *net.ListenConfig) (net.Listener, error) {
		return config.Listen(context.Background(), network, address)
	})
	if err != nil {
		return nil, err
	}
	defer ln.Close()
	d, err := st.duplicate(ln.(syscall.Conn), ln.Addr())
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: ln.Addr(), Err: err}
	}
	result := &listener{descriptor: d}
	if unixListener, ok := ln.(*net.UnixListener); ok {
		unixListener.SetUnlinkOnClose(false)
		result.file = findSocketFile(address)
	}
	return result, nil
}

func (st *stack) ListenPacket(network, address string, opts sock.Options) (sock.Packet, error) {
	if !strings.HasPrefix(network, "udp") && network != "unixgram" {
		return nil, &net.OpError{Op: "listen", Net: network, Err: net.UnknownNetworkError(network)}
	}
	pc, err := bind(opts, func(config *net.ListenConfig) (net.PacketConn, error) {
		return config.ListenPacket(context.Background(), network, address)
	})
	if err != nil {
		return nil, err
	}
	defer pc.Close()
	d, err := st.duplicate(pc.(syscall.Conn), pc.LocalAddr())
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: pc.LocalAddr(), Err: err}
	}
	return newPacket(d), nil
}

// bind calls listen with a config that applies opts.
//
// Package net leaks the socket if its Control function panics or calls Goexit. So
// listen runs as a coroutine that hands each call of that function over to this
// goroutine. If the user's function does not return, package net sees an error.
func bind[S any](opts sock.Options, listen func(*net.ListenConfig) (S, error)) (socket S, err error) {
	next, stop := iter.Pull(func(yield func(func()) bool) {
		config := &net.ListenConfig{Control: func(network, address string, c syscall.RawConn) (err error) {
			controlErr := c.Control(func(fd uintptr) { err = setOptions(int(fd), network, opts) })
			err = errors.Join(controlErr, err)
			if err != nil || opts.Control == nil {
				return err
			}
			if !yield(func() { err = opts.Control(network, address, c) }) {
				return errors.New("the Control function did not return")
			}
			return err
		}}
		config.SetMultipathTCP(false) // plain TCP is cheaper, and accepted sockets inherit its options
		socket, err = listen(config)
	})
	defer stop()
	for control, ok := next(); ok; control, ok = next() {
		control()
	}
	return socket, err
}

// setOptions sets the options that come before the user's Control function.
func setOptions(fd int, network string, opts sock.Options) error {
	if strings.HasPrefix(network, "tcp") {
		setTCPDefaults(fd)
	}
	if opts.ReusePort && !strings.HasPrefix(network, "unix") { // newer kernels refuse the option on a Unix socket
		return os.NewSyscallError("setsockopt", unix.SetsockoptInt(fd, unix.SOL_SOCKET, reusePortOption, 1))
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

// duplicate returns a close-on-exec copy of c's descriptor.
func (st *stack) duplicate(c syscall.Conn, local net.Addr) (descriptor, error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return descriptor{}, err
	}
	var fd int
	if controlErr := raw.Control(func(old uintptr) { fd, err = duplicateFD(old) }); controlErr != nil {
		return descriptor{}, controlErr
	}
	if err != nil {
		return descriptor{}, err
	}
	return newDescriptor(st.loop, fd, local), nil
}

func duplicateFD(old uintptr) (int, error) {
	fd, err := unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0)
	return fd, os.NewSyscallError("fcntl", err)
}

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
