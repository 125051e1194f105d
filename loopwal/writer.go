package loopwal

import (
	"fmt"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

var errLoopClosed = fmt.Errorf("loopwal: the records were not stored in time: %w", loop.ErrClosed)

const (
	// maxSpareSettles bounds what an idle log keeps of its last job.
	maxSpareSettles = 4096
	// maxRefused bounds the refused appends that wait for their turn to fail.
	maxRefused = maxBacklog / minRecordCost
)

type settleFunc = func(struct{}, error)

// A job is a Rewrite, or the appends that share a sync.
type job struct {
	batch   batch
	copied  *loop.Future[struct{}] // only for a Rewrite: done once batch is complete
	settles []settleFunc
	cost    int // its part of the backlog
	node    container.Node[*job]
}

// A writer is the part of a Log that does its jobs, in order, on a task that lives while there are any.
type writer struct {
	jobs    container.List[*job] // the first may be in progress
	open    *job                 // the last, if appends may still join it
	spare   *job
	backlog int
	running *loop.Future[struct{}] // of the task
	failure error                  // of a job, which all those behind it share
	refused []func()               // each fails an Append; no job follows them
}

// refuse fails an Append, behind the calls that came before it.
func (w *writer) refuse(settle settleFunc, err error) {
	if w.running == nil || len(w.refused) == maxRefused {
		settle(struct{}{}, err)
		return
	}
	w.refused = append(w.refused, func() { settle(struct{}{}, err) })
}

func (w *writer) queue(j *job) {
	w.jobs.Push(&j.node, j)
	w.open = nil
}

func (w *writer) jobForAppend() *job {
	if w.open == nil {
		j := w.spare
		if j == nil {
			j = new(job)
		}
		w.queue(j)
		w.open, w.spare = j, nil
	}
	return w.open
}

// finish takes j out of the queue, and settles its futures.
func (w *writer) finish(j *job, err error) {
	w.jobs.Remove(&j.node)
	w.backlog -= j.cost
	for _, settle := range j.settles {
		settle(struct{}{}, err)
	}
	if err == nil && j.copied == nil && len(j.settles) <= maxSpareSettles {
		j.batch.reset()
		clear(j.settles)
		j.settles, j.cost, w.spare = j.settles[:0], 0, j
	}
}

// stop notes that the task has ended, fails the jobs that it has left with err, and then the refused appends.
func (w *writer) stop(err error) {
	w.running, w.open, w.failure = nil, nil, err
	for w.jobs.Len() > 0 {
		w.finish(w.jobs.Front().Value, err)
	}
	for _, fail := range w.refused {
		fail()
	}
	w.refused = nil
}

func (l *Log) startWriter() {
	if l.running != nil {
		return
	}
	l.running = l.loop.Go(l.write)
	if l.running.Ready() { // the loop is closed
		l.stop(errLoopClosed)
	}
}

// write is the writer's task. Its errors go to the futures of the jobs.
func (l *Log) write(t *loop.Task) error {
	t.SetName("loopwal: writing")
	err := errLoopClosed // if the task is unwound
	defer func() { l.stop(err) }()
	err = t.Shield(func() error { return l.doJobs(t) })
	return nil
}

func (l *Log) doJobs(t *loop.Task) error {
	for {
		j := l.jobs.Front().Value
		if err := l.do(t, j); err != nil {
			return err
		}
		l.finish(j, nil)
		if l.jobs.Len() == 0 {
			return nil
		}
		// Those who were just answered may append again. Without this they would
		// miss the next sync, and two groups of appenders would take turns for good.
		if err := t.Yield(); err != nil {
			return err
		}
	}
}

func (l *Log) do(t *loop.Task, j *job) error {
	if j.copied == nil {
		if l.open == j {
			l.open = nil
		}
		return l.store.append(&j.batch)
	}
	if _, err := j.copied.Await(t); err != nil {
		return err
	}
	return l.store.rewrite(t, &j.batch)
}
