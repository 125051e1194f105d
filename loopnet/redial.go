package loopnet

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/netopt"
	"github.com/tickloop/tickloop/loop"
)

// WithBackoff sets Redial's first delay and the limit to which it doubles. The defaults
// are 100 ms and 30 seconds. It panics unless first is positive and at most limit.
func WithBackoff(first, limit time.Duration) Option {
	misuse.MustBePositive("loopnet: WithBackoff", first)
	if limit < first {
		panic(fmt.Sprintf("loopnet: WithBackoff: the limit, %v, is less than the first delay, %v", limit, first))
	}
	return func(s *netopt.Settings) { s.FirstBackoff, s.BackoffLimit = first, limit }
}

// Redial keeps a connection to address. It dials at once, and gives each connection to onConn,
// never before it has returned. When a dial fails or the connection begins to close, it waits and dials
// again. Failed dials are reported as WithErrorHandler describes.
//
// The delay doubles each time, within the bounds of WithBackoff, and starts again after a connection
// that has lasted for the limit. Each wait is drawn from the upper half of the delay, by Loop.Rand.
//
// All of a connection's callbacks are left for onConn to set. With or without them, an EOF is noticed
// as it is for OnClose. A panic in onConn ends that connection alone.
//
// Calling stop, or closing the loop, ends the wait or the dial with no report, and closes the
// connection. The function belongs to the loop's goroutine, and is idempotent.
func (n *Network) Redial(network, address string, onConn func(*Conn), opts ...Option) (stop func()) {
	n.inner.MustBeOnLoop()
	misuse.MustHaveFunc("loopnet: Redial", onConn != nil)
	r := &redialer{origin: n.newOrigin(opts), network: network, address: address, opts: slices.Clone(opts), onConn: onConn}
	r.delay = r.origin.FirstBackoff
	r.dial()
	return r.stop
}

// A redialer is one call of Redial.
type redialer struct {
	origin           *origin
	network, address string
	opts             []Option
	onConn           func(*Conn)

	delay time.Duration // the longest that the next wait can be
	since time.Time     // when the last dial succeeded

	// The loops of a pool use these too.
	stopped atomic.Bool
	moved   atomic.Pointer[Conn] // what has taken the place of conn, on such a loop

	// At most one of these is in use.
	timer   *loop.Timer
	dialing *loop.Future[*Conn]
	conn    *Conn
}

func (r *redialer) loop() *loop.Loop { return r.origin.network.loop }

func (r *redialer) ended() bool { return r.stopped.Load() || r.loop().Closing() }

func (r *redialer) dial() {
	if !r.ended() {
		r.dialing = r.origin.network.DialAsync(r.network, r.address, r.opts...)
		r.dialing.OnDone(r.onDialled)
	}
}

func (r *redialer) onDialled(c *Conn, err error) {
	r.dialing, r.conn = nil, c
	switch {
	case r.ended():
		r.stop()
	case err != nil:
		r.wait() // first, as the handler may call stop, or panic
		r.origin.report(err)
	default:
		r.since, c.ensureDependents().redial = r.loop().Now(), r
		c.watchForClosing()
		callWith(c, r.onConn, c)
	}
}

// follow records that the connection has moved and is now c, on whose loop it runs. It reports whether c is still wanted.
func (r *redialer) follow(c *Conn) bool {
	r.moved.Store(c)
	return !r.stopped.Load()
}

// noteClosing runs on the loop of c, which is beginning to close.
func (r *redialer) noteClosing(c *Conn) {
	if c.loop() == r.loop() {
		r.loop().CallSoon(r.onClosing)
	} else {
		r.origin.network.inner.Notify(r.onClosing)
	}
}

func (r *redialer) onClosing() {
	r.conn = nil
	r.moved.Store(nil)
	if r.loop().Since(r.since) >= r.origin.BackoffLimit {
		r.delay = r.origin.FirstBackoff
	}
	if !r.ended() {
		r.wait()
	}
}

func (r *redialer) wait() {
	jitter := time.Duration(r.loop().Rand().Int64N(int64(r.delay/2 + 1)))
	r.timer = r.loop().CallLater(r.delay-jitter, r.dial)
	r.delay += min(r.delay, r.origin.BackoffLimit-r.delay)
}

func (r *redialer) stop() {
	r.origin.network.inner.MustBeOnLoop()
	r.stopped.Store(true)
	r.timer.Cancel()
	if r.dialing != nil {
		r.dialing.Cancel()
	}
	if r.conn != nil {
		_ = r.conn.Close() // it fails only if the user has closed it
	}
	if c := r.moved.Load(); c != nil {
		c.origin.network.inner.Notify(func() { _ = c.Close() }) // if it has moved on, follow sees the stop
	}
}
