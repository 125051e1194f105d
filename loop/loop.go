package loop

import (
	"context"
	"math/rand/v2"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/workers"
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
// A call from another goroutine panics if the loop is waiting, and is otherwise a data race.
type Loop struct {
	config   env.Config
	env      env.Environment
	clock    timebase
	timers   timerHeap
	oneShots timerOwner
	ready    readyQueue
	tasks    scheduler
	inbox    inbox
	watcher  watcher
	input    inputProgress
	between  container.List[func()] // to be called between turns
	busy     *busyRegistry          // a guest has its host's
	helpers  workers.Pool[*helperJob]
	errors   reporter
	unread   *unreadFailures
	closer   closer
	gauges   gauges

	realKernel *kernel // env, if the loop sleeps in the kernel and its clock is real
	sleptOut   bool    // the last sleep until a timer ran to its end
	// goesOn reports whether the Run call would take another turn, if there is no Stop or error. It is nil
	// unless that call sleeps for as long as it takes, and would be the next to run if a task suspended.
	goesOn func() bool

	state    atomic.Int32
	stopping atomic.Bool
	asleep   atomic.Bool // the loop's goroutine is blocked in its wait
	watchdog watchdog

	guest  *guest                    // nil unless another loop gives this one its turns
	guests atomic.Pointer[guestList] // nil until it is a host

	values context.Context // has the values of the latest Run call's context, and never ends
	rand   *rand.Rand
	locals []any // pointers of different types; so few that a search is quicker than a map
}

// New returns a loop that is not yet running. It fails if its FakeClock drives
// another open loop, and on a simulated host.
func New(opts ...Option) (*Loop, error) {
	l := &Loop{config: newConfig(opts), values: context.Background(), unread: new(unreadFailures)}
	cfg, inBubble := &l.config, realtime.InBubble()
	l.env, l.rand, l.errors.handler = cfg.Environment, cfg.Rand, cfg.ErrorHandler
	l.oneShots.loop, l.watcher.loop, l.busy = l, l, &busyRegistry{jobLevel: working}
	if host, ok := cfg.Host.(*Loop); ok {
		l.guest = newGuest(l, host)
		l.env = l.guest
	}
	if l.env == nil {
		if err := env.CheckRealLoop(); err != nil {
			return nil, err
		}
		l.env = kernelFor(l, inBubble)
	}
	l.inbox.init(l.env, cfg.MaxPosts) // before the clock, which may wake the loop from any goroutine
	if err := l.clock.start(l, fakeClockOf(cfg.Clock), cfg.Resolution); err != nil {
		return nil, err
	}
	if k, ok := l.env.(*kernel); ok && l.clock.fake == nil {
		k.useRealTime()
	}
	l.helpers = workers.Pool[*helperJob]{
		MaxRunning: cfg.MaxHelpers, MaxQueued: cfg.MaxQueuedJobs, Notify: l.inbox.notify,
	}
	if l.realKernel == nil { // else the pool starts the goroutines itself, which allocates nothing
		l.helpers.Start = l.env.StartJob
	}
	l.gauges.nextDeadline.Store(int64(never))
	l.gauges.lagFloor.Store(int64(l.clock.origin))
	// A watchdog's timer would run on a bubble's time. A world's hosts are watched by its test.
	if !inBubble && (cfg.StallHandler != nil || cfg.Environment == nil && l.guest == nil) {
		l.watchdog.start(l, cfg.StallAfter, cfg.StallHandler)
	}
	var view env.Loop = (*moduleView)(l)
	l.locals = []any{&view}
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
	l.mustBeOnLoop()
	if l.rand == nil {
		l.rand = rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	}
	return l.rand
}

// Local returns l's one value of type T, calling create the first time. It lets
// a package keep state for each loop under an unexported type.
func Local[T any](l *Loop, create func(*Loop) *T) *T {
	for _, local := range l.locals {
		if value, ok := local.(*T); ok {
			return value
		}
	}
	l.mustBeOnLoop()
	value := create(l)
	l.locals = append(l.locals, value)
	return value
}

// A moduleView is a Loop as the module's other packages see it. It implements env.Loop,
// and is a type of its own so that these methods are not part of Loop's API.
type moduleView Loop

func (v *moduleView) Config() *env.Config       { return &v.config }
func (v *moduleView) SkipsIdleTime() bool       { return v.env.SkipsIdleTime() }
func (v *moduleView) Turn() uint64              { return v.gauges.turns.Load() }
func (v *moduleView) Notify(fn func())          { v.inbox.notify(fn) }
func (v *moduleView) TryNotify(fn func()) bool  { return v.inbox.tryNotify(fn) }
func (v *moduleView) AddCloseError(err error)   { v.closer.addError(err) }
func (v *moduleView) Runnable() bool            { return (*Loop)(v).hasWork() }
func (v *moduleView) Settling() bool            { return v.tasks.settling.Len() > 0 }
func (v *moduleView) Call(fn func())            { (*Loop)(v).call(fn) }
func (v *moduleView) PollWatches() (quiet bool) { return v.watcher.poll() }
func (v *moduleView) MustBeOnLoop()             { (*Loop)(v).mustBeOnLoop() }
func (v *moduleView) DispatchWatches()          { v.watcher.dispatch() }

func (v *moduleView) OnLoop() bool { return (*Loop)(v).inCallbackOrTask() && mayRunALoop() }

func (v *moduleView) BetweenTurns(fn func()) (remove func()) {
	node := v.between.Add(fn)
	return func() { v.between.Remove(node) }
}

func (v *moduleView) Process() env.Process {
	if v.config.Process == nil {
		return (*kernelProcess)(v)
	}
	return v.config.Process
}

func (*moduleView) MustBeRunning(task any) { task.(*Task).mustBeRunning() }

func (v *moduleView) Uninterruptible(is bool) {
	if t := v.tasks.current; t != nil {
		t.uninterruptible = is
	}
}

func (v *moduleView) NoteUserCode(fn any) { v.watchdog.rename(v.tasks.current, fn) }

func (v *moduleView) AtClose(stage env.Stage, fn func() error) (remove func()) {
	return v.closer.addHook(stage, fn)
}

func (v *moduleView) TaskName() string {
	if t := v.tasks.current; t != nil && t.named {
		return v.tasks.names.byTask[t] // only the loop writes to it, so it may read without the lock
	}
	return ""
}
