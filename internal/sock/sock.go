// Package sock defines the non-blocking sockets that loopnet is built on. Packages
// internal/kernel/network and internal/sim/network implement them.
//
// A call that would block returns syscall.EAGAIN. A socket's other errors are bare
// syscall.Errno values too, which loopnet wraps. A Stack and its sockets belong to
// one loop, and may be used only on its goroutine.
package sock

import (
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/tickloop/tickloop/poller"
)

// A Stack is one host's network. Its network names are those of package net.
type Stack interface {
	// Listen and ListenPacket parse and resolve the address. Their errors are of type *net.OpError.
	Listen(network, address string, opts Options) (Listener, error)
	ListenPacket(network, address string, opts Options) (Packet, error)
	// Dial begins to connect to a *net.TCPAddr, *net.UDPAddr or *net.UnixAddr.
	Dial(network string, remote net.Addr, opts Options) (Stream, error)
	// Lookup resolves a host's name. The network is "ip", "ip4" or "ip6", and says which
	// families to ask a name server for. Lookup calls done once, on the loop, and may do so
	// before it returns. Calling cancel abandons a look-up that has not yet called done.
	Lookup(network, host string, done func([]netip.Addr, error)) (cancel func())
	// Attach takes a detached stream from the Stack of another loop of the same pool. Notify must follow.
	Attach(Stream)
	// AdoptStream, AdoptListener and AdoptPacket duplicate f's descriptor.
	AdoptStream(f *os.File) (Stream, error)
	AdoptListener(f *os.File) (Listener, error)
	AdoptPacket(f *os.File) (Packet, error)
}

// Options apply to a socket before it is bound or connected.
type Options struct {
	ReusePort bool
	Control   func(network, address string, c syscall.RawConn) error
	// Opaque says that the traffic, in both directions, differs from run to run. A
	// simulation lets neither its bytes nor its sizes steer the schedule or the digest.
	Opaque bool
}

// A Socket has the methods that streams, listeners and packet sockets share.
type Socket interface {
	// Notify sets the function that is called, in each turn, while the socket is
	// ready in a direction that is wanted. It must be called first, and once.
	Notify(fn func(ready poller.Interest)) error
	// Want sets the directions that are watched. At first there are none.
	Want(poller.Interest) error
	LocalAddr() net.Addr
	// After Close, only the methods that return addresses may be called.
	Close() error
}

// A Kind says how a Stream's bytes are framed.
type Kind uint8

// The kinds of Stream.
const (
	Bytes    Kind = iota // TCP or a Unix stream
	Pipe                 // bytes one way, with no half-close
	Messages             // connected datagrams, or Unix packets
)

// A Stream is a connected socket or a pipe.
type Stream interface {
	Socket
	Kind() Kind
	RemoteAddr() net.Addr
	// Connected returns the result of Dial's connect, or EAGAIN while that is in
	// progress. The stream becomes writable when the result is known.
	Connected() error
	// Read returns io.EOF at the end of the input. On a byte stream, a short read
	// means that nothing more has arrived yet.
	Read(p []byte) (int, error)
	// Write makes a short write only if there is no room for more.
	Write(p []byte) (int, error)
	CloseWrite() error
	// Delivered reports whether all that was written has reached the peer's host,
	// so that a reset can no longer discard any of it. Call it after CloseWrite.
	Delivered() bool
	// Queued shows the bytes that move with no call of Read or Write.
	Queued() Queued
	// Detach ends the calls of Notify's function, if there is one, so that another Stack can attach the stream.
	Detach()
	// Abort is Close with a reset, on a protocol that has one.
	Abort() error
}

// Queued says how much a stream's kernel buffers hold. A count that cannot be had is zero.
// The counts may include the kernel's overhead, so only their changes are exact.
type Queued struct {
	Unread int // has arrived; of a datagram socket, perhaps only the first message
	Unsent int // was written, and waits for the peer to make room
	// Unacknowledged is what was written to a TCP stream and the peer's host has not acknowledged, whether
	// it has been sent or not. It may leave out bytes whose acknowledgement is not overdue yet.
	Unacknowledged int64
}

// Native is implemented by a Stream that has a kernel descriptor.
type Native interface {
	// Descriptor returns it. The stream still owns it.
	Descriptor() int
}

// Shareable is implemented by a Stream that may have been adopted.
type Shareable interface {
	// Shared reports whether it was, so that the socket or pipe may have another holder.
	Shared() bool
}

// A Splicer is a Stream whose bytes can move to and from other descriptors without passing through user space.
//
// Its methods return errors.ErrUnsupported, having moved nothing, in every case that
// only Read or Write can judge. Their other errors are those of the stream itself.
type Splicer interface {
	// SpliceTo is Read, of up to limit bytes, into an empty pipe. It returns 0 and nil
	// if it found none. Only a Read can tell why, since splice also stops at urgent data.
	SpliceTo(pipe, limit int) (int, error)
	// SpliceFrom is Write of the size bytes that a pipe holds. Those that it does not take stay there.
	SpliceFrom(pipe, size int) (int, error)
	// SendFile is Write of the next size bytes of a regular file, whose offset it advances.
	SendFile(file, size int) (int, error)
}

// Replayed is implemented by a simulated Stream, whose traffic must be the same in every run of a seed.
type Replayed interface {
	// Handshaking is called with true before a TLS handshake, and with false after
	// it. The sizes of the handshake's writes, and the values of all later bytes,
	// differ from run to run, so the simulation must not depend on them.
	Handshaking(active bool)
}

// A Listener is readable while a connection waits.
type Listener interface {
	Socket
	// Accept returns EAGAIN if no connection is waiting.
	Accept() (Stream, error)
	// File returns a duplicate. From then on the socket may have other holders, so Close removes no file.
	File() (*os.File, error)
}

// A Packet is an unconnected datagram socket.
type Packet interface {
	Socket
	ReadFrom(p []byte) (int, net.Addr, error)
	// WriteTo takes a well-formed *net.UDPAddr or *net.UnixAddr.
	WriteTo(p []byte, to net.Addr) error
}

// SameHost reports whether traffic from one address to the other evidently stays on this host.
func SameHost(from, to netip.Addr) bool { return to.IsLoopback() || to.IsUnspecified() || to == from }

// AddrPort returns the IP address and port of a TCP or UDP address. An IPv4-mapped
// address is unmapped. For any other type of address the result is not valid.
func AddrPort(addr net.Addr) netip.AddrPort {
	var ap netip.AddrPort
	switch a := addr.(type) {
	case *net.TCPAddr:
		ap = a.AddrPort()
	case *net.UDPAddr:
		ap = a.AddrPort()
	}
	return netip.AddrPortFrom(ap.Addr().Unmap(), ap.Port())
}
