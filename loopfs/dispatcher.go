package loopfs

import (
	"context"
	"errors"
	"io/fs"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/kernel/files"
	"github.com/tickloop/tickloop/loop"
)

// maxSpareOperations bounds the operations that a loop keeps for reuse.
const maxSpareOperations = 64

// A dispatcher passes one loop's file calls to its disk, and wakes the tasks that wait for them.
type dispatcher struct {
	loop      *loop.Loop
	inner     env.Loop
	disk      disk.Disk
	open      container.List[*File]
	active    int        // operations that have started and are not done
	whenIdle  loop.Waker // woken when active falls to zero
	hooked    bool       // the loop will call closeFiles
	spare     container.FreeList[*operation]
	tempFiles int // the names that ReplaceFile has tried
}

// An operation is one call to the disk.
type operation struct {
	disk.Call
	node   container.Node[*operation] // in its file's calls
	file   *File                      // that it is about, or that it opened
	waiter loop.Waker                 // zero if no task waits for it
	done   bool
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
		return d
	})
}

// call makes a request that is about no open file.
func call(t *loop.Task, request *disk.Request) result {
	return dispatcherOf(t.Loop()).call(t, nil, request)
}

// call makes a request about f, which may be nil, and waits for its result. If t is
// cancelled it makes only a Close. Unlike other waits it does not yield first, because
// another task's later call could then overtake it.
func (d *dispatcher) call(t *loop.Task, f *File, request *disk.Request) (r result) {
	if request.Op != disk.Close && cancelled(t) {
		r.Err = t.CheckpointFor(nil)
		return r
	}
	var op *operation
	_ = t.Shield(func() error { // nothing can cancel this wait
		op = d.newOperation(f, request)
		op.waiter = t.Waker()
		d.start(op)
		for _ = t.Park(); !op.done; _ = t.Park() { // the caller may hold the same Waker, and wake it
			op.waiter = t.Waker()
		}
		return nil
	})
	r.Result, r.file = op.Result, op.file
	*op = operation{Call: disk.Call{Done: op.Done}}
	d.spare.Put(op, maxSpareOperations)
	return r
}

func cancelled(t *loop.Task) bool { return t.IsCancellation(context.Canceled) }

func (d *dispatcher) newOperation(f *File, request *disk.Request) *operation {
	op, ok := d.spare.Get()
	if !ok {
		fresh := new(operation)
		fresh.Done = func() { d.finish(fresh) }
		op = fresh
	}
	op.Request, op.file = *request, f
	return op
}

// start passes op to the disk, or queues it behind the other calls on its file.
func (d *dispatcher) start(op *operation) {
	d.hookClose()
	d.active++
	if f := op.file; f != nil {
		f.closed = f.closed || op.Op == disk.Close
		f.calls.Push(&op.node, op)
		if f.calls.Len() > 1 {
			return
		}
	}
	d.disk.Start(&op.Call)
}

// finish runs on the loop once op has its result.
func (d *dispatcher) finish(op *operation) {
	op.done = true
	op.waiter.Wake()
	d.active--
	if d.active == 0 {
		d.whenIdle.Wake()
	}
	if op.Opened != nil {
		op.file = &File{dispatcher: d, name: op.Name, handle: op.Opened}
		d.open.Push(&op.file.node, op.file)
	} else if f := op.file; f != nil {
		if op.Op == disk.Close {
			d.open.Remove(&f.node)
		}
		f.calls.Remove(&op.node)
		if f.calls.Len() > 0 {
			d.disk.Start(&f.calls.Front().Value.Call)
		}
	}
	if op.waiter == (loop.Waker{}) {
		d.loop.Report(op.Err)
	}
}

// hookClose has the loop close the files that are left.
func (d *dispatcher) hookClose() {
	if !d.hooked {
		d.hooked = true
		d.inner.AtClose(env.Files, d.closeFiles)
		d.inner.AtClose(env.Leftovers, d.abandon)
	}
}

// closeFiles starts a task that closes the open files on helpers, and keeps the loop
// turning until every call is done. Past the close timeout that task is unwound, or never starts.
func (d *dispatcher) closeFiles() error {
	if d.open.Len() > 0 || d.active > 0 {
		d.loop.Go(func(t *loop.Task) error {
			t.SetName("loopfs: closing files")
			for f := range d.open.All() {
				if !f.closed {
					request := f.closeRequest()
					d.start(d.newOperation(f, &request))
				}
			}
			return t.Shield(func() error { return d.waitUntilIdle(t) })
		})
	}
	return nil
}

func (d *dispatcher) waitUntilIdle(t *loop.Task) error {
	for d.active > 0 {
		d.whenIdle = t.Waker()
		if err := t.Park(); err != nil {
			return err
		}
	}
	return nil
}

// abandon gives up on the calls that outlasted the close timeout, and closes the remaining files directly.
func (d *dispatcher) abandon() error {
	errs := []error{d.disk.Abandon()}
	d.hooked, d.active = false, 0
	for f := range d.open.All() {
		d.open.Remove(&f.node)
		f.closed = true
		if err := f.handle.Close(); !errors.Is(err, fs.ErrClosed) { // a helper may have closed it
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
