package loop

import (
	"context"
	"math/rand/v2"
	"reflect"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/env"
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
	env      env.Environment
	clock    timebase
	timers   timerHeap
	oneShots timerOwner
	ready    readyQueue
	tasks    scheduler
	inbox    inbox
	watcher  watcher
	input    inputProgress
	busy     busyRegistry
	helpers  helperPool
	errors   reporter
	closer   closer
	gauges   gauges

	state    atomic.Int32
	stopping atomic.Bool
	watchdog *watchdog // nil without a stall handler

	values context.Context // has the values of the latest Run call's context, and never ends
	rand   *rand.Rand
	locals map[reflect.Type]any
}

// New returns a loop that is not yet running. It fails if its FakeClock drives
// another open loop.
func New(opts ...Option) (*Loop, error) {
	cfg := newConfig(opts)
	l := &Loop{values: context.Background(), rand: cfg.rand}
	l.errors.handler, l.closer.timeout, l.watcher.loop = cfg.errorHandler, cfg.closeTimeout, l
	l.oneShots.loop = l
	if err := l.chooseEnvironment(&cfg); err != nil {
		return nil, err
	}
	l.helpers.init(l.env, &l.inbox, cfg.maxHelpers, cfg.maxJobQueue)
	if cfg.stallHandler != nil {
		l.watchdog = startWatchdog(l, cfg.stallAfter, cfg.stallHandler, cfg.inBubble)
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

// Rand returns the loop's random number generator. It is seeded by WithSeed, by
// looptest and in a simulation, so jitter drawn from it replays. It is not for secrets.
func (l *Loop) Rand() *rand.Rand {
	if l.rand == nil {
		l.rand = l.env.Rand()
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
