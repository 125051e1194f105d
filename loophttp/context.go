package loophttp

import (
	"context"
	"time"

	"github.com/tickloop/tickloop/internal/env"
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

// A contextWatch interrupts an exchange when its request's context ends. It holds the functions that undo its parts.
type contextWatch []func()

// watchContext begins the watch. A context tells of its end only on a new goroutine, for which
// virtual time would not wait. So there the loop looks for itself, and so does whatever
// else can move its time: a world, or the loop that gives a pool's loops their turns.
func (x *exchange) watchContext(deadline time.Time) {
	ctx, config := x.request.Context(), x.inner.Config()
	if ctx.Done() == nil {
		return
	}
	told := false
	tellLoop := func() {
		if !told && ctx.Err() != nil {
			told = true
			x.inner.Notify(x.checkContext)
		}
	}
	if world := config.Simulation; world != nil {
		x.watch.add(world.WhenIdle(tellLoop))
	} else {
		stop := context.AfterFunc(ctx, func() { x.inner.Notify(x.checkContext) })
		x.watch.add(func() { stop() })
		if host, ok := config.Host.(*loop.Loop); ok {
			x.watch.add((*loop.Local[env.Loop](host, nil)).BetweenTurns(tellLoop))
		}
	}
	if x.loop.Clock() != nil {
		x.watch.add(x.inner.BetweenTurns(x.checkContext))
	}
	if !deadline.IsZero() {
		timer := x.loop.CallAt(deadline, func() { x.interrupt(context.DeadlineExceeded) })
		x.watch.add(func() { timer.Cancel() })
	}
}

func (x *exchange) checkContext() {
	if ctx := x.request.Context(); ctx.Err() != nil {
		x.interrupt(context.Cause(ctx))
	}
}

func (watch *contextWatch) add(undo func()) { *watch = append(*watch, undo) }

func (watch contextWatch) stop() {
	for _, undo := range watch {
		undo()
	}
}
