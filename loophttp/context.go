package loophttp

import (
	"context"
	"time"

	"github.com/tickloop/tickloop/loop"
)

// virtualDeadline returns ctx's deadline on l's clock if that is virtual. Otherwise ctx keeps its own, and the result is zero.
func virtualDeadline(ctx context.Context, l *loop.Loop) time.Time {
	if l.Clock() == nil {
		return time.Time{}
	}
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}
	}
	// Rounding up hides the real time since ctx was made.
	return l.Now().Add((time.Until(deadline) - 1).Truncate(time.Millisecond)).Add(time.Millisecond)
}

// A contextWatch interrupts an exchange when its request's context ends.
type contextWatch struct {
	stopWaking   func() bool
	stopChecking func()
	deadline     *loop.Timer
}

// watchContext begins the watch. A context tells of its end only on a new goroutine, for which
// virtual time would not wait. So there the loop looks for itself, and a world does nothing else.
func (x *exchange) watchContext(deadline time.Time) {
	ctx, watch := x.request.Context(), &x.watch
	if ctx.Done() == nil {
		return
	}
	if inWorld := x.inner.Config().Process != nil; !inWorld {
		watch.stopWaking = context.AfterFunc(ctx, func() { x.inner.Notify(x.checkContext) })
	}
	if x.loop.Clock() != nil {
		watch.stopChecking = x.inner.BetweenTurns(x.checkContext)
	}
	if !deadline.IsZero() {
		watch.deadline = x.loop.CallAt(deadline, func() { x.interrupt(context.DeadlineExceeded) })
	}
}

func (x *exchange) checkContext() {
	if ctx := x.request.Context(); ctx.Err() != nil {
		x.interrupt(context.Cause(ctx))
	}
}

func (watch *contextWatch) stop() {
	if watch.stopWaking != nil {
		watch.stopWaking()
	}
	if watch.stopChecking != nil {
		watch.stopChecking()
	}
	watch.deadline.Cancel()
}
