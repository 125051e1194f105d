package loopnet

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	kernel "github.com/tickloop/tickloop/internal/kernel/network"
)

const (
	// maxPipes bounds the pipes of the process. Each takes two descriptors, and a sixty-fourth
	// of the pipe memory that Linux allows all the processes of an unprivileged user by default.
	maxPipes = 16
	// sparePipeTime is the longest that an empty pipe is kept for reuse, in real time.
	sparePipeTime = 250 * time.Millisecond
)

// pipes lends pipes to the copies of every loop. A Copy holds one only while it has bytes in it.
var pipes pipePool

type pipePool struct {
	mu    sync.Mutex
	spare container.FreeList[*kernel.SplicePipe]
	lent  int
}

// get returns nil if too many pipes are in use, and errors.ErrUnsupported if it cannot make one.
func (pool *pipePool) get() (p *kernel.SplicePipe, err error) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if pool.lent == maxPipes {
		return nil, nil
	}
	p, ok := pool.spare.Get()
	if !ok {
		p, err = kernel.NewSplicePipe()
		if err != nil {
			return nil, errors.ErrUnsupported
		}
	}
	pool.lent++
	return p, nil
}

// put takes back an empty pipe.
func (pool *pipePool) put(p *kernel.SplicePipe) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.lent--
	pool.spare.Put(p, maxPipes) // it fits, since a pipe is made only when there is no spare
}

// discard takes back a pipe that must not be used again.
func (pool *pipePool) discard(p *kernel.SplicePipe) {
	closePipe(p)
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.lent--
}

func (pool *pipePool) closeSpares() {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.spare.Drain(closePipe)
}

func closePipe(p *kernel.SplicePipe) { _ = p.Close() } // the descriptors are gone in any case

// A pipeKeeper sees to it that the pipes which one loop has emptied are closed soon, even if that loop stops running.
type pipeKeeper struct {
	timer   *time.Timer
	pending atomic.Bool // the timer has yet to close the spares
}

// keepPipe takes back an empty pipe. It keeps none on a fake clock, where a loop can be idle for hours in no real time.
func (n *Network) keepPipe(p *kernel.SplicePipe) {
	if n.loop.Clock() != nil {
		pipes.discard(p)
		return
	}
	pipes.put(p)
	switch k := &n.pipes; {
	case k.pending.Swap(true):
	case k.timer != nil:
		k.timer.Reset(sparePipeTime)
	default:
		k.timer = time.AfterFunc(sparePipeTime, k.closeSpares)
		n.inner.AtClose(env.Leftovers, k.close)
	}
}

func (k *pipeKeeper) closeSpares() {
	k.pending.Store(false)
	pipes.closeSpares()
}

func (k *pipeKeeper) close() error {
	k.timer.Stop()
	k.timer = nil
	k.closeSpares()
	return nil
}
