package loopsim

import (
	"math/rand/v2"
	"time"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/sock"
)

// A process is the environment of its loop. The world steps the
// loop and moves its clock, so nothing here waits in real time.
var (
	_ env.Environment = (*process)(nil)
	_ sock.Provider   = (*process)(nil)
	_ disk.Provider   = (*process)(nil)
)

// These bound the work of a closing loop. They replace the close timeout, which is
// measured in real time. A host that stops gets more than one that is down, because
// its work still counts: it may be flushing a long queue to its disk.
const (
	maxCloseTurns    = 1 << 10
	maxStopTurns     = 1 << 16
	maxStopFileCalls = 1 << 20
)

func (p *process) Attach(l env.Loop)   { p.inner = l }
func (p *process) Clock() env.Clock    { return p }
func (p *process) Rand() *rand.Rand    { return p.rand }
func (p *process) Sockets() sock.Stack { return p.stack }
func (p *process) Disk() disk.Disk     { return p.files }

func (p *process) Elapsed() time.Duration { return p.host.clock.read(p.world.agenda.Now()) }

func (p *process) Wait(time.Duration) (quiet bool) { return p.inner.PollWatches() }

func (p *process) Dispatch() {
	p.inner.Call(p.dispatchSockets)
	p.files.Dispatch()
	p.inner.DispatchWatches()
}

func (p *process) Wake() {
	p.world.queue.notify(p)
	p.world.pacer.wake()
}

func (p *process) WorkAdded() { p.world.queue.notify(p) }

// StopRequested has the world close the loop when its turn ends. The client must stay up.
func (p *process) StopRequested() { p.mustStop.Store(!p.host.isClient()) }

func (*process) SkipsIdleTime() bool { return true }

func (p *process) Down() bool { return p.downForGoroutines.Load() }

func (*process) BeginClose(time.Duration) {}

// CloseExpired gives a closing loop only the turns that need no time to pass.
func (p *process) CloseExpired(turns int) bool {
	p.Settle() // if it is stopping, its goroutines get as far as they can
	if p.down && turns >= maxCloseTurns || turns >= maxStopTurns || p.files.InstantCalls() >= maxStopFileCalls {
		return true
	}
	return !p.inner.Runnable() && !p.stack.Ready()
}

func (*process) EndClose(bool) {}
