package loop

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
)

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

// The helperPool bounds how many blocking jobs run at once, and queues the rest.
type helperPool struct {
	env                   env.Environment
	inbox                 *inbox
	running, queued       container.List[*helperJob]
	maxRunning, maxQueued int
	total                 atomic.Int64
}

// A helperJob is one call of Offload.
type helperJob struct {
	node    container.Node[*helperJob]
	pool    *helperPool
	result  *outcome
	code    uintptr
	work    func() error // runs off the loop
	commit  func()       // moves the value that work returned into the future
	stop    context.CancelFunc
	release func() // lets a paused clock jump again
	started bool
	err     error
}

func (p *helperPool) init(e env.Environment, in *inbox, maxRunning, maxQueued int) {
	p.env, p.inbox, p.maxRunning, p.maxQueued = e, in, maxRunning, maxQueued
}

// count returns the number of jobs, running or queued. Any goroutine may call it.
func (p *helperPool) count() int { return int(p.total.Load()) }

func (p *helperPool) checkRoom() error {
	if p.running.Len() >= p.maxRunning && p.queued.Len() >= p.maxQueued {
		return fmt.Errorf("%w: the limit is %d queued helper jobs", ErrBacklog, p.maxQueued)
	}
	return nil
}

func (p *helperPool) add(j *helperJob) {
	j.pool = p
	p.total.Add(1)
	p.queued.Push(&j.node, j)
	p.startQueued()
}

func (p *helperPool) startQueued() {
	for p.queued.Len() > 0 && p.running.Len() < p.maxRunning {
		j := p.queued.Front().Value
		p.queued.Remove(&j.node)
		p.running.Push(&j.node, j)
		j.started = true
		p.env.StartJob(j.run, func() { p.inbox.notify(j.finish) })
	}
}

func (p *helperPool) remove(j *helperJob) {
	from := &p.queued
	if j.started {
		from = &p.running
	}
	if from.Remove(&j.node) { // else Close has dropped it
		j.stop()
		j.release()
		p.total.Add(-1)
	}
}

// cancelAll is for Close. The jobs that remain afterwards are still running.
func (p *helperPool) cancelAll() {
	for j := range p.queued.All() {
		j.cancel()
	}
	dropped := p.env.DropJobs()
	for j := range p.running.All() {
		j.cancel()
		if dropped {
			p.remove(j)
		}
	}
}

// leftovers returns an error for each job that is still running.
func (p *helperPool) leftovers() (errs []error) {
	for j := range p.running.All() {
		errs = append(errs, fmt.Errorf("loop: Close left a goroutine: helper job %s has not returned", describeCode(j.code)))
	}
	return errs
}

func (j *helperJob) run() {
	defer func() {
		if value := recover(); value != nil {
			j.err = newPanicError(value)
		}
	}()
	j.err = errGoexit
	j.err = j.work()
}

// finish runs on the loop after run.
func (j *helperJob) finish() {
	j.pool.remove(j)
	j.pool.startQueued()
	if !j.result.done {
		j.commit()
		j.result.settleResult(j.err)
	} else if isPanic(j.err) {
		j.result.loop.Report(j.err)
	}
}

func (j *helperJob) cancel() {
	j.stop()
	if !j.started {
		j.pool.remove(j)
	}
	if !j.result.done {
		j.result.settle(context.Canceled)
	}
}
