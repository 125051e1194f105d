package loopfs

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/loop"
)

// closing is a dispatcher's part in Loop.Close.
type closing struct {
	hooked   bool       // the loop will call closeFiles and abandon
	whenIdle loop.Waker // woken when no call is worth waiting for
	hung     int        // the running calls that have outlasted the close timeout once already
	givenUp  givenUp
}

// maxNamedCalls bounds the calls that the error of a givenUp names.
const maxNamedCalls = 8

// givenUp counts the calls whose results a closing loop did not wait for.
type givenUp struct {
	count int
	names []string
}

func (g *givenUp) add(op *operation) {
	if op.givenUp {
		return
	}
	op.givenUp = true
	g.count++
	if g.count <= maxNamedCalls {
		g.names = append(g.names, fmt.Sprintf("%v %q", op.Op, op.Name))
	} else if g.count == maxNamedCalls+1 {
		g.names = append(g.names, "...")
	}
}

func (g *givenUp) err() error {
	if g.count == 0 {
		return nil
	}
	return fmt.Errorf("loopfs: Close gave up on %d of the file calls: %s", g.count, strings.Join(g.names, ", "))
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
// turning until every call is done or has hung. Past the close timeout that task is unwound, or never starts.
func (d *dispatcher) closeFiles() error {
	if d.open.Len() > 0 || d.queue.unfinished.Len() > 0 {
		d.loop.Go(func(t *loop.Task) error {
			t.SetName("loopfs: closing files")
			for f := range d.open.All() {
				if !f.closed {
					d.closeUnawaited(f)
				}
			}
			return t.Shield(func() error { return d.waitUntilIdle(t) })
		}).OnDone(func(struct{}, error) {}) // if it does not get to end, abandon reports what is lost
	}
	return nil
}

// closeUnawaited closes f with no task to take the result.
func (d *dispatcher) closeUnawaited(f *File) {
	d.submit(d.newOperation(f, &disk.Request{Op: disk.Close}))
}

// idle reports whether every unfinished call has hung, or is queued behind one that has.
func (d *dispatcher) idle() bool { return d.queue.running == d.hung }

func (d *dispatcher) waitUntilIdle(t *loop.Task) error {
	for !d.idle() {
		d.whenIdle = t.Waker()
		if err := t.Park(); err != nil {
			return err
		}
	}
	return nil
}

// disown is for an operation whose task is being unwound. It must not begin now,
// since the task's deferred calls may reuse its buffer, and its failure must not go unseen.
func (d *dispatcher) disown(op *operation) {
	op.awaited, op.waiter = false, loop.Waker{}
	switch {
	case op.canWithdraw():
		d.givenUp.add(op)
		d.remove(op)
	case op.state == running:
		d.givenUp.add(op)
		d.hung++
	case op.state == done && op.mayWrite() && !d.inner.Process().Down():
		d.inner.AddCloseError(op.Err)
	}
}

// abandon gives up on the calls that outlasted the close timeout, and closes the remaining files directly.
func (d *dispatcher) abandon() error {
	for op := range d.queue.unfinished.All() {
		if op.state == running || op.Op != disk.Close { // a queued Close is made below
			d.givenUp.add(op)
		}
		d.queue.remove(op)
	}
	errs := []error{d.givenUp.err(), d.disk.Abandon()}
	d.closing = closing{}
	for f := range d.open.All() {
		d.open.Remove(&f.node)
		f.closed = true
		if err := f.handle.Close(); !errors.Is(err, fs.ErrClosed) { // a helper may have closed it
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
