package loopsim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/bubble"
	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/explore"
	"github.com/tickloop/tickloop/internal/sim/network"
	"github.com/tickloop/tickloop/internal/sim/seeded"
	"github.com/tickloop/tickloop/internal/sim/trace"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// clientName is the host that runs the script.
const clientName = "client"

// A World is a set of hosts, the network between them, and their common time.
//
// Its methods may be called before Run, and during it by the script, by any host
// and by invariants, but from other goroutines only through [World.Do], unless they
// say otherwise. They panic on an unknown host's name and on a value out of range.
type World struct {
	agenda   agenda.Agenda
	log      trace.Log
	net      *network.Net
	hosts    []*host // by their nodes' IDs, so the client is first
	queue    runQueue
	settlers settleQueue
	pacer    pacer
	bubble   *bubble.Bubble // nil until Bubble is called

	key                    seeded.Key // every generator derives from it
	userRand, scheduleRand *rand.Rand

	diskLatency network.Span

	storms     stormState
	situations explore.Situations
	logSources logSources
	invariants []func() error
	idleChecks container.List[func()]
	limits     limits
	phase      phase
	stepping   *process
	steps      int
	finished   bool // the script has returned, or something has failed
	err        error

	actor     actor
	lastActor atomic.Pointer[process] // the last process to be the actor, for other goroutines
	abandoned atomic.Pointer[error]   // why the world was given up as stalled

	auditor      explore.Auditor // nil unless this run is an audit
	handlerPanic error           // a panic that no connection's error handler took
}

// New returns a world whose only host is "client". Its links have a latency of
// 1 to 5 ms, and no faults.
func New(seed uint64) *World {
	w := &World{key: seeded.Key(seed), limits: defaultLimits}
	w.pacer = agendaPacer{w}
	w.userRand = w.keyFor(forUser).Rand()
	w.scheduleRand = rand.New(w.keyFor(forSchedule).Timed(&w.agenda))
	w.net = network.New(&w.agenda, &w.log, w.keyFor(forNetwork))
	w.SetLatency(time.Millisecond, 5*time.Millisecond)
	w.SetDiskLatency(time.Millisecond, 10*time.Millisecond)
	w.addHost(clientName, nil)
	return w
}

// Host adds a host and boots it: main runs as a task at its first step. The name
// resolves, on every host, to an IPv4 address of its own.
//
// The host stays up after main returns nil, so main may just set callbacks. An
// error from main, like any error or panic that nobody receives, ends Run, unless it
// comes from a fault of the host's disk: see SetDiskErrors.
//
// Stop on the host's loop closes it when its turn ends, at that instant. Its deferred
// calls reach the network and the disk, and their file calls take no time. A task that
// still waits for a timer or a peer is unwound. The host is then down, as after Kill.
//
// Hosts reach each other only over the network. One that calls a method which belongs to
// another's loop panics, whether it is the loop's own, a socket's or a file's, or one of
// loopsync that wakes a task there. The script, invariants and Do may touch any host, and
// any host may touch "client" or cause a fault. On a host, loop.New fails.
//
// Host panics if name is empty, taken, "localhost" or an IP address.
//
// In a host's Stats, simulated sockets do not count as watches. Stop on the loop of "client" does nothing.
func (w *World) Host(name string, main func(*loop.Task, *loopnet.Network) error) {
	misuse.MustHaveFunc("loopsim: Host", main != nil)
	w.boot(w.addHost(name, main))
}

// Invariant has check called after every step of any host. An error ends Run.
// All hosts are between turns then, so check may read the state of each.
// A step includes the turn of at most one loop of a pool.
func (w *World) Invariant(check func() error) {
	misuse.MustHaveFunc("loopsim: Invariant", check != nil)
	w.invariants = append(w.invariants, check)
}

// Rand returns a seeded generator for the test's own choices, such as which fault comes next.
func (w *World) Rand() *rand.Rand { return w.userRand }

// Digest returns a hash of every event so far: steps, faults, and messages with
// their times and bytes, except the bytes and sizes of TLS. Two runs of one
// program with one seed have the same digest. It may change between releases.
//
// In a [World.Bubble] equal digests are likely and not promised, and prove less: they
// leave out the bytes and sizes of goroutine code's traffic, and all that goroutines do otherwise.
func (w *World) Digest() uint64 { return w.log.Digest() }

// SetTrace has each later event written to out as a line of text. A nil out
// stops that. A failed write stops it too, and Run returns the error.
func (w *World) SetTrace(out io.Writer) { w.log.SetText(out) }

// SetChromeTrace has the later events written to out as Chrome trace-event JSON,
// which Perfetto opens: a track for each host on virtual time, arrows for
// messages and marks for faults. The document is complete when Run has ended,
// however it ends, and Run returns any error in writing it. A nil out ends it early.
//
// Viewers tie an arrow to a slice by its timestamp, so events of one instant are shown a nanosecond apart,
// and closer after the first 500.
func (w *World) SetChromeTrace(out io.Writer) { w.log.SetChrome(out) }

func (w *World) newEvent(kind trace.Kind, h *host) *trace.Event {
	return w.log.New(w.agenda.Now(), kind, h.node.ID, h.node.ID)
}

func (w *World) record(kind trace.Kind, h *host, size int64) {
	e := w.newEvent(kind, h)
	e.Size = size
	w.log.Record(e)
}

// recordFault records a fault that has no kind of event of its own.
func (w *World) recordFault(h *host, description string) {
	e := w.newEvent(trace.Fault, h)
	e.Text = description
	w.log.Record(e)
}

func panicMisuse(caller, format string, args ...any) {
	panic("loopsim: " + caller + ": " + fmt.Sprintf(format, args...))
}

// A purpose names a use of random numbers. Each has generators of its own, so that
// a draw for one changes no other.
type purpose uint64

const (
	forUser purpose = iota
	forSchedule
	forNetwork
	forStorms
	forProcess
	forDisk
	forPools
)

func (w *World) keyFor(p purpose) seeded.Key { return w.key.Child(uint64(p)) }

// newHostRand returns a generator whose draws depend on the seed, the purpose, the host and the time.
func (w *World) newHostRand(h *host, p purpose) *rand.Rand {
	return rand.New(w.keyFor(p).Child(uint64(h.node.ID)).Timed(&w.agenda))
}
