package loopnet

import (
	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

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
	f := &c.cfg.network.flusher
	if !c.inFlusher {
		c.inFlusher = true
		f.conns.Push(c)
	}
	if !f.scheduled {
		f.scheduled = true
		f.loop.CallSoon(f.run)
	}
}
