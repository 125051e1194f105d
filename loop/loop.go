package loop

import (
	"context"
	"math/rand/v2"
	"reflect"
	"sync/atomic"
)

// The states of a Loop.
const (
	stateIdle int32 = iota
	stateRunning
	stateClosed
)

// A Loop runs callbacks and tasks, one at a time, on the goroutine that calls
// one of its Run methods.
//
// Its methods belong to that goroutine, and to the callbacks and tasks it runs,
// unless they say otherwise. While it is not running, its owner may call any.
type Loop struct {
	clock   timebase
	timers  timerHeap
	ready   readyQueue
	tasks   scheduler
	relay   relay
	inbox   inbox
	io      watcher
	busy    busyRegistry
	helpers helperPool
	errors  reporter
	closer  closer
	gauges  gauges

	state    atomic.Int32
	stopping atomic.Bool
	watchdog *watchdog   // nil without a stall handler
	sim      *simulation // nil outside a simulated world

	values context.Context // the latest Run call's, for its values alone
	rand   *rand.Rand
	locals map[reflect.Type]any
}

// New returns a loop that is not yet running. It fails if its FakeClock drives
// another open loop.
func New(opts ...Option) (*Loop, error) {
	cfg := newConfig(opts)
	l := &Loop{values: context.Background()}
	l.errors.handler = cfg.errorHandler
	l.closer.timeout = cfg.closeTimeout
	l.inbox.limit, l.inbox.bell = cfg.maxPosts, make(chan struct{}, 1)
	l.helpers.maxRunning, l.helpers.maxQueued = cfg.maxHelpers, cfg.maxJobQueue
	if cfg.sim != nil {
		cfg.sim.adopt(l, cfg.clock)
	}
	if err := l.clock.start(l, cfg.clock, cfg.resolution); err != nil {
		return nil, err
	}
	if cfg.stallHandler != nil {
		l.watchdog = startWatchdog(l, cfg.stallAfter, cfg.stallHandler)
	}
	return l, nil
}

// Run makes a loop, runs main on it as RunTask does, and closes it.
func Run(ctx context.Context, main func(*Task) error, opts ...Option) (err error) {
	l, err := New(opts...)
	if err != nil {
		return err
	}
	defer func() { err = join(err, l.Close()) }()
	return l.RunTask(ctx, main)
}

// Rand returns the loop's random number generator. In a simulation it is
// seeded, so jitter drawn from it replays. It is not for secrets.
func (l *Loop) Rand() *rand.Rand {
	if l.rand == nil {
		l.rand = rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	}
	return l.rand
}

// Local returns l's one value of type T, calling create the first time. It lets
// a package keep state for each loop under an unexported type.
func Local[T any](l *Loop, create func(*Loop) *T) *T {
	key := reflect.TypeFor[T]()
	value, ok := l.locals[key].(*T)
	if !ok {
		value = create(l)
		if l.locals == nil {
			l.locals = map[reflect.Type]any{}
		}
		l.locals[key] = value
	}
	return value
}
