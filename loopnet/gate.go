package loopnet

import (
	"os"
	"time"

	"github.com/tickloop/tickloop/loop"
)

// A gate is where tasks wait for one direction of a socket, under its deadline.
type gate struct {
	waiters  waiters
	deadline *loop.Alarm // made at the first deadline
	limited  bool
	expiries uint32 // deadlines that had passed when they were set or replaced
}

func (g *gate) setDeadline(l *loop.Loop, when time.Time) {
	wasExpired := g.expired()
	if g.limited = !when.IsZero(); g.limited {
		if g.deadline == nil {
			g.deadline = l.After(0)
		}
		if l.Clock() != nil && when != when.Round(0) { // only == shows a monotonic part
			g.deadline.Reset(time.Until(when).Round(time.Millisecond)) // it was built from time.Now
		} else {
			g.deadline.ResetAt(when)
		}
	}
	if wasExpired || g.expired() {
		g.expiries++
	}
	g.waiters.WakeAll() // to wait again under the new deadline
}

func (g *gate) expired() bool { return g.limited && g.deadline.Ready() }

func (g *gate) subscribe(w loop.Waker) {
	g.waiters.Add(w)
	if g.limited {
		g.deadline.Subscribe(w)
	}
}

func (g *gate) unsubscribe(w loop.Waker) {
	g.waiters.Remove(w)
	if g.deadline != nil {
		g.deadline.Unsubscribe(w)
	}
}

// wait parks t once. Even after an error the caller should try its call again,
// since an event that ties with a deadline or a cancellation wins.
func (g *gate) wait(t *loop.Task) error {
	w, expiries := t.Waker(), g.expiries
	g.subscribe(w)
	defer g.unsubscribe(w)
	if err := t.Park(); err != nil {
		return err
	}
	if g.expiries != expiries || g.expired() {
		return os.ErrDeadlineExceeded
	}
	return nil
}

// gates are the two directions of a socket.
type gates struct{ read, write gate }

// wakeReaders and wakeWriters do nothing on nil gates.

func (g *gates) wakeReaders() {
	if g != nil {
		g.read.waiters.WakeAll()
	}
}

func (g *gates) wakeWriters() {
	if g != nil {
		g.write.waiters.WakeAll()
	}
}
