package loopstd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/errtree"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/traceback"
	"github.com/tickloop/tickloop/loop"
)

var errGoexit = errors.New("loopstd: the function given to Run was ended by runtime.Goexit")

// Run calls fn on a new goroutine, suspends t until it returns, and returns its
// error. A panic becomes a *loop.PanicError. In a cancelled scope Run returns
// context.Canceled and does not call fn.
//
// When t is cancelled, ctx ends, and then the listeners and packet sockets of n
// are closed, so that a Serve returns. Run still waits for fn, which can finish
// its connections and dial new ones. If fn's error then matches net.ErrClosed, and
// joins no other failure, Run returns context.Canceled. When fn returns, ctx ends and
// those sockets are closed too. Connections are always fn's to close.
//
// Loop.Close waits for fn until its close timeout, and names fn in its error if it
// is still running. A simulated crash or kill, and the end of a world, wait for
// nobody: ctx ends, every socket fails, and goroutines that live on reach no one.
//
// Goroutines cannot follow a FakeClock, so Run keeps one from jumping, as an
// Offload job does; test with looptest.Bubble. In a simulated world Run fails
// unless it is inside loopsim.World.Bubble.
func Run(t *loop.Task, fn func(ctx context.Context, n *Net) error) error {
	misuse.MustHaveFunc("loopstd: Run", fn != nil)
	if err := t.CheckpointFor(nil); err != nil {
		return err
	}
	l := t.Loop()
	process := (*loop.Local[env.Loop](l, nil)).Process()
	release, err := process.Admit()
	if err != nil {
		return fmt.Errorf("loopstd: Run: %w", err)
	}
	defer release()
	ctx, cancel := context.WithCancel(t.Context())
	r := &run{fn: fn, ctx: ctx, cancel: cancel, process: process, net: &Net{ctx: ctx, sockets: systemSockets{}}}
	if l.Clock() != nil || realtime.InBubble() { // virtual time must not move while the loop's bytes are in transit
		b := loop.Local(l, newBridge)
		r.net.sockets = b.newSockets()
		b.closeWithLoop()
	}
	return r.wait(t)
}

// A run is one call of Run.
type run struct {
	fn      func(context.Context, *Net) error
	ctx     context.Context
	cancel  context.CancelFunc
	net     *Net
	process env.Process

	mu        sync.Mutex
	returned  bool // fn has, with err
	abandoned bool // the task was unwound, so nobody waits for fn
	err       error
}

// wait starts fn and waits for it.
func (r *run) wait(t *loop.Task) error {
	finished, settle := loop.NewPromise[struct{}](t.Loop())
	go r.call(t.Loop().Notice(func() { settle(struct{}{}, nil) }))

	unwound := true
	defer func() {
		if unwound {
			r.abandon()
		}
	}()
	if _, cancelled := finished.Await(t); cancelled != nil {
		r.stop()
		_ = t.Shield(func() error { // nothing can cancel this wait
			_, err := finished.Await(t)
			return err
		})
	}
	unwound = false
	return r.err
}

// call is the body of the goroutine.
func (r *run) call(notify func()) {
	err := errGoexit
	defer func() {
		if value := recover(); value != nil {
			err = loop.NewPanicError(value)
		} else if r.ctx.Err() != nil && errors.Is(err, net.ErrClosed) && errtree.EveryLeaf[*loop.PanicError](err, followsCancellation) {
			err = context.Canceled
		}
		r.stop()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.returned, r.err = true, err
		if r.abandoned {
			r.reportPanic()
		} else {
			notify()
		}
	}()
	err = r.fn(r.ctx, r.net)
}

func followsCancellation(err error) bool {
	return errors.Is(err, net.ErrClosed) || errors.Is(err, context.Canceled)
}

// stop ends the context first, so that a Serve which returns finds it ended.
func (r *run) stop() {
	r.cancel()
	r.net.closeBound()
}

// abandon is for a loop that is closing and will wait no longer.
func (r *run) abandon() {
	r.stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abandoned = true
	if r.returned {
		r.reportPanic()
	} else {
		r.process.ReportLeft(fmt.Errorf("loopstd: Close left a goroutine: %v has not returned to Run", traceback.CodeOf(r.fn)))
	}
}

// reportPanic keeps a panic from being lost when Run cannot return it.
func (r *run) reportPanic() {
	if panicked, ok := errors.AsType[*loop.PanicError](r.err); ok {
		r.process.ReportLatePanic(fmt.Errorf("loopstd: after its loop was closed: %w", panicked))
	}
}
