package loopstd

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
)

// A Net opens sockets for one call of Run. Any goroutine but the loop's may use
// it and the sockets that it returns.
//
// On the real clock, outside a bubble, the sockets are package net's own.
// Elsewhere they are wrappers around the loop's sockets, with the same errors, with
// CloseWrite on TCP and Unix connections, and with deadlines on package time's clock. A wrapper's
// Write takes 16 MiB before it waits, and its Close and deadline setters never wait.
//
// A wrapper is no *net.TCPConn, so a library that sets socket options on one skips that. It holds a little
// over 1 MiB of unread input, and a listener about 128 connections that are not yet accepted. A failure to
// send is reported by a later call; on UDP, by the next to that address.
//
// After Close, what was written is still sent, for up to an hour. Then dropped bytes are logged, and dropped
// messages fail the loop. Closing a stream with input unread resets it, though a Unix stream still gets all
// that was written.
type Net struct {
	ctx     context.Context // Run's
	sockets sockets

	mu    sync.Mutex
	bound []io.Closer // listeners and packet sockets, some of which may be closed
}

// sockets is where a Net's sockets come from: package net, or the loop.
type sockets interface {
	listen(network, address string) (net.Listener, error)
	listenPacket(network, address string) (net.PacketConn, error)
	dial(ctx context.Context, network, address string) (net.Conn, error)
	// isClosed takes a result of listen or listenPacket.
	isClosed(io.Closer) bool
}

// Listen is net.Listen. The listener is closed when Run's context ends, and from
// then on Listen fails with net.ErrClosed.
func (n *Net) Listen(network, address string) (net.Listener, error) {
	return bind(n, network, address, n.sockets.listen)
}

// ListenPacket is net.ListenPacket. What Listen says of Run's context holds here too.
func (n *Net) ListenPacket(network, address string) (net.PacketConn, error) {
	return bind(n, network, address, n.sockets.listenPacket)
}

// DialContext is the method of a zero net.Dialer, and fits http.Transport's field
// of that name. Only ctx limits it: it still works after Run's context has ended.
// The caller must close the connection.
func (n *Net) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return n.sockets.dial(ctx, network, address)
}

func bind[S io.Closer](n *Net, network, address string, open func(network, address string) (S, error)) (none S, _ error) {
	if n.ctx.Err() == nil {
		socket, err := open(network, address)
		if err != nil || n.addBound(socket) {
			return socket, err
		}
		socket.Close()
	}
	return none, &net.OpError{Op: "listen", Net: network, Err: net.ErrClosed}
}

// addBound reports false if it is too late for closeBound to close socket.
func (n *Net) addBound(socket io.Closer) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return false
	}
	if len(n.bound) == cap(n.bound) {
		n.bound = slices.DeleteFunc(n.bound, n.sockets.isClosed)
	}
	n.bound = append(n.bound, socket)
	return true
}

// closeBound must follow the end of the context.
func (n *Net) closeBound() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, socket := range n.bound {
		socket.Close()
	}
	n.bound = nil
}

// systemSockets are package net's.
type systemSockets struct{}

func (systemSockets) listen(network, address string) (net.Listener, error) {
	return net.Listen(network, address)
}

func (systemSockets) listenPacket(network, address string) (net.PacketConn, error) {
	return net.ListenPacket(network, address)
}

func (systemSockets) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}

func (systemSockets) isClosed(socket io.Closer) bool {
	raw, err := socket.(syscall.Conn).SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}
