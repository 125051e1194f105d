package loopnet

import (
	"io"
	"net"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

// The dependents of a Conn are what must be cancelled or told when it begins to close.
type dependents struct {
	timers    container.List[*loop.Timer] // those that are pending
	onClosing func(cause error)
	due       container.Queue[func(cause error)] // functions of OnClosing whose call is queued
	redial    *redialer                          // set if Redial made the connection
}

// ensureDependents returns the dependents, and makes them at the first call.
func (c *Conn) ensureDependents() *dependents {
	h := c.ensureHooks()
	if h.dependents == nil {
		h.dependents = new(dependents)
	}
	return h.dependents
}

// OnClosing has fn called once when the connection begins to close, even if that was before
// this call. That is the time to forget a client: OnClose comes later, after a flush that a slow
// peer can drag out. The function never runs inside the call that closed the connection.
//
// The cause is loop.ErrClosed if the loop is closing, net.ErrClosed if this end closed or aborted
// the connection, io.EOF if the peer's EOF closed it, and otherwise the failure. Like OnClose,
// OnClosing lets a connection with no OnData notice an EOF.
func (c *Conn) OnClosing(fn func(cause error)) {
	c.origin.network.inner.MustBeOnLoop()
	c.ensureDependents().onClosing = fn
	c.watchForClosing()
}

// watchForClosing must follow a change in who wants to hear that the connection begins to close.
func (c *Conn) watchForClosing() {
	if c.phase == open {
		c.watchForEnd()
	} else {
		c.notifyClosing()
	}
}

// awaitClosing reports whether anybody wants to hear that. The receiver may be nil.
func (d *dependents) awaitClosing() bool { return d != nil && (d.onClosing != nil || d.redial != nil) }

// closingCause returns the cause for OnClosing, given the one for OnClose.
func (c *Conn) closingCause(cause error) error {
	switch {
	case c.loop().Closing():
		return loop.ErrClosed
	case c.ending.closedByUser:
		return net.ErrClosed
	case cause != nil:
		return cause
	case c.ending.closedByEOF:
		return io.EOF
	default:
		return net.ErrClosed
	}
}

// notifyClosing cancels the connection's timers, and queues the calls that have yet to be made.
func (c *Conn) notifyClosing() {
	d := c.dependents()
	if d == nil {
		return
	}
	for d.timers.Len() > 0 {
		d.timers.Front().Value.Cancel()
	}
	if c.ending.moved {
		d.onClosing, d.redial = nil, nil
	}
	if d.onClosing != nil {
		d.due.Push(d.onClosing)
		c.loop().CallSoon(c.callOnClosing)
	}
	if d.redial != nil {
		d.redial.noteClosing(c)
	}
	d.onClosing, d.redial = nil, nil
}

// callOnClosing also runs just before OnClose, which may have been queued first if both were set late.
func (c *Conn) callOnClosing() {
	if d := c.dependents(); d != nil {
		for n := d.due.Len(); n > 0; n-- {
			callWith(c, d.due.Pop(), c.ending.closingCause)
		}
	}
}
