package network

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

// Look-ups have their own goroutines and limits, so that a name server that hangs holds up no helper job.
const (
	maxRunningLookups = 64
	maxQueuedLookups  = 1 << 16
)

// A resolver runs Go's resolver off the loop.
type resolver struct {
	loop            *loop.Loop
	running, queued container.List[*lookup]
	goroutines      sync.WaitGroup
	closeRegistered bool // close is registered with the loop
}

type lookup struct {
	node    container.Node[*lookup]
	network string
	host    string
	done    func([]netip.Addr, error) // nil once it has finished or been abandoned
	release func()                    // ends the hold on a fake clock
	cancel  context.CancelFunc        // nil until it starts
}

func (r *resolver) Lookup(network, host string, done func([]netip.Addr, error)) (cancel func()) {
	if r.queued.Len() == maxQueuedLookups {
		done(nil, fmt.Errorf("lookup %q: %w: the limit is %d queued look-ups", host, loop.ErrBacklog, maxQueuedLookups))
		return func() {}
	}
	if !r.closeRegistered {
		r.closeRegistered = true
		r.loop.OnClose(r.close)
	}
	q := &lookup{network: network, host: host, done: done, release: r.loop.Hold("look-up of " + host)}
	r.queued.Push(&q.node, q)
	r.startQueued()
	return func() { r.abandon(q) }
}

func (r *resolver) startQueued() {
	for r.queued.Len() > 0 && r.running.Len() < maxRunningLookups {
		q := r.queued.Front().Value
		r.queued.Remove(&q.node)
		r.running.Push(&q.node, q)

		var addrs []netip.Addr
		var err error
		notify := r.loop.Notice(func() {
			r.running.Remove(&q.node)
			r.finish(q, addrs, err)
			r.startQueued()
		})
		ctx, cancel := context.WithCancel(context.Background())
		q.cancel = cancel
		system := net.DefaultResolver
		r.goroutines.Go(func() {
			addrs, err = system.LookupNetIP(ctx, q.network, q.host)
			for i, addr := range addrs {
				addrs[i] = addr.Unmap()
			}
			notify()
		})
	}
}

func (r *resolver) finish(q *lookup, addrs []netip.Addr, err error) {
	if q.done != nil {
		q.done(addrs, err)
		r.abandon(q)
	}
}

// abandon cancels a look-up, or takes it out of the queue.
func (r *resolver) abandon(q *lookup) {
	if q.done == nil {
		return
	}
	q.done = nil
	q.release()
	if q.cancel == nil {
		r.queued.Remove(&q.node)
	} else {
		q.cancel()
	}
}

// close fails all look-ups and waits for their goroutines, which return as soon as they are cancelled.
func (r *resolver) close() error {
	r.closeRegistered = false
	for _, list := range []*container.List[*lookup]{&r.queued, &r.running} {
		for q := range list.All() {
			r.finish(q, nil, loop.ErrClosed)
		}
	}
	r.goroutines.Wait()
	return nil
}
