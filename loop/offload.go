package loop

import "context"

// Offload runs job on a helper goroutine, for work that would block the loop.
// The job must not touch the loop's state. It keeps a paused clock from jumping
// until its result has reached the loop.
//
// Cancelling the future settles it at once and ends the job's context; a job
// that has not started never does. Past the limits of WithHelperLimits the
// future's error matches ErrBacklog. A panic becomes a *PanicError.
func Offload[T any](l *Loop, job func(context.Context) (T, error)) *Future[T] {
	mustHaveFunc("Offload", job != nil)
	f := &Future[T]{outcome: outcome{loop: l}}
	if l.closer.expired() {
		f.settle(ErrClosed)
		return f
	}
	if err := l.helpers.checkRoom(); err != nil {
		f.settle(err)
		return f
	}

	var value T
	ctx, stop := context.WithCancel(l.values)
	j := &helperJob{result: &f.outcome, code: codeOf(job), stop: stop, commit: func() { f.value = value }}
	j.work = func() (err error) {
		value, err = job(ctx)
		return err
	}
	j.release = l.register(&busyEntry{kind: "helper job", code: j.code, level: l.busy.jobLevel})
	f.source = j
	l.helpers.add(j)
	return f
}
