package loopnet

import (
	"os"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

// A callbackDeadline keeps a read deadline for OnData or OnPacket, which have no call that could fail.
type callbackDeadline struct {
	when  time.Time // on the loop's clock; zero for none
	timer *loop.Timer
}

// A deadlineOwner is a socket that a callbackDeadline can close.
type deadlineOwner interface {
	readDeadlineCloses() bool
	onReadDeadline()
}

// watch must follow a change of the deadline, or of who takes the input.
func (d *callbackDeadline) watch(l *loop.Loop, owner deadlineOwner) {
	switch applies := !d.when.IsZero() && owner.readDeadlineCloses(); {
	case applies && d.timer == nil:
		d.timer = l.CallAt(d.when, owner.onReadDeadline)
	case applies:
		d.timer.Reset(d.when.Sub(l.Now()))
	case d.timer != nil:
		d.timer.Cancel()
		d.timer = nil
	}
}

func (c *Conn) watchReadDeadline() {
	if c.waits != nil {
		c.waits.readDeadline.watch(c.loop(), c)
	}
}

func (c *Conn) readDeadlineCloses() bool {
	return c.onData != nil && c.phase == open && c.readState == receiving && !c.startingTLS()
}

func (c *Conn) onReadDeadline() {
	if c.delivery == deliveryDue { // that input came in time, and OnData may move the deadline for it
		c.deliver()
	}
	if c.readDeadlineCloses() && c.waits.read.expired() {
		c.beginClose(c.opError("read", os.ErrDeadlineExceeded))
	}
}

func (pc *PacketConn) watchReadDeadline() { pc.readDeadline.watch(pc.origin.network.loop, pc) }

func (pc *PacketConn) readDeadlineCloses() bool { return pc.onPacket != nil && pc.err == nil }

func (pc *PacketConn) onReadDeadline() {
	if len(pc.batches.unread) > 0 { // those came in time, and OnPacket may move the deadline for them
		pc.onReady(poller.Read)
	}
	if pc.readDeadlineCloses() && pc.waits.read.expired() {
		pc.fail("read", os.ErrDeadlineExceeded)
	}
}
