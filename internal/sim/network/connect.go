package network

import (
	"net"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/sim/trace"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/poller"
)

// connectTimeout is how long Linux waits for an answer to a SYN.
const connectTimeout = 127 * time.Second

// connect begins the three-way handshake.
func (s *stream) connect() {
	if s.stack.down {
		return
	}
	s.connectTimer.Fire = s.timeOut
	s.net().agenda.Set(&s.connectTimer, s.net().agenda.After(connectTimeout))
	s.send(trace.Syn, nil)
}

func (s *stream) Connected() error {
	switch {
	case s.established:
		return nil
	case s.reset:
		return s.takeError()
	default:
		return syscall.EAGAIN
	}
}

// target returns the listener that s would reach now, or nil. Its node must be up.
func (s *stream) target() *listener {
	ln := s.listener
	if s.dst.IsValid() {
		if b := s.to.stack.bound(tcp, &s.route); b != nil {
			ln = b.listener
		}
	}
	if ln == nil || ln.closed || ln.stack.down {
		return nil
	}
	return ln
}

// findsBacklogFull reports whether m, which s sent, is a SYN or ACK for a listener with a full backlog.
func (s *stream) findsBacklogFull(m *message) bool {
	var ln *listener
	switch m.kind {
	case trace.Syn:
		ln = s.target()
	case trace.Ack:
		ln = s.peer.listener
	}
	return ln != nil && !ln.stack.down && ln.full()
}

// answerSyn makes the other end of s, whose SYN has arrived.
func (s *stream) answerSyn() {
	peer := s.to.stack.newStream(s.reverse(), s.remote, s.local)
	s.peer, peer.peer, peer.listener = peer, s, s.target()
	if peer.listener == nil {
		peer.closeLocal()
		peer.answerWithReset()
	} else {
		s.forGoroutines, peer.forGoroutines = s.opaque, peer.listener.opaque
		if s.opaque || peer.listener.opaque {
			s.makeOpaque()
			peer.makeOpaque()
		}
		peer.send(trace.SynAck, nil)
	}
}

// finishDial completes the dialling end when the SYN-ACK arrives.
func (s *stream) finishDial() {
	s.established = true
	s.net().agenda.Cancel(&s.connectTimer)
	s.send(trace.Ack, nil)
}

// joinBacklog completes the listening end when the ACK arrives.
func (s *stream) joinBacklog() {
	if ln := s.listener; ln.closed {
		s.closeLocal()
		s.answerWithReset()
	} else {
		s.established = true
		s.updateTimeout(true)
		ln.backlog.Push(s)
		ln.changed()
	}
}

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
	s := ln.backlog.Pop()
	s.queue = ln.queue
	return s, nil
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
