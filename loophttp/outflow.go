package loophttp

import (
	"cmp"
	"os"
	"time"

	"github.com/tickloop/tickloop/loop"
)

const (
	// maxPiece is the most that a task sends at once. It waits while half as much is unsent.
	maxPiece = 64 << 10
	// stallProbes is how often in one StallTimeout unsent output is checked for progress.
	stallProbes = 16
)

// An outflow is the sending side of a serverConn.
//
// A slow client can drain the kernel's buffer for a long time before the socket reports
// room. So while output is waiting, a probe compares the size of the whole backlog.
type outflow struct {
	writers     waiters
	sendErr     error // why nothing more can be sent
	probe       *loop.Timer
	backlog     int  // at the last probe, with what has been queued since
	quietProbes int8 // how many in a row have found no progress; -1 before the first
	probing     bool
}

func (c *serverConn) pieceSize() int { return max(min(maxPiece, c.view().SendLimit()/4), 2) }

func (c *serverConn) hasRoom() bool { return c.conn.Buffered() < c.pieceSize()/2 }

// send queues p, and never waits.
func (c *serverConn) send(p []byte) error {
	if c.sendErr != nil || len(p) == 0 {
		return c.sendErr
	}
	before := c.conn.Buffered()
	c.sendErr = c.conn.Send(p)
	c.backlog += c.conn.Buffered() - before
	if !c.hasRoom() {
		c.watchOutput()
	}
	return c.sendErr
}

// awaitRoom waits until little is unsent. The deadline may move meanwhile.
func (c *serverConn) awaitRoom(t *loop.Task, deadline *time.Time) error {
	err := t.CheckpointFor(nil)
	for err == nil && c.sendErr == nil && !c.hasRoom() {
		c.watchOutput()
		err = park(t, &c.writers, *deadline)
	}
	return cmp.Or(c.sendErr, err)
}

func (c *serverConn) onDrain() {
	c.stopProbing()
	c.writers.WakeAll()
	c.advance()
}

// watchOutput starts the stall timeout, which runs until the output has drained.
func (c *serverConn) watchOutput() {
	if !c.probing && c.state != closed && c.server.stallTimeout() > 0 {
		c.probing, c.quietProbes = true, -1
		c.scheduleProbe()
	}
}

// watchUnsent is watchOutput for a connection whose output may have drained meanwhile.
func (c *serverConn) watchUnsent() {
	if c.conn.Buffered() > 0 {
		c.watchOutput()
	}
}

func (c *serverConn) scheduleProbe() {
	interval := (c.server.stallTimeout()-1)/stallProbes + 1
	if c.probe == nil {
		c.probe = c.server.loop.CallLater(interval, c.probeOutput)
	} else {
		c.probe.Reset(interval)
	}
}

func (c *serverConn) probeOutput() {
	if c.conn.Buffered() == 0 { // TLS's own records drain with no call of OnDrain
		c.onDrain()
		return
	}
	c.quietProbes++
	if backlog := c.view().Backlog(); backlog != c.backlog {
		c.backlog, c.quietProbes = backlog, 0
	}
	if c.quietProbes < stallProbes {
		c.scheduleProbe()
		return
	}
	c.conn.Abort()
	c.markClosed(os.ErrDeadlineExceeded)
}

func (c *serverConn) stopProbing() {
	c.probing = false
	c.probe.Cancel()
}

// stopOutput fails the writers that wait, and all later ones.
func (c *serverConn) stopOutput(cause error) {
	c.sendErr = cmp.Or(c.sendErr, cause)
	c.stopProbing()
	c.writers.WakeAll()
}
