package loop

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/container"
)

// Where the loop sleeps, which says how to wake it.
const (
	awake int32 = iota
	onBell
	onPoller
)

// The inbox is how other goroutines reach the loop.
type inbox struct {
	taken  container.Queue[func()] // the loop's own: the batch it is running
	filled atomic.Bool
	nudged atomic.Bool // something changed since the loop last looked
	asleep atomic.Int32
	bell   chan struct{}

	mu            sync.Mutex
	queue         container.Queue[func()]
	limit         int
	refusePosts   bool
	refuseNotices bool
}

// Post queues fn to run on the loop. Any goroutine may call it. It never blocks,
// and one sender's functions run in the order posted. If it returns nil, fn runs,
// during Close at the latest. Otherwise the error is ErrClosed or matches ErrBacklog.
func (l *Loop) Post(fn func()) error {
	mustHaveFunc("Post", fn != nil)
	in := &l.inbox
	in.mu.Lock()
	switch {
	case in.refusePosts:
		in.mu.Unlock()
		return ErrClosed
	case in.queue.Len() >= in.limit:
		in.mu.Unlock()
		return fmt.Errorf("%w: the limit is %d posted functions", ErrBacklog, in.limit)
	}
	l.depositAndUnlock(fn)
	return nil
}

// Notice returns a function, ring, that has fn run on the loop. Any goroutine
// may call either. Unlike Post, ring works with a full backlog and during Close;
// in return, rings that come before fn has started are merged into one. It is
// how a library's goroutine hands back a result that must not be lost.
func (l *Loop) Notice(fn func()) (ring func()) {
	mustHaveFunc("Notice", fn != nil)
	var queued atomic.Bool
	run := func() {
		queued.Swap(false) // a Swap also orders the merged rings before fn
		fn()
	}
	return func() {
		if !queued.Swap(true) {
			l.notify(run)
		}
	}
}

// notify is Post for the library's own use. Only a closed loop drops fn.
func (l *Loop) notify(fn func()) {
	l.inbox.mu.Lock()
	if l.inbox.refuseNotices {
		l.inbox.mu.Unlock()
		return
	}
	l.depositAndUnlock(fn)
}

func (l *Loop) depositAndUnlock(fn func()) {
	in := &l.inbox
	in.queue.Push(fn)
	first := in.queue.Len() == 1
	if first {
		in.filled.Store(true)
	}
	in.mu.Unlock()
	if first {
		l.nudge()
	}
}

// nudge ends the loop's current or next wait. Any goroutine may call it.
func (l *Loop) nudge() {
	in := &l.inbox
	in.nudged.Store(true)
	if l.sim != nil {
		l.sim.Wake()
	}
	switch in.asleep.Swap(awake) {
	case onBell:
		select {
		case in.bell <- struct{}{}:
		default:
		}
	case onPoller:
		l.io.poller.Wake()
	}
}

func (in *inbox) clearNudge() {
	if in.nudged.Load() {
		in.nudged.Store(false)
	}
}

func (in *inbox) hasMail() bool { return in.filled.Load() || in.taken.Len() > 0 }

// disturbed reports whether the loop must look around before it sleeps or jumps.
func (in *inbox) disturbed() bool { return in.nudged.Load() || in.filled.Load() }

func (in *inbox) backlog() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.queue.Len()
}

// peek returns the next n functions to run, or all if there are fewer. It belongs to the loop.
func (in *inbox) peek(n int) (fns []func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, q := range []*container.Queue[func()]{&in.taken, &in.queue} {
		for i := range min(q.Len(), n-len(fns)) {
			fns = append(fns, *q.At(i))
		}
	}
	return fns
}

// refuse turns posts away from now on, and notices too if asked.
func (in *inbox) refuse(notices bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refusePosts, in.refuseNotices = true, notices
}

func (l *Loop) runPosted() {
	in := &l.inbox
	if in.filled.Load() && in.taken.Len() == 0 { // a Goexit may have left some
		in.mu.Lock()
		in.taken, in.queue = in.queue, in.taken
		in.filled.Store(false)
		in.mu.Unlock()
	}
	for in.taken.Len() > 0 {
		l.call(in.taken.Pop())
	}
}
