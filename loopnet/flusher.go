package loopnet

import (
	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

// maxJoiningConns is how many connections may hold their replies until the end of the turn.
const maxJoiningConns = 128

// The flusher flushes, once a turn, the connections that have new output. It is
// why the sends of one turn share one write.
type flusher struct {
	loop      *loop.Loop
	conns     container.Queue[*Conn]
	run       func()
	scheduled bool
}

func (f *flusher) init(l *loop.Loop) {
	f.loop = l
	f.run = func() {
		f.scheduled = false
		for range f.conns.Len() {
			c := f.conns.Pop()
			c.inFlusher = false
			c.flush()
		}
	}
}

// flushSoon has c flushed after the running callback or task.
func (c *Conn) flushSoon() {
	f := &c.origin.network.flusher
	if !c.inFlusher {
		c.inFlusher = true
		f.conns.Push(c)
	}
	if !f.scheduled {
		f.scheduled = true
		f.loop.CallSoon(f.run)
	}
}

// writeEarlyIfCrowded follows OnData. In a turn that answers very many connections it
// writes the reply at once. Otherwise each would take a buffer, and the pool would keep them all.
func (c *Conn) writeEarlyIfCrowded() {
	if c.inFlusher && c.phase == open && c.origin.network.flusher.conns.Len() > maxJoiningConns {
		c.writeBuffered()
	}
}
