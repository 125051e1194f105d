package loopnet

import (
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/loop"
)

// CallLater is Loop.CallLater for a timer that belongs to the connection. The timer is
// cancelled when the connection begins to close. From then on it is never pending, even
// if it is new or Reset. A panic in fn ends the connection alone, as one in OnData does.
func (c *Conn) CallLater(d time.Duration, fn func()) *loop.Timer {
	misuse.MustHaveFunc("loopnet: CallLater", fn != nil)
	ct := &connTimer{conn: c, fn: fn}
	return ct.adopt(c.loop().CallLater(d, ct.fire))
}

// CallEvery is Loop.CallEvery for a timer that belongs to the connection, as CallLater describes.
func (c *Conn) CallEvery(period time.Duration, missed loop.MissedTickBehavior, fn func()) *loop.Timer {
	misuse.MustHaveFunc("loopnet: CallEvery", fn != nil)
	ct := &connTimer{conn: c, fn: fn, repeats: true}
	return ct.adopt(c.loop().CallEvery(period, missed, ct.fire))
}

// A connTimer is the guard of a connection's timer. The connection lists it only while
// the timer is pending, so one that has fired or been cancelled is left to the collector.
type connTimer struct {
	conn    *Conn
	fn      func()
	node    container.Node[*loop.Timer]
	timer   *loop.Timer
	listed  bool
	repeats bool
}

func (ct *connTimer) adopt(tm *loop.Timer) *loop.Timer {
	ct.timer = tm
	ct.conn.origin.network.inner.GuardTimer(tm, ct)
	return tm
}

// Arm implements env.TimerGuard.
func (ct *connTimer) Arm() bool {
	if ct.conn.phase != open {
		return false
	}
	if !ct.listed {
		ct.listed = true
		ct.conn.ensureDependents().timers.Push(&ct.node, ct.timer)
	}
	return true
}

// Disarm implements env.TimerGuard.
func (ct *connTimer) Disarm() {
	if ct.listed {
		ct.listed = false
		ct.conn.dependents().timers.Remove(&ct.node)
	}
}

func (ct *connTimer) fire() {
	if !ct.repeats {
		ct.Disarm()
	}
	ct.conn.call(ct.fn)
}
