package loopnet

import (
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	kernel "github.com/tickloop/tickloop/internal/kernel/network"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

const (
	// maxAcceptsPerTurn keeps a flood of connections from starving the ones that are open.
	maxAcceptsPerTurn = 64
	// maxAcceptsBeforeTimer replaces it for OnAccept while a timer is due. It is Linux's default backlog.
	maxAcceptsBeforeTimer = 4096
	// After a failed accept the listener pauses. The pause doubles from the first of these to the second.
	minAcceptBackoff = 5 * time.Millisecond
	maxAcceptBackoff = time.Second
)

// A Listener accepts connections. It has the methods of net.Listener, but belongs
// to its loop: handing it to http.Serve or gRPC is a data race. Use package loopstd for those.
//
// When descriptors or memory run out it reports that, as WithErrorHandler
// describes, leaves the clients in the kernel's queue, and tries again later.
type Listener struct {
	origin       *origin
	sendTotal    sendTotal
	tally        tally
	socket       sock.Listener
	unregister   func()
	onAccept     func(*Conn)
	acceptors    waitQueue
	tasksWaiting bool // a task has waited since the last event that found none waiting
	paused       bool
	backoff      time.Duration
	retryTimer   *loop.Timer // not nil during a backoff
	handshakes   handshakes
	active       int     // accepted connections that have not ended
	draining     waiters // tasks in Drain, which wait for active to be zero
	err          error   // why it is closed

	livesOn atomic.Bool // another process may have its socket; the loops of a pool read this

	// These are nil unless a pool has had some of its connections.
	family atomic.Pointer[family]
	branch *branch // if it is one
	spread *spread // while a pool takes the new ones
}

var _ net.Listener = (*Listener)(nil)

// Listen listens on "tcp", "tcp4", "tcp6", "unix" or "unixpacket", as net.Listen
// does. A host name in address is resolved within the call, which blocks the loop.
func (n *Network) Listen(network, address string, opts ...Option) (*Listener, error) {
	n.inner.MustBeOnLoop()
	o := n.newOrigin(opts)
	if err := checkServerTLS(network, o.TLS); err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	socket, err := n.stack.Listen(network, address, o.Socket)
	if err != nil {
		return nil, err
	}
	ln, err := o.newListener(socket)
	return ln, opError("listen", nil, socket.LocalAddr(), err)
}

// newListener takes ownership of socket, and closes it on failure.
func (o *origin) newListener(socket sock.Listener) (*Listener, error) {
	ln := &Listener{origin: o, socket: socket, handshakes: handshakes{limit: maxHandshakes}}
	if err := socket.Notify(ln.onReady); err != nil {
		_ = socket.Close()
		return nil, err
	}
	o.listener, o.tally, ln.handshakes.tally = ln, &ln.tally, &ln.tally
	ln.unregister = o.network.open.addBound(ln)
	ln.watch()
	return ln, nil
}

// Addr returns the address that the listener is bound to.
func (ln *Listener) Addr() net.Addr { return ln.socket.LocalAddr() }

// Accept is AcceptConn with the signature of net.Listener. The connection is a *Conn.
func (ln *Listener) Accept() (net.Conn, error) {
	c, err := ln.AcceptConn()
	if err != nil {
		return nil, err
	}
	return c, nil
}

// AcceptConn suspends the running task until there is a connection.
func (ln *Listener) AcceptConn() (*Conn, error) {
	ln.origin.network.inner.MustBeOnLoop()
	t, err := ln.origin.network.beginWait(nil)
	if err != nil {
		return nil, err
	}
	if ln.err == nil && ln.acceptors.expired() {
		return nil, ln.opError("accept", os.ErrDeadlineExceeded)
	}
	for {
		if c := ln.next(); c != nil {
			return c, nil
		}
		ln.tasksWaiting = true
		ln.watch()
		if ln.err != nil && ln.handshakes.pending.Len() == 0 {
			err = ln.err
		}
		if err != nil {
			return nil, ln.opError("accept", err)
		}
		err = ln.acceptors.wait(t)
	}
}

// SetDeadline is Conn.SetReadDeadline for Accept.
func (ln *Listener) SetDeadline(when time.Time) error {
	ln.origin.network.inner.MustBeOnLoop()
	if ln.err != nil {
		return ln.opError("set", net.ErrClosed)
	}
	ln.acceptors.setDeadline(ln.origin.network.loop, when)
	return nil
}

// OnAccept has fn called with each new connection. A nil fn stops the calls.
func (ln *Listener) OnAccept(fn func(*Conn)) {
	ln.origin.network.inner.MustBeOnLoop()
	ln.onAccept, ln.spread = fn, nil
	ln.watch()
	if ln.handshakes.done.Len() > 0 {
		ln.origin.network.loop.CallSoon(ln.offerSecured)
	}
}

// Pause stops accepting until Resume. Clients wait in the kernel's queue, at no cost to the loop.
// TLS handshakes that have begun go on, and their connections are handed out. Pauses do not nest.
func (ln *Listener) Pause() { ln.setPaused(true) }

// Resume ends a pause, if there is one.
func (ln *Listener) Resume() { ln.setPaused(false) }

func (ln *Listener) setPaused(paused bool) {
	ln.origin.network.inner.MustBeOnLoop()
	ln.paused = paused
	ln.watch()
}

// Close stops listening, and closes the connections that have not been handed out. The others stay open,
// and so does one with no TLS that is on its way to a pool's loop.
//
// A Unix listener removes its socket file, unless another file has taken that path, or the socket was adopted
// or given out by [Listener.File].
func (ln *Listener) Close() error {
	ln.origin.network.inner.MustBeOnLoop()
	if ln.err != nil {
		ln.abandonHandshakes() // Drain may have left some
		return ln.opError("close", net.ErrClosed)
	}
	return ln.opError("close", ln.close(net.ErrClosed))
}

// retire implements netview.Retire.
func (ln *Listener) retire(grace time.Duration) {
	if ln.err == nil {
		_ = ln.stopListening(net.ErrClosed) // the descriptor is gone in any case
	}
	if ln.livesOn.Load() && ln.handshakes.pending.Len()+ln.handshakes.done.Len() > 0 {
		ln.origin.network.loop.CallLater(grace, ln.abandonHandshakes)
	} else {
		ln.abandonHandshakes()
	}
}

func (ln *Listener) close(cause error) error {
	ln.abandonHandshakes()
	return ln.stopListening(cause)
}

// abandonHandshakes closes the connections that have not been handed out, and hands out no more.
func (ln *Listener) abandonHandshakes() {
	ln.onAccept, ln.spread = nil, nil
	ln.handshakes.abandon()
	ln.acceptors.wakeAll()
	if f := ln.family.Load(); f != nil {
		f.raise(&f.abandoned, (*branch).abandonHandshakes)
	}
}

func (ln *Listener) stopListening(cause error) error {
	ln.err = cause
	if f := ln.family.Load(); f != nil {
		f.stopped.Store(true)
	}
	if ln.retryTimer != nil {
		ln.retryTimer.Cancel()
	}
	ln.acceptors.wakeAll()
	ln.unregister()
	return ln.socket.Close()
}

// fail closes a listener that cannot go on. The error is reported unless a waiting task will get it.
func (ln *Listener) fail(err error) {
	if ln.acceptors.empty() {
		ln.origin.reportSoon(ln.opError("accept", err))
	}
	_ = ln.close(err)
}

func (ln *Listener) onReady(poller.Interest) {
	ln.dropEndedSpread()
	if ln.origin.TLS == nil && ln.onAccept == nil {
		ln.tasksWaiting = !ln.acceptors.empty()
		ln.acceptors.wakeForEvent(ln.origin.network.inner)
		ln.watch()
		return
	}
	limit := maxAcceptsPerTurn
	if ln.origin.TLS == nil && ln.origin.network.timerIsDue() {
		limit = maxAcceptsBeforeTimer
	}
	for i := 0; i < limit && ln.acceptsEagerly(); i++ {
		if ln.spread != nil {
			if !ln.acceptForPool() {
				return
			}
			continue
		}
		switch c := ln.accept(); {
		case c == nil:
			return
		case ln.origin.TLS != nil:
			ln.startHandshake(c)
		default:
			ln.offer(c)
		}
	}
}

// mayAccept reports whether a client may be taken from the kernel's queue.
func (ln *Listener) mayAccept() bool {
	return ln.err == nil && ln.retryTimer == nil && !ln.paused && ln.tally.hasFewerThan(ln.origin.MaxConns)
}

// acceptsEagerly reports whether connections are accepted even if no task is waiting.
func (ln *Listener) acceptsEagerly() bool {
	if ln.origin.TLS != nil {
		return ln.handshakes.hasRoom()
	}
	return ln.onAccept != nil
}

func (ln *Listener) offer(c *Conn) { callWith(c, ln.onAccept, c) }

// watch asks for events if the listener would act on them.
func (ln *Listener) watch() {
	if ln.err != nil {
		return
	}
	var want poller.Interest
	if ln.mayAccept() && (ln.acceptsEagerly() || ln.tasksWaiting && ln.origin.TLS == nil) {
		want = poller.Read
	}
	if err := ln.socket.Want(want); err != nil {
		ln.fail(err)
	}
}

// next returns a connection that is ready to be handed out, or nil.
func (ln *Listener) next() *Conn {
	if ln.origin.TLS != nil {
		return ln.nextSecured()
	}
	return ln.accept()
}

// accept returns a connection from the kernel's queue, or nil.
func (ln *Listener) accept() *Conn {
	stream := ln.acceptStream()
	if stream == nil {
		return nil
	}
	c, err := ln.origin.newConn(stream)
	if err != nil {
		ln.backOff(err)
		return nil
	}
	ln.addActive()
	ln.connAccepted()
	return c
}

// acceptForPool sends a connection from the kernel's queue to a pool, and reports whether more may follow.
func (ln *Listener) acceptForPool() bool {
	s, stream := ln.spread, ln.acceptStream()
	if stream == nil {
		return false
	}
	ln.connAccepted()
	s.send(ln, stream)
	return len(s.outlets) > 0
}

func (ln *Listener) acceptStream() sock.Stream {
	for ln.mayAccept() {
		switch stream, err := ln.socket.Accept(); {
		case err == nil:
			return stream
		case err == syscall.EINTR, err == syscall.ECONNABORTED, err == syscall.ECONNRESET: // try again at once
		case err == syscall.EAGAIN, kernel.IsClientError(err):
			return nil // if more clients are queued, the next turn has another event
		case err == syscall.EBADF, err == syscall.EINVAL, err == syscall.ENOTSOCK:
			ln.fail(err)
		default:
			ln.backOff(err)
		}
	}
	return nil
}

// backOff reports a shortage, such as of descriptors, and stops accepting for a while.
func (ln *Listener) backOff(cause error) {
	ln.origin.reportSoon(ln.opError("accept", cause))
	ln.backoff = min(max(minAcceptBackoff, 2*ln.backoff), maxAcceptBackoff)
	ln.retryTimer = ln.origin.network.loop.CallLater(ln.backoff, func() {
		ln.retryTimer = nil
		ln.watch()
	})
	ln.watch()
}

func (ln *Listener) opError(op string, err error) error { return opError(op, nil, ln.Addr(), err) }

// Drain stops listening, and waits until the connections that were accepted, in either style,
// have closed and flushed. TLS handshakes that have begun go on, and Serve, OnAccept or Accept gets
// their connections. Those that nobody has asked for are closed when no others are left.
//
// If t is cancelled first, it closes all that are left and returns context.Canceled. Put a Timeout around it.
func (ln *Listener) Drain(t *loop.Task) error {
	ln.origin.network.inner.MustBeOnLoop()
	if ln.err == nil {
		_ = ln.stopListening(net.ErrClosed) // the descriptor is gone in any case
	}
	err := t.CheckpointFor(nil)
	for err == nil && ln.allActive() > 0 {
		if ln.servesAny() {
			err = park(t, &ln.draining)
			continue
		}
		err = t.Yield() // a task may be about to accept
		if !ln.servesAny() {
			ln.abandonHandshakes()
		}
	}
	ln.abandonHandshakes()
	if err != nil {
		ln.closeConns()
	}
	return err
}

// closeConns closes all of ln's connections, on every loop.
func (ln *Listener) closeConns() {
	ln.origin.network.open.eachConn(func(c *Conn) {
		if c.origin == ln.origin {
			c.beginClose(nil)
		}
	})
	if f := ln.family.Load(); f != nil {
		f.raise(&f.closed, (*branch).closeConns)
	}
}

// allActive is active, with the connections on other loops.
func (ln *Listener) allActive() int {
	if f := ln.family.Load(); f != nil {
		return ln.active + int(f.active.Load())
	}
	return ln.active
}

func (ln *Listener) addActive() {
	if ln.branch != nil {
		ln.branch.addConn()
	} else {
		ln.active++
	}
}

// servesAny reports whether any connection is open that is not waiting to be handed out.
func (ln *Listener) servesAny() bool { return ln.allActive() > ln.handshakes.done.Len() }

// connAccepted, connEnded and connReleased are each called once for a connection, in that order.
func (ln *Listener) connAccepted() {
	ln.backoff = 0
	ln.tally.noteAccepted()
	if !ln.mayAccept() {
		ln.watch()
	}
}

// connReleased follows the closing of the descriptor, which may make room for another.
func (ln *Listener) connReleased() {
	if ln.branch != nil {
		ln.branch.family.connReleased()
	} else if before := ln.tally.noteReleased(); before == ln.origin.MaxConns {
		ln.watch()
	}
}

// connEnded follows the flush. The descriptor may linger.
func (ln *Listener) connEnded() {
	if ln.branch != nil {
		ln.branch.removeConn()
		return
	}
	ln.active--
	ln.wakeDrain()
}

func (ln *Listener) wakeDrain() {
	if !ln.servesAny() {
		ln.draining.WakeAll()
	}
}
