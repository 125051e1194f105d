package loopnet

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/inflight"
	kernel "github.com/tickloop/tickloop/internal/kernel/network"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// A Network opens sockets on one loop, which closes those that are left when it
// is closed itself. Code that takes a *Network also runs in a simulation.
type Network struct {
	loop    *loop.Loop
	inner   env.Loop
	stack   sock.Stack
	buffers bufferPool
	pipes   pipeKeeper
	flusher flusher
	pacer   pacer
	open    registry
	lender  lender

	callerInDoubt *atomic.Bool // see env.Loop
}

// New returns l's network: the machine's own, or on a simulated host the simulated one.
func New(l *loop.Loop) *Network {
	return loop.Local(l, func(l *loop.Loop) *Network { return newNetwork(l, nil) })
}

// newNetwork uses the sockets of l's configuration if stack is nil.
func newNetwork(l *loop.Loop, stack sock.Stack) *Network {
	n := &Network{loop: l, inner: *loop.Local[env.Loop](l, nil)}
	n.stack = cmp.Or(stack, n.inner.Config().Sockets)
	if n.stack == nil {
		n.stack = inflight.Count(l, kernel.New(l))
	}
	n.flusher.init(l)
	n.callerInDoubt = n.inner.CallerInDoubt()
	n.lender = lenderFor(l)
	n.open.loop, n.open.inner = l, n.inner
	return n
}

// Loop returns the loop that n belongs to.
func (n *Network) Loop() *loop.Loop { return n.loop }

// timerIsDue reports whether a timer may fire in this turn. It must not overtake input that is left for the next.
func (n *Network) timerIsDue() bool {
	left, pending := n.loop.NextTimeout()
	return pending && left == 0
}

// beginWait starts a blocking method. The source is what Select may have chosen for it.
func (n *Network) beginWait(source loop.Awaitable) (*loop.Task, error) {
	t := n.loop.Current()
	if t == nil {
		return nil, ErrNoTask
	}
	return t, t.CheckpointFor(source)
}

// closingRecheck is how often, in real time, a closing loop checks its lingering connections.
const closingRecheck = 20 * time.Millisecond

// The registry knows a loop's open sockets, and closes them with the loop.
type registry struct {
	loop    *loop.Loop
	inner   env.Loop
	conns   []*Conn // each knows its index
	bound   container.List[io.Closer]
	changed waiters // a connection has gone, or the next check is due
	hooked  bool
	closing bool
}

func (r *registry) addConn(c *Conn) {
	r.hook()
	c.index = int32(len(r.conns))
	r.conns = append(r.conns, c)
}

func (r *registry) removeConn(c *Conn) {
	last := len(r.conns) - 1
	r.conns[c.index] = r.conns[last]
	r.conns[c.index].index = c.index
	r.conns[last], r.conns = nil, r.conns[:last]
	r.changed.WakeAll()
}

// addBound registers a listener or a packet socket.
func (r *registry) addBound(socket io.Closer) (remove func()) {
	r.hook()
	node := r.bound.Add(socket)
	return func() { r.bound.Remove(node) }
}

// eachConn calls fn for each connection. It may close them.
func (r *registry) eachConn(fn func(*Conn)) {
	for _, c := range slices.Clone(r.conns) {
		fn(c)
	}
}

// hook makes sure that Loop.Close calls closeAll.
func (r *registry) hook() {
	if !r.hooked {
		r.hooked = true
		r.inner.AtClose(env.SocketsAndChildren, r.closeAll)
	}
}

// closeAll leaves a task that keeps the loop turning while connections flush.
// At the close timeout the loop unwinds it, and what remains is aborted.
func (r *registry) closeAll() error {
	r.hooked, r.closing = false, true
	for socket := range r.bound.All() {
		socket.Close()
	}
	r.eachConn(func(c *Conn) { c.beginClose(nil) })
	if left := slices.Clone(r.conns); len(left) > 0 { // one that is opened later hooks this again
		r.loop.Go(func(t *loop.Task) error {
			t.SetName("loopnet: flushing closed connections")
			return t.Shield(func() error { return r.awaitReleased(t, left) })
		}).OnDone(func(struct{}, error) { r.expire(left) })
	}
	return nil
}

// expire releases the connections. If that drops bytes and no OnClose hears of it, Loop.Close returns an error.
func (r *registry) expire(conns []*Conn) {
	dropped, affected := 0, 0
	for _, c := range conns {
		if n := c.expire(); n > 0 {
			dropped, affected = dropped+n, affected+1
		}
	}
	if dropped > 0 {
		r.inner.AddCloseError(unsentError{timeoutError(fmt.Sprintf("loopnet: the loop's close timeout ran out: dropped %d bytes unsent on %d of its connections", dropped, affected))})
	}
}

// awaitReleased waits until the connections have closed their sockets. It times its checks in real time,
// since a paused clock would fire no timer. A world has no real time, and its own goes on while a pool's loop closes.
func (r *registry) awaitReleased(t *loop.Task, left []*Conn) error {
	due := true
	markDue := r.loop.Notice(func() {
		due = true
		r.changed.WakeAll()
	})
	if cfg := r.inner.Config(); cfg.Host != nil && cfg.Simulation == nil && r.loop.Clock() != nil {
		// The other loops go on, and their timers must not fire during these few checks.
		defer r.loop.AddTransitCheck("loopnet: closed connections that linger", func() bool {
			return !slices.ContainsFunc(left, func(c *Conn) bool { return c.phase < lingering })
		})()
	}
	var recheck *time.Timer
	var recheckAt time.Time // in a world
	defer func() {
		if recheck != nil {
			recheck.Stop()
		}
	}()
	for {
		if due {
			due, recheckAt = false, r.loop.Now().Add(closingRecheck)
			if r.inner.Config().Simulation == nil {
				recheck = time.AfterFunc(closingRecheck, markDue)
			}
			r.eachConn((*Conn).checkLinger)
		}
		for len(left) > 0 && left[0].phase == released {
			left = left[1:]
		}
		if len(left) == 0 {
			return nil
		}
		var err error
		if recheck != nil {
			err = park(t, &r.changed)
		} else {
			err = t.TimeoutAt(recheckAt, func() error { return park(t, &r.changed) })
		}
		if err == loop.ErrElapsed {
			due = true
		} else if err != nil {
			return err
		}
	}
}
