package loop

import (
	"context"
	"fmt"
	"sync"

	"github.com/tickloop/tickloop/internal/container"
)

// The helperPool bounds the goroutines that run blocking jobs. It belongs to the loop.
type helperPool struct {
	running, queued       container.List[*helperJob]
	maxRunning, maxQueued int
	goroutines            sync.WaitGroup
}

type helperJob struct {
	node    container.Node[*helperJob]
	result  *outcome
	code    uintptr
	work    func() error // runs off the loop
	commit  func()       // moves the value that work left into the future
	stop    context.CancelFunc
	release func()
	started bool
	err     error
}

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
	p := &l.helpers
	switch {
	case l.closer.sealed:
		f.settle(ErrClosed)
		return f
	case p.running.Len() >= p.maxRunning && p.queued.Len() >= p.maxQueued:
		f.settle(fmt.Errorf("%w: the limit is %d queued helper jobs", ErrBacklog, p.maxQueued))
		return f
	}

	var value T
	ctx, stop := context.WithCancel(l.values)
	j := &helperJob{result: &f.outcome, code: codeOf(job), stop: stop, commit: func() { f.value = value }}
	j.work = func() (err error) {
		value, err = job(ctx)
		return err
	}
	j.release = l.stake(&claim{kind: "helper job", code: j.code, level: working}, &l.busy.holds)
	f.source = j
	l.gauges.jobs.Add(1)
	p.queued.Push(&j.node, j)
	l.startJobs()
	return f
}

func (l *Loop) startJobs() {
	p := &l.helpers
	for p.queued.Len() > 0 && p.running.Len() < p.maxRunning {
		j := p.queued.Front().Value
		p.queued.Remove(&j.node)
		p.running.Push(&j.node, j)
		j.started = true
		deliver := func() { l.notify(j.finish) }
		if l.sim != nil {
			l.sim.Offload(j.run, deliver)
			continue
		}
		p.goroutines.Go(func() {
			defer deliver() // also on Goexit
			j.run()
		})
	}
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

func (j *helperJob) finish() {
	l := j.result.loop
	j.retire(&l.helpers.running)
	l.startJobs()
	if !j.result.done {
		j.commit()
		j.result.settleResult(j.err)
	} else if isPanic(j.err) {
		l.Report(j.err)
	}
}

func (j *helperJob) cancel() {
	j.stop()
	if !j.started {
		j.retire(&j.result.loop.helpers.queued)
	}
	if !j.result.done {
		j.result.settle(context.Canceled)
	}
}

func (j *helperJob) retire(from *container.List[*helperJob]) {
	from.Remove(&j.node)
	j.stop()
	j.release()
	j.result.loop.gauges.jobs.Add(-1)
}

func (p *helperPool) cancelAll() {
	for j := range p.queued.All() {
		j.cancel()
	}
	for j := range p.running.All() {
		j.cancel()
	}
}

// leftovers names the jobs that still run. If there are none, it sees the last goroutine out.
func (p *helperPool) leftovers() (errs []error) {
	for j := range p.running.All() {
		errs = append(errs, fmt.Errorf("loop: Close left a goroutine: helper job %s has not returned", describeCode(j.code)))
	}
	if errs == nil {
		p.goroutines.Wait()
	}
	return errs
}
