package loopstd

import (
	"net"
	"os"
	"strings"

	"github.com/tickloop/tickloop/loopnet"
)

// maxUnaccepted is how many connections a wrapper holds before it leaves further ones in its socket's queue.
const maxUnaccepted = 128

// A listener wraps a listening socket.
type listener struct {
	socket

	// Only the loop touches these.
	ln      *loopnet.Listener
	arrived []net.Conn

	file      string // of a real Unix socket, or ""
	published []net.Conn
}

func newListener(b *bridge, network, address string) (net.Listener, error) {
	inner, err := b.network().Listen(network, address, b.socketOptions)
	if err != nil {
		return nil, err
	}
	ln := &listener{ln: inner}
	ln.init(b, ln, inner.Addr(), nil)
	if _, unix := inner.Addr().(*net.UnixAddr); unix && b.inner.Config().Sockets == nil && !strings.HasPrefix(address, "@") {
		ln.file = address
	}
	inner.OnAccept(ln.onAccept)
	return ln, nil
}

func (ln *listener) onAccept(conn *loopnet.Conn) {
	ln.arrived = append(ln.arrived, newWrapper(ln.bridge, conn))
	ln.noteEvent()
}

func (ln *listener) Addr() net.Addr { return ln.local }

// Close removes a Unix socket's file before it returns, as in package net.
func (ln *listener) Close() error {
	ln.lock()
	if ln.file != "" && !ln.disconnected {
		_ = os.Remove(ln.file) // as in package net, a failure does not fail Close
		ln.file = ""
	}
	ln.unlock()
	return ln.socket.Close()
}

func (ln *listener) Accept() (net.Conn, error) {
	ln.lock()
	defer ln.unlock()
	if err := ln.await(&ln.readers, func() bool { return len(ln.published) > 0 }); err != nil {
		return nil, ln.opError("accept", err)
	}
	if len(ln.published) == maxUnaccepted {
		ln.noteCall()
	}
	conn := ln.published[0]
	ln.published[0], ln.published = nil, ln.published[1:]
	return conn, nil
}

func (ln *listener) exchange() {
	if ln.closed {
		ln.disconnect()
		return
	}
	ln.published, ln.arrived = append(ln.published, ln.arrived...), nil
	if len(ln.published) < maxUnaccepted {
		ln.ln.OnAccept(ln.onAccept)
	} else {
		ln.ln.OnAccept(nil)
	}
	ln.wakeNext()
}

// disconnect resets the connections that were never accepted, as the kernel does.
func (ln *listener) disconnect() {
	ln.ln.Close()
	for _, conn := range append(ln.published, ln.arrived...) {
		conn.(interface{ abort() }).abort()
	}
	ln.published, ln.arrived = nil, nil
	ln.markDisconnected()
}
