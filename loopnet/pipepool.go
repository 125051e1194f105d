package loopnet

import (
	"errors"

	kernel "github.com/tickloop/tickloop/internal/kernel/network"
	"github.com/tickloop/tickloop/loop"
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
	spare  []*kernel.SplicePipe
	lent   int
	hooked bool // the loop will call closeSpares
}

// get returns nil if too many pipes are in use, and errors.ErrUnsupported if it cannot make one.
func (pool *pipePool) get() (p *kernel.SplicePipe, err error) {
	switch last := len(pool.spare) - 1; {
	case last >= 0:
		p, pool.spare = pool.spare[last], pool.spare[:last]
	case pool.lent == maxPipes:
		return nil, nil
	default:
		p, err = kernel.NewSplicePipe()
		if err != nil {
			return nil, errors.ErrUnsupported
		}
	}
	pool.lent++
	return p, nil
}

// put takes back an empty pipe.
func (pool *pipePool) put(l *loop.Loop, p *kernel.SplicePipe) {
	if len(pool.spare) == maxSparePipes {
		pool.discard(p)
		return
	}
	pool.lent--
	pool.spare = append(pool.spare, p)
	if !pool.hooked {
		pool.hooked = true
		l.OnClose(pool.closeSpares)
	}
}

// discard takes back a pipe that must not be used again.
func (pool *pipePool) discard(p *kernel.SplicePipe) {
	pool.lent--
	_ = p.Close() // the descriptors are gone in any case
}

func (pool *pipePool) closeSpares() (err error) {
	for _, p := range pool.spare {
		err = errors.Join(err, p.Close())
	}
	pool.spare, pool.hooked = nil, false
	return err
}
