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
//
// Many long computations at once starve the loop of a core, unless [WithHelperLimits] keeps them near the
// number of cores.
func Offload[T any](l *Loop, job func(context.Context) (T, error)) *Future[T] {
	l.mustBeOnLoop()
	misuse.MustHaveFunc("loop: Offload", job != nil)
	o := new(offloaded[T])
	f, j := &o.Future, &o.job
	f.loop, j.result, j.code, j.work = l, &f.outcome, traceback.CodeOf(job), o
	if l.closer.expired() {
		f.settleFailure(ErrClosed, j.code)
		return f
	}
	if l.helpers.Full() {
		f.settleFailure(fmt.Errorf("%w: the limit is %d queued helper jobs", ErrBacklog, l.helpers.MaxQueued), j.code)
		return f
	}
	o.fn = job
	j.ctx, j.stop = context.WithCancel(l.values)
	f.source = j
	j.ticket = l.helpers.Add(j, l.register(&busyEntry{kind: "helper job", code: j.code, level: l.busy.jobLevel}))
	return f
}

// An offloaded holds a job and its future in one allocation. It implements jobWork.
type offloaded[T any] struct {
	Future[T]
	job      helperJob
	fn       func(context.Context) (T, error)
	returned T
}

// A jobWork is the part of a helper job that depends on the type of its result.
type jobWork interface {
	// run calls the user's function, off the loop.
	run(context.Context) error
	// end lets go of that function and of its value, which it first moves into the future if commit is true.
	end(commit bool)
}

func (o *offloaded[T]) run(ctx context.Context) (err error) {
	o.returned, err = o.fn(ctx)
	return err
}

func (o *offloaded[T]) end(commit bool) {
	if commit {
		o.value = o.returned
	}
	var zero T
	o.fn, o.returned = nil, zero
}

// A helperJob is one call of Offload. It implements workers.Job.
type helperJob struct {
	ticket *workers.Ticket[*helperJob]
	result *outcome
	code   traceback.Code
	work   jobWork
	ctx    context.Context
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
	j.err = j.work.run(j.ctx)
}

func (j *helperJob) Finish() {
	j.stop()
	j.ctx, j.stop = nil, nil
	j.work.end(!j.result.done)
	if !j.result.done {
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
	if j.result.loop.helpers.Withdraw(j.ticket) {
		j.work.end(false)
	}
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
