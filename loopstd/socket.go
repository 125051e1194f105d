package loopstd

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// A socket is what every kind of wrapper has: addresses, deadlines and closing.
type socket struct {
	wrapper
	local, remote net.Addr // remote is nil unless it is connected

	readers, writers waitQueue
	closed           bool // by Close
	disconnected     bool // by the loop
}

func (s *socket) init(b *bridge, owner exchanger, local, remote net.Addr) {
	b.add(&s.wrapper, owner)
	s.local, s.remote = local, remote
	s.readers.mu, s.writers.mu = &b.mu, &b.mu
}

func (s *socket) lock() { s.bridge.mu.Lock() }

// unlock ends a call, which may have let the next one proceed.
func (s *socket) unlock() {
	s.wakeNext()
	s.bridge.mu.Unlock()
}

func (s *socket) LocalAddr() net.Addr { return s.local }

// Close leaves the closing of the loop's socket to the next exchange.
func (s *socket) Close() error {
	s.lock()
	defer s.unlock()
	if s.closed {
		return s.opError("close", net.ErrClosed)
	}
	s.closed = true
	s.noteCall()
	return nil
}

func (s *socket) isClosed() bool {
	s.lock()
	defer s.unlock()
	return s.closed
}

// markDisconnected makes every later call fail, and forgets the socket.
func (s *socket) markDisconnected() {
	s.disconnected = true
	s.bridge.remove(&s.wrapper)
	s.wakeNext()
}

func (s *socket) wakeNext() {
	s.readers.wakeNext()
	s.writers.wakeNext()
}

func (s *socket) SetDeadline(when time.Time) error {
	return s.setDeadline(when, &s.readers, &s.writers)
}

func (s *socket) SetReadDeadline(when time.Time) error  { return s.setDeadline(when, &s.readers) }
func (s *socket) SetWriteDeadline(when time.Time) error { return s.setDeadline(when, &s.writers) }

func (s *socket) setDeadline(when time.Time, queues ...*waitQueue) error {
	s.lock()
	defer s.unlock()
	if err := s.checkOpen(); err != nil {
		return s.opError("set", err)
	}
	for _, q := range queues {
		q.setDeadline(when)
	}
	return nil
}

func (s *socket) checkOpen() error {
	switch {
	case s.closed:
		return net.ErrClosed
	case s.disconnected || s.bridge.process.Down():
		return errLoopClosed
	default:
		return nil
	}
}

// check returns the error of a call in q's direction that may not go ahead.
func (s *socket) check(q *waitQueue) error {
	if err := s.checkOpen(); err != nil || !q.expired() {
		return err
	}
	return os.ErrDeadlineExceeded
}

// await waits in q until ready returns true, the socket closes or the deadline
// passes. As in package net, a deadline that has passed wins over readiness.
func (s *socket) await(q *waitQueue, ready func() bool) error {
	w := q.join()
	defer q.leave(w)
	return s.awaitAs(w, q, ready)
}

// awaitAs is await for a call that has a place in q already.
func (s *socket) awaitAs(w *waiter, q *waitQueue, ready func() bool) error {
	for {
		if err := s.check(q); err != nil || q.isFirst(w) && ready() {
			return err
		}
		q.wait(w, func() bool { return s.check(q) != nil || ready() })
	}
}

// opError wraps err as package net would.
func (s *socket) opError(op string, err error) error { return s.peerError(op, s.remote, err) }

func (s *socket) peerError(op string, peer net.Addr, err error) error {
	if err == nil || err == io.EOF {
		return err
	}
	if errno, ok := err.(syscall.Errno); ok {
		err = os.NewSyscallError(op, errno)
	}
	if op == "accept" || peer == nil && op != "read" {
		return &net.OpError{Op: op, Net: s.local.Network(), Addr: s.local, Err: err}
	}
	return &net.OpError{Op: op, Net: s.local.Network(), Source: s.local, Addr: peer, Err: err}
}

// cause strips from one of loopnet's errors the name of the call that met it.
func cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
