package network

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/workers"
	"github.com/tickloop/tickloop/loop"
)

// Look-ups have their own goroutines and limits, so that a name server that hangs holds up no helper job.
const (
	maxRunningLookups = 64
	maxQueuedLookups  = 1 << 16
)

// A resolver runs Go's resolver off the loop.
type resolver struct {
	loop    *loop.Loop
	inner   env.Loop
	lookups workers.Pool[*lookup]
	hooked  bool // the loop will call close
}

func newResolver(l *loop.Loop) *resolver {
	inner := *loop.Local[env.Loop](l, nil)
	return &resolver{
		loop:    l,
		inner:   inner,
		lookups: workers.Pool[*lookup]{MaxRunning: maxRunningLookups, MaxQueued: maxQueuedLookups, Notify: inner.Notify},
	}
}

// A lookup is one call of Lookup. It implements workers.Job.
type lookup struct {
	work    func() ([]netip.Addr, error) // runs off the loop
	done    func([]netip.Addr, error)    // nil once the look-up has ended
	stop    context.CancelFunc
	release func() // ends the hold on a fake clock
	ticket  *workers.Ticket[*lookup]
	addrs   []netip.Addr
	err     error
}

func (r *resolver) Lookup(network, host string, done func([]netip.Addr, error)) (cancel func()) {
	if !r.hooked {
		r.hooked = true
		r.inner.AtClose(env.SocketsAndChildren, r.close)
	}
	if r.lookups.Full() {
		done(nil, fmt.Errorf("lookup %q: %w: the limit is %d queued look-ups", host, loop.ErrBacklog, maxQueuedLookups))
		return func() {}
	}
	ctx, stop := context.WithCancel(context.Background())
	system := net.DefaultResolver
	q := &lookup{done: done, stop: stop, release: r.loop.Hold("look-up of " + host)}
	q.work = func() ([]netip.Addr, error) { return system.LookupNetIP(ctx, network, host) }
	q.ticket = r.lookups.Add(q, nil) // an abandoned look-up releases the clock before it leaves the pool
	return func() { r.abandon(q) }
}

// abandon stops a look-up, or takes it out of the queue. It does nothing if that has ended.
func (r *resolver) abandon(q *lookup) {
	if q.done != nil {
		r.lookups.Withdraw(q.ticket)
		q.end()
	}
}

// close fails all look-ups and waits for their goroutines, which return as soon as they are stopped.
func (r *resolver) close() error {
	r.hooked = false
	for q := range r.lookups.All() {
		if q.done != nil {
			q.done(nil, loop.ErrClosed)
			r.abandon(q)
		}
	}
	r.lookups.Wait()
	return nil
}

func (q *lookup) Run() {
	q.addrs, q.err = q.work()
	for i, addr := range q.addrs {
		q.addrs[i] = addr.Unmap()
	}
}

func (q *lookup) Finish() {
	if q.done != nil {
		q.done(q.addrs, q.err)
		q.end()
	}
}

// Discard has nothing to free.
func (*lookup) Discard() {}

func (q *lookup) end() {
	q.done = nil
	q.stop()
	q.release()
}
