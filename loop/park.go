package loop

import "context"

// budget is how many waits may return without suspending before the task must yield.
const budget = 128

// An Awaitable is something that Select can wait for.
type Awaitable interface {
	// Ready reports whether the source's own call would return at once.
	Ready() bool
	// Subscribe asks for the waker to be woken when Ready may have become true.
	Subscribe(Waker)
	// Unsubscribe follows every Subscribe, whether or not the waker was woken.
	Unsubscribe(Waker)
}

// A Waker ends one Park of one task, and is stale once that Park has returned.
// Wakers are comparable, and the zero Waker is stale.
type Waker struct {
	task  *Task
	epoch uint64
}

// Wake queues the task, or does nothing if w is stale. It belongs to the loop's goroutine.
func (w Waker) Wake() {
	if !w.stale() {
		t := w.task
		t.loop.mustBeOnLoop()
		t.woken = true
		t.unpark()
	}
}

func (w Waker) stale() bool { return w.task == nil || w.task.epoch != w.epoch }

// Loop returns the loop of w's task, or nil for the zero Waker. A source that wakes
// one waiter at a time uses it to check, later, that the wake-up was not wasted.
func (w Waker) Loop() *Loop {
	if w.task == nil {
		return nil
	}
	return w.task.loop
}

// Waker returns the Waker for t's next Park.
func (t *Task) Waker() Waker { return Waker{t, t.epoch} }

// Checkpoint begins every wait. It yields if the task has made 128 waits without
// suspending, and returns context.Canceled in a cancelled scope. Straight after a
// Select it does neither, so that the chosen source's call succeeds.
func (t *Task) Checkpoint() error {
	t.mustBeRunning()
	if chosen := t.co.chosen; chosen != nil && chosen.Ready() {
		t.co.chosen = nil
		return nil
	}
	return t.CheckpointFor(nil)
}

// CheckpointFor is Checkpoint for a wait on source, which must be comparable. It
// is skipped only if Select has just chosen that same source. Pass nil for a wait
// that Select cannot choose.
func (t *Task) CheckpointFor(source Awaitable) error {
	t.mustBeRunning()
	if chosen := t.co.chosen; chosen != nil {
		t.co.chosen = nil
		if source != nil && chosen == source {
			return nil
		}
	}
	// A forced yield never expires a Timeout whose first call is ready.
	exempt := t.timeoutBeganMidBudget && !t.scope.cancelled
	t.spendBudget()
	if t.scope.cancelled && !exempt {
		return t.cancelError()
	}
	return nil
}

// Park suspends t until its current Waker is woken or its scope is cancelled.
// It returns nil if it was woken by the time it resumes, cancelled or not, and
// else context.Canceled.
func (t *Task) Park() error {
	t.mustBeRunning()
	if t.woken || t.scope.cancelled {
		t.spendBudget()
	}
	for t.blocked() {
		t.suspend(taskParked)
	}
	return t.endPark()
}

func (t *Task) blocked() bool { return !t.woken && !t.scope.cancelled && !t.unwinding }

func (t *Task) endPark() error {
	t.checkUnwinding()
	t.epoch++
	if !t.woken {
		return t.cancelError()
	}
	t.woken = false
	return nil
}

// Select waits until one of the sources is ready, and returns the lowest such
// index, or -1 and context.Canceled. It consumes nothing: make the source's own
// call next, which then succeeds at once even if t has been cancelled meanwhile.
// A nil source is never ready, nor is a nil pointer to one of this module's sources.
func (t *Task) Select(sources ...Awaitable) (int, error) {
	if err := t.CheckpointFor(nil); err != nil {
		return -1, err
	}
	if len(sources) == 1 {
		t.mustNotAwaitItself(sources[0])
	}
	var err error
	for yielded := false; ; {
		switch i := firstReady(sources); {
		case i > 0 && !yielded && t.loop.inputMayPrecede(sources[i]):
			yielded = true
			t.yield() // an earlier source may turn out to have been in time
		case i >= 0:
			t.co.chosen = sources[i]
			return i, nil
		case err != nil:
			return -1, err
		default:
			err = t.parkOn(sources...)
		}
	}
}

func firstReady(sources []Awaitable) int {
	for i, source := range sources {
		if source != nil && source.Ready() {
			return i
		}
	}
	return -1
}

func (t *Task) mustNotAwaitItself(source Awaitable) {
	if f, ok := source.(interface{ isResultOf(*Task) bool }); ok && f.isResultOf(t) {
		panic(awaitsItself)
	}
}

// await waits until source is ready, and begins with a checkpoint.
func (t *Task) await(source Awaitable) error {
	err := t.CheckpointFor(source)
	if err != nil {
		return err
	}
	for !source.Ready() {
		if err != nil {
			return err
		}
		err = t.parkOn(source)
	}
	return nil
}

func (t *Task) parkOn(sources ...Awaitable) error {
	w := t.Waker()
	defer func() {
		for _, source := range sources {
			if source != nil {
				source.Unsubscribe(w)
			}
		}
	}()
	for _, source := range sources {
		if source != nil {
			source.Subscribe(w)
		}
	}
	return t.Park()
}

func (t *Task) spendBudget() {
	if t.budgetSpent == budget {
		t.yieldOverBudget()
	}
	t.budgetSpent++
}

func (t *Task) yieldOverBudget() {
	s := &t.loop.tasks
	s.overBudget++
	defer func() { s.overBudget-- }()
	t.yield()
}

func (t *Task) yield() {
	t.loop.tasks.yielded.Push(t)
	t.suspend(taskQueued)
	t.checkUnwinding()
}

// cancelError returns the error of a wait in a cancelled scope.
func (t *Task) cancelError() error {
	if t.loop.closer.begun() {
		t.countCancelledWait()
	}
	return context.Canceled
}

func (t *Task) mustBeRunning() {
	if t.loop.tasks.current != t || t.unwinding {
		t.refuseWait()
	}
}

// refuseWait is apart from mustBeRunning so that the compiler inlines that.
func (t *Task) refuseWait() {
	if t.loop.tasks.current != t {
		t.loop.mustBeOnLoop()
		panic("loop: wait on a task that is not the running one; a *Task is only for the function it was passed to")
	}
	t.checkUnwinding()
}
