package loop

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
)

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
		if j.cancel(); dropped {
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
