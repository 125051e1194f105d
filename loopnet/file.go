package loopnet

import (
	"errors"
	"net"
	"os"
)

var errAdoptedTLS = errors.New("WithTLS applies only to FileListener; for a connection, call StartTLSServer or StartTLSClient")

// FileConn returns a connection over a duplicate of f, a connected socket or
// one end of a pipe. It refuses WithTLS. The caller still closes f.
//
// The socket or pipe may have other holders. So Close flushes and closes only the duplicate:
// it discards no input, and the peer reads an EOF when the last holder closes, or after CloseWrite.
// Abort, and a stream that is cut short, make that last close a reset.
// All holders share one mode, which the connection sets to non-blocking whenever it needs
// that. A pipe that was blocking is so again after the close.
//
// On macOS a named FIFO is refused, because the system does not report its EOF. The other
// BSDs do not show how much a pipe holds, so there a reader that takes too little to make room
// for a write does not restart the idle timeout.
func (n *Network) FileConn(f *os.File, opts ...Option) (*Conn, error) {
	n.inner.MustBeOnLoop()
	o := n.newOrigin(opts)
	if o.TLS != nil {
		return nil, fileError(errAdoptedTLS)
	}
	stream, err := n.stack.AdoptStream(f)
	if err != nil {
		return nil, fileError(err)
	}
	c, err := o.newConn(stream)
	return c, fileError(err)
}

// FileListener returns a listener over a duplicate of f, a listening socket. It refuses a
// datagram socket. Clients that are queued already get the default TCP options, as later ones do.
// The caller still closes f. The socket is made non-blocking, and again if another holder undoes that.
// Closing the listener leaves a Unix socket's file.
func (n *Network) FileListener(f *os.File, opts ...Option) (*Listener, error) {
	n.inner.MustBeOnLoop()
	socket, err := n.stack.AdoptListener(f)
	if err != nil {
		return nil, fileError(err)
	}
	o := n.newOrigin(opts)
	if err := checkServerTLS(socket.LocalAddr().Network(), o.TLS); err != nil {
		_ = socket.Close()
		return nil, fileError(err)
	}
	ln, err := o.newListener(socket)
	if err != nil {
		return nil, fileError(err)
	}
	ln.livesOn.Store(true)
	return ln, nil
}

// FilePacketConn is FileListener for a UDP or Unix datagram socket. It refuses WithTLS.
func (n *Network) FilePacketConn(f *os.File, opts ...Option) (*PacketConn, error) {
	n.inner.MustBeOnLoop()
	o := n.newOrigin(opts)
	if o.TLS != nil {
		return nil, fileError(errAdoptedTLS)
	}
	socket, err := n.stack.AdoptPacket(f)
	if err != nil {
		return nil, fileError(err)
	}
	pc, err := o.newPacketConn(socket)
	return pc, fileError(err)
}

// File returns a duplicate of the listening socket, for a successor to give to FileListener.
// The caller closes it. While it is open the socket goes on queueing clients, even after
// Close or Drain, and passing it to a child leaves the socket non-blocking.
// Once File has succeeded, closing the listener leaves a Unix socket's file.
//
// On a simulated network the error matches errors.ErrUnsupported, as does that of
// FileConn, FileListener and FilePacketConn.
func (ln *Listener) File() (*os.File, error) {
	ln.origin.network.inner.MustBeOnLoop()
	if ln.err != nil {
		return nil, ln.opError("file", net.ErrClosed)
	}
	f, err := ln.socket.File()
	if err != nil {
		return nil, ln.opError("file", err)
	}
	ln.livesOn.Store(true)
	return f, nil
}

func fileError(err error) error {
	if err == nil {
		return nil
	}
	return &net.OpError{Op: "file", Net: "file+net", Err: err}
}
