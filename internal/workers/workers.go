// Package workers runs blocking jobs off a loop, a bounded number at a time.
//
// A loop has one Pool for each kind of job: those of Offload, file calls and name
// look-ups. So a disk or a name server that hangs holds up no other kind.
package workers

import (
	"iter"
	"sync"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/container"
)

// A Job is work that would block the loop.
type Job interface {
	// Run does the work, off the loop.
	Run()
	// Finish is called on the loop after Run, even if that called runtime.Goexit.
	Finish()
	// Discard is called in place of Finish if the job was abandoned, on any goroutine.
	Discard()
}

// A Pool runs jobs of one kind, and queues those that must wait. Its methods belong
// to the loop's goroutine. Once it is warm, a job costs no allocation.
type Pool[J Job] struct {
	// MaxRunning bounds the jobs that run at once, and MaxQueued those that wait.
	MaxRunning, MaxQueued int
	// Notify has a function called on the loop. It is called from any goroutine.
	Notify func(func())
	// Start calls run off the loop, and then deliver. If it is nil, each job gets a goroutine.
	Start func(run, deliver func())

	running, queued container.List[*Ticket[J]]
	spare           container.FreeList[*Ticket[J]]
	total           atomic.Int64
	undelivered     sync.WaitGroup // the running jobs that were not abandoned
}

// A Ticket is a job's place in a Pool. It is valid until the job is finished, withdrawn or abandoned.
type Ticket[J Job] struct {
	pool    *Pool[J]
	node    container.Node[*Ticket[J]]
	job     J
	release func() // nil if the job holds no clock
	started bool
	// These are bound once, so that a job allocates nothing.
	goroutine, finish func()

	mu                  sync.Mutex
	returned, abandoned bool
}

// Len returns the number of jobs, running or queued. Any goroutine may call it.
func (p *Pool[J]) Len() int { return int(p.total.Load()) }

// Full reports whether another job would exceed the limits.
func (p *Pool[J]) Full() bool {
	return p.running.Len() >= p.MaxRunning && p.queued.Len() >= p.MaxQueued
}

// Add starts job, or queues it. Release, unless it is nil, ends the job's hold
// on a fake clock, and is called when the job leaves the pool.
func (p *Pool[J]) Add(job J, release func()) *Ticket[J] {
	t, ok := p.spare.Get()
	if !ok {
		t = p.newTicket()
	}
	t.job, t.release, t.started, t.returned = job, release, false, false
	p.total.Add(1)
	p.queued.Push(&t.node, t)
	p.startQueued()
	return t
}

func (p *Pool[J]) newTicket() *Ticket[J] {
	t := &Ticket[J]{pool: p}
	t.finish = func() { p.finish(t) }
	t.goroutine = func() {
		defer t.deliver()
		t.run()
	}
	return t
}

// Withdraw takes a job out of the queue. It reports false, and does nothing, if the job has started.
func (p *Pool[J]) Withdraw(t *Ticket[J]) bool {
	return !t.started && p.remove(&p.queued, t)
}

// All yields the queued jobs and then the running ones. The caller may withdraw the one that it is given.
func (p *Pool[J]) All() iter.Seq[J] {
	return func(yield func(J) bool) {
		for _, list := range []*container.List[*Ticket[J]]{&p.queued, &p.running} {
			for t := range list.All() {
				if !yield(t.job) {
					return
				}
			}
		}
	}
}

// Wait blocks until the running jobs have returned. It is for jobs that have been told to stop.
func (p *Pool[J]) Wait() { p.undelivered.Wait() }

// Abandon empties the pool, for a closing loop that will wait no longer. No job that
// was in it is finished. It returns those that still occupy a goroutine.
func (p *Pool[J]) Abandon() (stillRunning []J) {
	for t := range p.queued.All() {
		p.Withdraw(t)
	}
	for t := range p.running.All() {
		p.remove(&p.running, t)
		if t.abandon() {
			stillRunning = append(stillRunning, t.job)
		}
	}
	p.Wait() // for the goroutines of jobs that had returned
	return stillRunning
}

func (p *Pool[J]) startQueued() {
	for p.queued.Len() > 0 && p.running.Len() < p.MaxRunning {
		t := p.queued.Front().Value
		p.queued.Remove(&t.node)
		p.running.Push(&t.node, t)
		t.started = true
		p.undelivered.Add(1)
		if p.Start == nil {
			go t.goroutine()
		} else {
			p.Start(t.run, t.deliver)
		}
	}
}

// remove reports whether t was in the list.
func (p *Pool[J]) remove(from *container.List[*Ticket[J]], t *Ticket[J]) bool {
	if !from.Remove(&t.node) {
		return false
	}
	p.total.Add(-1)
	if t.release != nil {
		t.release()
	}
	return true
}

// finish runs on the loop after t's job has returned.
func (p *Pool[J]) finish(t *Ticket[J]) {
	if !p.remove(&p.running, t) { // it was abandoned
		return
	}
	var none J
	job := t.job
	t.job, t.release = none, nil
	p.spare.Put(t, p.MaxRunning)
	p.startQueued()
	job.Finish()
}

func (t *Ticket[J]) run() { t.job.Run() }

// deliver runs off the loop after the job has returned.
func (t *Ticket[J]) deliver() {
	t.mu.Lock()
	t.returned = true
	abandoned := t.abandoned
	t.mu.Unlock()
	if abandoned {
		t.job.Discard()
		return
	}
	t.pool.Notify(t.finish)
	t.pool.undelivered.Done()
}

// abandon reports whether the job is still running. The pool then no longer waits for it.
func (t *Ticket[J]) abandon() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.returned {
		t.job.Discard()
		return false
	}
	t.abandoned = true
	t.pool.undelivered.Done()
	return true
}
