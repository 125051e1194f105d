package loopfs

import (
	"context"
	"io/fs"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/kernel/files"
	"github.com/tickloop/tickloop/loop"
)

// A dispatcher passes one loop's file calls to its disk, and wakes the tasks that wait for them.
type dispatcher struct {
	loop     *loop.Loop
	inner    env.Loop
	disk     disk.Disk
	queue    queue
	starting bool // startReady is on the stack
	open     container.List[*File]
	spare    container.FreeList[*operation]
	closing
}

// A result is what an operation returns to its task.
type result struct {
	disk.Result
	file *File
}

func dispatcherOf(l *loop.Loop) *dispatcher {
	return loop.Local(l, func(l *loop.Loop) *dispatcher {
		inner := *loop.Local[env.Loop](l, nil)
		d := &dispatcher{loop: l, inner: inner, disk: inner.Config().Disk}
		if d.disk == nil {
			d.disk = files.New(l)
		}
		loop.Local(l, func(*loop.Loop) *disk.Sendables { return new(disk.Sendables) }).Of = d.sendableOf
		return d
	})
}

// call makes a request that is about no open file.
func call(t *loop.Task, request *disk.Request) result { return perform(t, nil, request) }

// perform makes a request and waits for its result. It takes t, or for a method of File only f, whose
// loop knows the task. So its callers are small enough to be inlined, and it is the one frame above
// the wait: each further one would cost a mispredicted return.
//
// If t is cancelled it makes only a Close. Unlike other waits it does not yield first,
// because another task's later call could then overtake it.
func perform(t *loop.Task, f *File, request *disk.Request) (r result) {
	var d *dispatcher
	switch {
	case !request.Op.IsOfFile():
		d = dispatcherOf(t.Loop())
	case f == nil:
		r.Err = fs.ErrInvalid
		return r
	default:
		d, t = f.dispatcher, f.dispatcher.loop.Current()
		if t == nil {
			r.Err = ErrNoTask
			return r
		}
	}
	if request.Op != disk.Close && cancelled(t) {
		r.Err = t.CheckpointFor(nil)
		return r
	}
	d.inner.MustBeRunning(t) // before anything is queued
	op := d.newOperation(f, request)
	op.awaited = true
	d.submit(op)
	d.inner.Uninterruptible(true) // so is the wait in the queue, for a shielded call behind one that hangs
	returned := false
	defer func() {
		d.inner.Uninterruptible(false)
		if !returned {
			d.disown(op)
		}
	}()
	if op.state == done {
		_ = t.Shield(func() error { // the call is made, so a cancellation is left for the next
			shareTurn(t, len(op.Data))
			return nil
		})
	}
	for op.state != done {
		if cancelled(t) {
			d.awaitCancelled(t, op)
		} else {
			op.park(t)
		}
	}
	returned = true
	r.Result, r.file = op.Result, op.file
	op.reset()
	d.spare.Put(op, maxRunningCalls)
	return r
}

func cancelled(t *loop.Task) bool { return t.IsCancellation(context.Canceled) }

// awaitCancelled withdraws op if it has not begun, and otherwise waits until it is done.
func (d *dispatcher) awaitCancelled(t *loop.Task, op *operation) {
	if op.canWithdraw() {
		op.Err = context.Canceled
		d.remove(op)
		return
	}
	_ = t.Shield(func() error { // nothing can cancel these waits
		for op.state != done {
			op.park(t)
		}
		return nil
	})
}

// park may return before op is done, since the task's other code may hold the same Waker.
func (op *operation) park(t *loop.Task) {
	op.waiter = t.Waker()
	_ = t.Park() // the callers ask for themselves whether t is cancelled
}

func (d *dispatcher) newOperation(f *File, request *disk.Request) *operation {
	op, ok := d.spare.Get()
	if !ok {
		fresh := new(operation)
		fresh.Done = func() { d.finish(fresh) }
		op = fresh
	}
	op.Request, op.file = *request, f
	if f != nil {
		op.File, op.Name = f.handle, f.name
	}
	return op
}

// submit queues op, and begins it if it need not wait.
func (d *dispatcher) submit(op *operation) {
	d.hookClose()
	if f := op.file; op.Op == disk.Close {
		f.closed = true
		if f.calls.Len() > 0 {
			f.handle.Interrupt(d.inner.Config().CloseTimeout)
		}
	}
	d.queue.add(op, d.disk)
	d.startReady()
}

// startReady begins the operations whose turn has come. One may finish within
// Start, and the flag keeps a long queue of those from growing the stack.
func (d *dispatcher) startReady() {
	if d.starting || d.queue.ready.Len() == 0 {
		return
	}
	d.starting = true
	defer func() { d.starting = false }()
	for op := d.queue.next(); op != nil; op = d.queue.next() {
		if op.Op == disk.Sync && op.file.syncErr != nil {
			op.Err = op.file.syncErr
			d.finish(op)
		} else {
			d.disk.Start(&op.Call)
		}
	}
}

// finish runs on the loop once op has its result.
func (d *dispatcher) finish(op *operation) {
	switch f := op.file; {
	case op.Opened != nil:
		op.file = &File{dispatcher: d, name: op.Name, handle: op.Opened}
		op.file.cached, _ = op.Opened.(disk.CachedFile)
		d.open.Push(&op.file.node, op.file)
	case op.Op == disk.Sync:
		f.syncErr = op.Err
	case op.Op == disk.Close:
		d.open.Remove(&f.node)
		f.syncErr = nil // fs.ErrClosed takes its place
	}
	if op.givenUp {
		d.hung--
	}
	op.waiter.Wake()
	d.remove(op)
	if !op.awaited && op.mayWrite() {
		d.loop.Report(op.Err)
	}
}

// remove ends op, and lets those that waited for it begin.
func (d *dispatcher) remove(op *operation) {
	d.queue.remove(op)
	d.startReady()
	if d.idle() {
		d.whenIdle.Wake()
	}
}
