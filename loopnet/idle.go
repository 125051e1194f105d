package loopnet

import (
	"time"

	"github.com/tickloop/tickloop/loop"
)

// An idleTimer closes a silent connection. Its methods do nothing on nil.
type idleTimer struct {
	timer *loop.Timer
	after time.Duration // zero once stopped
}

// SetIdleTimeout closes the connection, with an error that matches ErrIdle,
// once no bytes have moved either way for d, counted from now. Bytes that are
// still unsent then are dropped. A d of zero or less turns the timeout off.
func (c *Conn) SetIdleTimeout(d time.Duration) {
	switch {
	case d <= 0 || c.phase != open:
		c.idle.stop()
	case c.idle == nil:
		c.idle = &idleTimer{c.loop().CallLater(d, c.closeIdle), d}
	default:
		c.idle.after = d
		c.idle.touch()
	}
}

func (c *Conn) closeIdle() {
	if err := c.opError("read", ErrIdle); c.room == socketFull {
		c.abort(err)
	} else {
		c.beginClose(err)
	}
}

func (idle *idleTimer) touch() {
	if idle != nil && idle.after > 0 {
		idle.timer.Reset(idle.after)
	}
}

func (idle *idleTimer) stop() {
	if idle != nil {
		idle.after = 0
		idle.timer.Cancel()
	}
}
