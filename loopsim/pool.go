package loopsim

import (
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/network"
	"github.com/tickloop/tickloop/internal/sim/trace"
	"github.com/tickloop/tickloop/internal/sock"
)

// The loops of a looppool are guests of their process's own loop, and take their turns within its
// steps. So they have one fate: whatever stalls or ends the process does the same to them.

var _ env.Simulation = (*process)(nil)

// maxPoolSize is the most processors that a host has.
const maxPoolSize = 4

// messageDelay passes between two loops of one process.
var messageDelay = network.Span{Max: time.Millisecond}

func (p *process) PoolSize() int {
	return 1 + p.world.keyFor(forPools).Child(uint64(p.host.node.ID)).Rand().IntN(maxPoolSize)
}

func (p *process) ScheduleRand() *rand.Rand { return p.host.rand }

func (p *process) AddGuest(l env.Loop, wake func()) env.SimulatedGuest {
	return &guest{View: p.stack.NewView(wake), process: p, name: l.Config().Name, address: reflect.ValueOf(l).Pointer()}
}

// A guest is one loop of a pool.
type guest struct {
	*network.View
	process *process
	name    string
	address uintptr // of its loop.Loop, as a traceback shows it
	outer   *guest  // during its turn, the one whose turn that has interrupted
}

func (g *guest) Sockets() sock.Stack { return g.View }

func (g *guest) Enter() {
	g.outer = g.process.runningGuest.Swap(g)
	g.process.world.log.SetLoop(g.process.host.node.ID, g.name)
}

func (g *guest) Leave() {
	g.process.runningGuest.Store(g.outer)
	name := ""
	if g.outer != nil {
		name = g.outer.name
	}
	g.process.world.log.SetLoop(g.process.host.node.ID, name)
}

func (p *process) NewLink(to string, arrive func()) (send func()) {
	w := p.world
	var latest time.Duration // no message overtakes the one before it
	return func() {
		if p.closing || p.down {
			arrive()
			return
		}
		entry := new(agenda.Entry)
		node := p.messages.Add(entry)
		entry.Fire = func() {
			p.messages.Remove(node)
			e := w.newEvent(trace.PoolMessage, p.host)
			e.Loop = to
			w.log.Record(e)
			arrive()
		}
		latest = max(latest, w.agenda.After(messageDelay.Draw(p.host.rand)))
		w.agenda.Set(entry, latest)
	}
}

// deliverMessages ends the delays of the messages between p's loops, since no time passes while p closes.
func (p *process) deliverMessages() {
	for entry := range p.messages.All() {
		p.world.agenda.Cancel(entry)
		entry.Fire()
	}
}
