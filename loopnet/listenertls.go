package loopnet

import (
	"fmt"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

const (
	// maxHandshakes bounds a listener's unfinished handshakes. One more ends the
	// oldest, so that silent clients cannot lock the others out.
	maxHandshakes = 4096
	// With maxSecured connections waiting for Accept, the listener starts no more handshakes.
	maxSecured = 1024
)

// handshakes holds a TLS listener's connections until they are handed out. Each handshake runs on a task of its own.
type handshakes struct {
	pending container.List[*Conn]
	done    container.Queue[*Conn]
	tally   *tally
	limit   int // of pending: maxHandshakes, or a branch's share of it
}

// begin adds c to the pending handshakes. The function removes it, and reports whether it was still there.
func (h *handshakes) begin(c *Conn) (end func() bool) {
	node := h.pending.Add(c)
	h.tally.addHandshakes(1)
	return func() bool {
		wasPending := h.pending.Remove(node)
		if wasPending {
			h.tally.addHandshakes(-1)
		}
		return wasPending
	}
}

func (h *handshakes) hasRoom() bool { return h.done.Len() < maxSecured }

func (h *handshakes) abandon() {
	for h.pending.Len() > 0 {
		h.dropOldest()
	}
	for h.done.Len() > 0 {
		h.done.Pop().beginClose(nil)
	}
}

// dropOldest closes the connection, which ends its task.
func (h *handshakes) dropOldest() *Conn {
	oldest := h.pending.Front()
	h.pending.Remove(oldest)
	h.tally.addHandshakes(-1)
	oldest.Value.beginClose(nil)
	return oldest.Value
}

func (ln *Listener) startHandshake(c *Conn) {
	h := &ln.handshakes
	if h.pending.Len() == h.limit {
		err := fmt.Errorf("handshake %w: more than %d unfinished", ErrLimit, h.limit)
		ln.origin.reportSoon(h.dropOldest().opError("handshake", err))
	}
	end := h.begin(c)
	loop.Spawn(c.loop(), func(t *loop.Task) (secured bool, err error) {
		err = c.handshake(t, serverSide, ln.origin.TLS)
		if t.IsCancellation(err) {
			return false, nil
		}
		return err == nil, err
	}).OnDone(func(secured bool, err error) {
		switch wasPending := end(); {
		case !wasPending: // it was dropped
		case secured:
			h.done.Push(c)
			ln.acceptors.wakeOne()
			ln.offerSecured()
			ln.watch()
		case err != nil:
			c.reportAndClose("handshake", err)
		}
		if ln.err != nil && h.pending.Len() == 0 { // Drain was waiting for this one
			ln.acceptors.wakeAll()
			ln.wakeDrain()
		}
	})
}

func (ln *Listener) nextSecured() *Conn {
	if ln.handshakes.done.Len() == 0 {
		return nil
	}
	c := ln.handshakes.done.Pop()
	ln.watch()
	return c
}

func (ln *Listener) offerSecured() {
	ln.dropEndedSpread()
	for ln.onAccept != nil && ln.handshakes.done.Len() > 0 {
		ln.offer(ln.handshakes.done.Pop())
	}
	ln.watch()
}
