// Package sock is the seam under loopnet: non-blocking sockets that say when
// they are ready. The kernel's are here, and loopsim has simulated ones.
//
// A call that would block returns syscall.EAGAIN. Failures of a socket are bare
// syscall.Errno values, for loopnet to wrap. Everything belongs to one loop.
package sock

import (
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

// A Stack is one host's network. Its network names are those of package net.
type Stack interface {
	// Listen and ListenPacket take an address as a user wrote it, and return a *net.OpError.
	Listen(network, address string, opts Options) (Listener, error)
	ListenPacket(network, address string, opts Options) (Packet, error)
	// Dial begins to connect to a *net.TCPAddr, *net.UDPAddr or *net.UnixAddr.
	Dial(network string, remote net.Addr, opts Options) (Stream, error)
	// Lookup resolves a host's name. Cancelling the future abandons it.
	Lookup(host string) *loop.Future[[]netip.Addr]
	// AdoptStream and AdoptListener duplicate f's descriptor.
	AdoptStream(f *os.File) (Stream, error)
	AdoptListener(f *os.File) (Listener, error)
}

// Options apply to a socket before it is bound or connected.
type Options struct {
	ReusePort bool
	Control   func(network, address string, c syscall.RawConn) error
}

// A Socket is what all kinds have in common.
type Socket interface {
	// Notify sets the function that is called, in each turn, while the socket is
	// ready in a direction that is wanted. It must be called first, and once.
	Notify(fn func(ready poller.Interest)) error
	Want(poller.Interest) error
	LocalAddr() net.Addr
	// Close must be the last call, but for the addresses.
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
	// Connected returns how Dial ended, or EAGAIN. The stream is writable when it has.
	Connected() error
	// Read returns io.EOF at the end. Fewer Bytes than asked for means that no more are there yet.
	Read(p []byte) (int, error)
	// Write takes fewer Bytes than offered only if there is no room for more.
	Write(p []byte) (int, error)
	CloseWrite() error
	// Delivered reports whether the peer's host has all that was written, so that a reset can lose none of it.
	Delivered() bool
	// Abort is Close with a reset.
	Abort() error
}

// Replayed is implemented by a Stream whose traffic steers a seeded schedule.
type Replayed interface {
	// Handshaking brackets a TLS handshake. The sizes of its writes, and all
	// bytes from then on, differ from run to run.
	Handshaking(active bool)
}

// A Listener is readable while a connection waits.
type Listener interface {
	Socket
	Accept() (Stream, error)
}

// A Packet is an unconnected datagram socket.
type Packet interface {
	Socket
	ReadFrom(p []byte) (int, net.Addr, error)
	// WriteTo takes a well-formed *net.UDPAddr or *net.UnixAddr.
	WriteTo(p []byte, to net.Addr) error
}

// AddrPort returns the IP address, never IPv4-mapped, and port of a TCP or UDP
// address. For any other the result is not valid.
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
