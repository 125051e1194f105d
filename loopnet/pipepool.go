package loopnet

import (
	"errors"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	kernel "github.com/tickloop/tickloop/internal/kernel/network"
)

const (
	// maxPipes bounds a loop's pipes. Each takes two descriptors, and a sixty-fourth
	// of the pipe memory that Linux allows an unprivileged user by default.
	maxPipes = 32
	// maxSparePipes bounds those of them that are kept empty, for reuse.
	maxSparePipes = 16
)

// A pipePool lends pipes to Copy, which holds one only while it has bytes in it.
type pipePool struct {
	spare  container.FreeList[*kernel.SplicePipe]
	lent   int
	hooked bool // the loop will call closeSpares
}

// get returns nil if too many pipes are in use, and errors.ErrUnsupported if it cannot make one.
func (pool *pipePool) get() (p *kernel.SplicePipe, err error) {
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
func (pool *pipePool) put(l env.Loop, p *kernel.SplicePipe) {
	if !pool.spare.Put(p, maxSparePipes) {
		pool.discard(p)
		return
	}
	pool.lent--
	if !pool.hooked {
		pool.hooked = true
		l.AtClose(env.Leftovers, pool.closeSpares)
	}
}

// discard takes back a pipe that must not be used again.
func (pool *pipePool) discard(p *kernel.SplicePipe) {
	pool.lent--
	_ = p.Close() // the descriptors are gone in any case
}

func (pool *pipePool) closeSpares() (err error) {
	pool.hooked = false
	pool.spare.Drain(func(p *kernel.SplicePipe) { err = errors.Join(err, p.Close()) })
	return err
}
