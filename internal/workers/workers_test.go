package workers_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/workers"
)

func TestMain(m *testing.M) { testutil.Main(m) }

type job struct {
	run       func()
	finished  int
	discarded chan struct{}
}

func newJob(run func()) *job { return &job{run: run, discarded: make(chan struct{})} }

func (j *job) Run()     { j.run() }
func (j *job) Finish()  { j.finished++ }
func (j *job) Discard() { close(j.discarded) }

// newPool returns a pool, and the channel that stands for its loop's inbox.
func newPool(running, queued int) (*workers.Pool[*job], chan func()) {
	inbox := make(chan func(), 10)
	return &workers.Pool[*job]{MaxRunning: running, MaxQueued: queued, Notify: func(fn func()) { inbox <- fn }}, inbox
}

func TestOnlyAQueuedJobCanBeWithdrawn(t *testing.T) {
	p, inbox := newPool(1, 2)
	released := 0
	release := func() { released++ }
	first, withdrawn, last := newJob(runtime.Goexit), newJob(func() { t.Error("it ran") }), newJob(func() {})
	testutil.Equal(t, p.Withdraw(p.Add(first, release)), false)
	ticket := p.Add(withdrawn, release)
	p.Add(last, release)
	testutil.Equal(t, p.Full(), true)
	testutil.Equal(t, p.Withdraw(ticket), true)
	testutil.Equal(t, p.Full(), false)
	for p.Len() > 0 {
		(<-inbox)()
	}
	testutil.Equal(t, [...]int{first.finished, withdrawn.finished, last.finished, released}, [...]int{1, 0, 1, 3})
}

func TestAbandonDiscardsEveryResultAndNamesWhatStillRuns(t *testing.T) {
	p, inbox := newPool(2, 1)
	unblock := make(chan struct{})
	returned, stuck := newJob(func() {}), newJob(func() { <-unblock })
	p.Add(returned, nil)
	p.Add(stuck, nil)
	p.Add(newJob(func() { t.Error("it ran") }), nil)
	finish := <-inbox
	testutil.Equal(t, slices.Equal(p.Abandon(), []*job{stuck}), true)
	finish()
	close(unblock)
	<-returned.discarded
	<-stuck.discarded
	testutil.Equal(t, returned.finished+stuck.finished+p.Len()+len(inbox), 0)
}
