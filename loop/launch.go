package loop

import (
	"context"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/traceback"
)

// This file has what package looppool needs of a loop.

var _ env.PoolLoop[Task] = (*moduleView)(nil)

func (v *moduleView) Launch(ctx context.Context, events env.Lifecycle) env.Launched {
	l, values := (*Loop)(v), context.WithoutCancel(ctx)
	if l.guest != nil {
		l.values = values
		l.guest.launch(events)
		return l.guest
	}
	ctx, cancel := context.WithCancel(values)
	r := &runner{cancel: cancel, done: make(chan struct{})}
	go r.run(ctx, l, events)
	return r
}

// A runner is the goroutine of a loop that was launched on real time.
type runner struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (r *runner) Shutdown() { r.cancel() }
func (r *runner) Join()     { <-r.done }

func (r *runner) run(ctx context.Context, l *Loop, events env.Lifecycle) {
	defer close(r.done)
	closeErr := errGoexit
	defer func() { events.Closed(closeErr) }()
	failure := errGoexit
	defer func() {
		if failure != nil {
			events.Failed(failure)
		}
		events.Closing()
		closeErr = l.Close()
	}()
	failure = l.run(nil, func() (err error) {
		defer l.attach(ctx)()
		l.goesOn = func() bool { return ctx.Err() == nil }
		l.drive(runMode{until: never}, func(turnResult) bool {
			if l.takeStop() {
				err = ErrStopped
			}
			return err == nil && !l.errors.pending() && ctx.Err() == nil
		})
		return err
	})
}

func (v *moduleView) StartNow(e *env.EmbeddedTask[Task]) {
	if l := (*Loop)(v); l.addTask(&e.Task, (*embeddedTask)(e), nil) {
		l.resume(&e.Task)
	}
}

func (*moduleView) CancelTask(t *Task) { t.root.cancel() }

// An embeddedTask is an env.EmbeddedTask as a taskBody.
type embeddedTask env.EmbeddedTask[Task]

func (e *embeddedTask) run(t *Task) error    { return e.Body.Run(t) }
func (e *embeddedTask) code() traceback.Code { return traceback.CodeOf(e.Body.Func()) }
func (e *embeddedTask) finish(err error)     { e.Body.Finish(err) }
