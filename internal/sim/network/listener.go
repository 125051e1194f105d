package network

import (
	"net"
	"syscall"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/poller"
)

// maxBacklog bounds the connections that wait for Accept. Further ones are retried.
const maxBacklog = 4096

type listener struct {
	socket
	path    string // of a Unix socket
	backlog container.Queue[*stream]
}

func (st *Stack) newListener(local net.Addr) *listener {
	ln := &listener{socket: socket{stack: st, local: local}}
	ln.readiness = func() poller.Interest { return readableIf(ln.backlog.Len() > 0) }
	return ln
}

func (ln *listener) full() bool { return ln.backlog.Len() >= maxBacklog }

func (ln *listener) Accept() (sock.Stream, error) {
	if ln.backlog.Len() == 0 || ln.stack.down {
		return nil, syscall.EAGAIN
	}
	return ln.backlog.Pop(), nil
}

func (ln *listener) Close() error {
	if ln.binding == nil {
		delete(ln.stack.paths, ln.path)
	}
	ln.unbind()
	for ln.backlog.Len() > 0 {
		ln.backlog.Pop().abort()
	}
	return nil
}
