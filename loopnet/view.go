package loopnet

import (
	"cmp"
	"net"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/netview"
	"github.com/tickloop/tickloop/loop"
)

func init() {
	netview.Of = func(c net.Conn) netview.Conn { return (*moduleView)(c.(*Conn)) }
	netview.Retire = func(ln net.Listener, grace time.Duration) { ln.(*Listener).retire(grace) }
	netview.LoopOf = func(n interface{ Loop() *loop.Loop }) env.Loop { return n.(*Network).inner }
}

// A moduleView implements netview.Conn. It is a type of its own so that these methods are not part of Conn's API.
type moduleView Conn

func (v *moduleView) MarkCutShort()  { (*Conn)(v).markCutShort() }
func (v *moduleView) Backlog() int   { return (*Conn)(v).Buffered() + v.stream.Queued().Unsent }
func (v *moduleView) SendLimit() int { return v.origin.SendLimit }

func (v *moduleView) ListenerLivesOn() bool {
	ln := cmp.Or(v.origin.home, v.origin).listener
	return ln != nil && ln.livesOn.Load()
}

func (v *moduleView) Report(op string, err error) {
	c := (*Conn)(v)
	c.origin.reportSoon(wrapError(op, c.LocalAddr(), c.RemoteAddr(), err))
}

func (v *moduleView) Unread(p []byte) {
	c := (*Conn)(v)
	c.claimInput()
	if len(p) == 0 || c.phase != open {
		return
	}
	later := c.in
	c.in = c.buffers().append(nil, p)
	if later != nil {
		c.in = c.buffers().append(c.in, later.bytes())
		c.buffers().release(&later)
	}
}

func (v *moduleView) OnLoopClock(deadline time.Time) time.Time {
	return onLoopClock((*Conn)(v).loop(), deadline)
}
