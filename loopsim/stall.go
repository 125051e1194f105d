package loopsim

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/tickloop/tickloop/internal/bubble"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/traceback"
)

const blockingAdvice = `A world runs on one goroutine, so code that blocks or spins stops every host. Wait with
Task.Sleep, loopsync, loopnet and loopfs, and run goroutine code with loopstd.Run in World.Bubble.`

// runWatched calls run on a goroutine of its own, so that it can return an error if the
// world stalls. A panic or a runtime.Goexit there goes on in the caller.
func (w *World) runWatched(run func() error) error {
	if realtime.InBubble() { // no timer here follows real time, so World.Bubble watches from outside
		return run()
	}
	limit, err := bubble.ParseStallLimit()
	switch {
	case err != nil:
		return fmt.Errorf("loopsim: %w", err)
	case limit <= 0:
		return run()
	}

	var returned bool
	var panicked any
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			panicked = recover()
			if panicked != nil { // the second panic will not show this stack
				fmt.Fprintf(os.Stderr, "loopsim: seed %d: panic: %v\n%s", w.key, panicked, debug.Stack())
			}
		}()
		err = run()
		returned = true
	}()
	switch {
	case !bubble.AwaitWhileChanging(done, limit, w.progress):
		return w.abandon(limit)
	case panicked != nil:
		panic(panicked)
	case !returned:
		runtime.Goexit()
	}
	return err
}

// A progress differs from all earlier ones once the world has taken a step or moved its time.
type progress struct {
	now   time.Duration
	last  *process
	turns uint64 // of last
}

// progress may be called by any goroutine.
func (w *World) progress() progress {
	p := progress{now: w.agenda.Now(), last: w.lastActor.Load()}
	if p.last != nil {
		p.turns = p.last.inner.Turn()
	}
	return p
}

// describePosition says where the world has got to. Any goroutine may call it.
func (w *World) describePosition() string {
	p := w.lastActor.Load()
	if p == nil {
		return fmt.Sprintf("It is the world of seed %d.", w.key)
	}
	return fmt.Sprintf("The world of seed %d is at %v, and host %q ran last.", w.key, w.agenda.Now(), p.host.name)
}

// abandon gives up a stalled world, and returns the report. If the code that
// blocks ever returns, the world closes its hosts and takes no further step.
func (w *World) abandon(limit time.Duration) error {
	var stacks strings.Builder
	if p := w.lastActor.Load(); p != nil && p.loop.Stats().Running {
		p.loop.Dump(&stacks)
	} else { // it is in a helper job or an invariant
		for _, g := range traceback.All() {
			if g.HasMark(traceback.Address(w)) {
				stacks.WriteString(string(g))
			}
		}
	}
	err := fmt.Errorf("loopsim: stalled: no step in %v of real time (%s changes that)\n%s\n%s\n\n%s",
		limit, bubble.StallVariable, w.describePosition(), blockingAdvice, &stacks)
	w.abandoned.Store(&err)
	return err
}
