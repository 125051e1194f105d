package env

import (
	"sync/atomic"
	"time"
)

// A Loop is what the module's own packages may ask of a loop beyond its API.
// Every loop stores one, which they get as *loop.Local[env.Loop](l, nil).
type Loop interface {
	// Config returns the loop's description, which must not be changed. Any goroutine may call it.
	Config() *Config
	// Process returns Config's Process, or the kernel's if that is nil. Any goroutine may call it.
	Process() Process
	// SkipsIdleTime is the method of the loop's Environment.
	SkipsIdleTime() bool
	// MustBeOnLoop panics, naming the cure, if the caller cannot be on the loop's goroutine. It
	// costs one load, and begins the calls that belong to the loop. Loop.Current includes it.
	MustBeOnLoop()
	// CallerInDoubt returns a flag that is set whenever MustBeOnLoop could panic,
	// for a caller to which even the method call would be a large cost.
	CallerInDoubt() *atomic.Bool
	// OnLoop reports whether the caller may be one of the loop's callbacks or tasks, even while the loop
	// is busy. Any goroutine may call it. It walks the caller's stack, so it is too slow for every call.
	OnLoop() bool
	// BetweenTurns has fn called before and after each turn, for a condition that announces itself
	// to nobody. So the clock cannot jump past it. The function may remove only itself.
	BetweenTurns(fn func()) (remove func())
	// Turn returns the number of the turn in progress.
	Turn() uint64
	// NoteUserCode says that the running callback or task is only a wrapper for fn, the
	// user's function of any type, so that a stall report names fn.
	NoteUserCode(fn any)
	// MustBeRunning panics as a wait would, unless task, a *loop.Task, is running and may wait.
	MustBeRunning(task any)
	// Uninterruptible says whether the running task waits for a system call that nothing can end.
	// Once RunTask has cancelled its main task, it unwinds one that stays so for the close timeout.
	Uninterruptible(is bool)
	// Notify has fn called on the loop. Any goroutine may call it. Unlike Post it has
	// no limit, and works until Close has finished.
	Notify(fn func())
	// TryNotify is Notify, and reports whether fn will be called.
	TryNotify(fn func()) bool
	// BeginSleep lets the running task sleep in the loop's place, and so wait for a Go channel as well. It returns nil
	// unless the loop is on real time and has nothing else to do. The task must then block in a select that includes
	// wake, and call EndSleep straight after it. If wake was chosen, the loop may need a turn: ask again.
	BeginSleep() (wake <-chan struct{})
	// EndSleep ends that sleep, which counts as a turn.
	EndSleep()
	// GuardTimer puts timer, a new *loop.Timer, under guard. It is cancelled unless the guard lets it be pending.
	GuardTimer(timer interface{ Cancel() bool }, guard TimerGuard)

	// AtClose has Close call fn in the given stage, and return its error.
	AtClose(stage Stage, fn func() error) (remove func())
	// AddCloseError adds err, unless it is nil, to the result of Close.
	AddCloseError(err error)

	// The rest is for an Environment.

	// Runnable reports whether a turn has work other than timers and I/O.
	Runnable() bool
	// UntilWork returns zero if the loop is Runnable, and else the time to its earliest timer, or the largest Duration.
	UntilWork() time.Duration
	// Settling reports whether a task is in Settle. It resumes in a turn that has no work, and whose Wait is quiet.
	Settling() bool
	// TaskName returns the name of the running task, or "" if it has none or a callback is running.
	TaskName() string
	// Call runs fn as one of the loop's callbacks, and so reports its panic.
	Call(fn func())
	// PollWatches gathers the events of the descriptors under a Loop.Watch, without
	// sleeping. It reports whether there were none.
	PollWatches() (quiet bool)
	// DispatchWatches calls the functions of those that were ready.
	DispatchWatches()
}

// A TimerGuard ties a timer to the life of something else.
type TimerGuard interface {
	// Arm is called whenever the timer is set, and reports whether it may be pending.
	Arm() bool
	// Disarm is called when the timer is cancelled.
	Disarm()
}

// A Stage is a step of Loop.Close. It begins once every task has ended, those that the
// stage before it started included, and calls its functions newest first. If a function
// is added to a stage that has had its turn, Close goes back to that stage.
type Stage uint8

// The stages, in order. What a stage closes still works in all those before it.
const (
	UserHooks          Stage = iota // the functions given to Loop.OnClose
	Goroutines                      // goroutine code loses its sockets
	SocketsAndChildren              // sockets are flushed and closed, children killed and signals released
	Files                           // open files are closed
	Leftovers                       // what has outlasted the close timeout is given up, and spares are freed
	StageCount
)
