package loop

import (
	"context"
	"fmt"

	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/traceback"
	"github.com/tickloop/tickloop/internal/workers"
)

// Offload runs job on a helper goroutine, for work that would block the loop.
// The job must not touch the loop's state. It keeps a paused clock from jumping
// until its result has reached the loop.
//
// Cancelling the future settles it at once and ends the job's context; a job
// that has not started never does. Past the limits of WithHelperLimits the
// future's error matches ErrBacklog. A panic becomes a *PanicError. A failure that
// nobody asks for is logged, as with Spawn.
func Offload[T any](l *Loop, job func(context.Context) (T, error)) *Future[T] {
	l.mustBeOnLoop()
	misuse.MustHaveFunc("loop: Offload", job != nil)
	f := &Future[T]{outcome: outcome{loop: l}}
	if l.closer.expired() {
		f.settleFailure(ErrClosed, traceback.CodeOf(job))
		return f
	}
	if l.helpers.Full() {
		f.settleFailure(fmt.Errorf("%w: the limit is %d queued helper jobs", ErrBacklog, l.helpers.MaxQueued), traceback.CodeOf(job))
		return f
	}
	var value T
	ctx, stop := context.WithCancel(l.values)
	j := &helperJob{result: &f.outcome, code: traceback.CodeOf(job), stop: stop, commit: func() { f.value = value }}
	j.work = func() (err error) {
		value, err = job(ctx)
		return err
	}
	f.source = j
	j.ticket = l.helpers.Add(j, l.register(&busyEntry{kind: "helper job", code: j.code, level: l.busy.jobLevel}))
	return f
}

// A helperJob is one call of Offload. It implements workers.Job.
type helperJob struct {
	ticket *workers.Ticket[*helperJob]
	result *outcome
	code   traceback.Code
	work   func() error // runs off the loop
	commit func()       // moves the value that work returned into the future
	stop   context.CancelFunc
	err    error
}

func (j *helperJob) Run() {
	defer func() {
		if value := recover(); value != nil {
			j.err = NewPanicError(value)
		}
	}()
	j.err = errGoexit
	j.err = j.work()
}

func (j *helperJob) Finish() {
	j.stop()
	if !j.result.done {
		j.commit()
		if j.err == nil {
			j.result.settle(nil)
		} else {
			j.result.settleFailure(j.err, j.code)
		}
	} else {
		j.reportIfPanicked()
	}
}

// reportIfPanicked is for a job that is not running, and whose future will not get its result.
func (j *helperJob) reportIfPanicked() {
	if isPanic(j.err) {
		j.result.loop.Report(j.err)
	}
}

// Discard has nothing to free, and Close has cancelled the future.
func (*helperJob) Discard() {}

func (j *helperJob) cancel() {
	j.stop()
	j.result.loop.helpers.Withdraw(j.ticket)
	if !j.result.done {
		j.result.settle(context.Canceled)
	}
}

// cancelJobs is for Close. The jobs that remain afterwards are still running.
func (l *Loop) cancelJobs() {
	for j := range l.helpers.All() {
		j.cancel()
	}
	if l.env.DropJobs() {
		for j := range l.helpers.All() {
			j.reportIfPanicked()
		}
		l.helpers.Abandon()
	}
}
