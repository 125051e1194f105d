package loopstd

import (
	"context"
	"net"
	"os"

	"github.com/tickloop/tickloop/loop"
)

func (s loopSockets) dial(ctx context.Context, network, address string) (net.Conn, error) {
	d := &dial{network: network, address: address, done: make(chan struct{})}
	if err := ctx.Err(); err != nil {
		return nil, d.opError(err)
	}
	s.bridge.enqueue(request{
		kind: dialRequest, origin: s.id, network: network, address: address,
		apply: func() { d.start(s.bridge) }, fail: d.disconnect,
	})
	select {
	case <-d.done:
	case <-ctx.Done():
		s.bridge.mu.Lock()
		defer s.bridge.mu.Unlock()
		if d.settle(nil, d.opError(ctx.Err())) && d.started {
			d.noteCall()
		}
	}
	return d.conn, d.err
}

// A dial is one call of DialContext.
type dial struct {
	wrapper
	network, address string

	// Only the loop touches these.
	cancel   func() // nil until the task runs
	finished bool
	outcome  net.Conn
	failure  error

	started, settled bool
	done             chan struct{} // closed when it is settled
	conn             net.Conn
	err              error
}

func (d *dial) start(b *bridge) {
	if d.settled {
		return
	}
	d.started = true
	b.add(&d.wrapper, d)
	// The shield lets a function that is shutting down dial while the loop closes.
	attempt := loop.Spawn(b.loop, func(t *loop.Task) (struct{}, error) {
		return struct{}{}, t.Shield(func() error { return t.Group(d.spawn) })
	})
	attempt.OnDone(func(_ struct{}, err error) {
		d.finished, d.failure = true, err
		d.noteEvent()
	})
}

// spawn dials in g, which unlike the shield around it can be cancelled.
func (d *dial) spawn(g *loop.Group) error {
	d.cancel = g.Cancel
	g.Go(func(t *loop.Task) (err error) {
		t.SetName("loopstd: dialling " + d.address)
		d.outcome, err = dialWrapper(t, d.bridge, d.network, d.address)
		return err
	})
	return nil
}

func (d *dial) exchange() {
	switch {
	case d.finished:
		d.bridge.remove(&d.wrapper)
		if !d.settle(d.outcome, d.failure) && d.outcome != nil {
			d.outcome.(exchanger).disconnect()
		}
	case d.cancel != nil:
		d.cancel()
	default: // the caller gave up before the task's first step
		d.noteEvent()
	}
}

func (d *dial) disconnect() { d.settle(nil, d.opError(errLoopClosed)) }

// settle reports whether this is the first result, and so the caller's.
func (d *dial) settle(conn net.Conn, err error) bool {
	if d.settled {
		return false
	}
	d.settled, d.conn, d.err = true, conn, err
	close(d.done)
	return true
}

func (d *dial) opError(err error) error {
	if err == context.DeadlineExceeded {
		err = dialTimeout{}
	}
	return &net.OpError{Op: "dial", Net: d.network, Err: err}
}

// A dialTimeout is package net's "i/o timeout", which for a dial also matches its context's error.
type dialTimeout struct{}

func (dialTimeout) Error() string   { return os.ErrDeadlineExceeded.Error() }
func (dialTimeout) Timeout() bool   { return true }
func (dialTimeout) Temporary() bool { return true }

func (dialTimeout) Is(target error) bool {
	return target == context.DeadlineExceeded || target == os.ErrDeadlineExceeded
}
