package loopfs

import (
	"errors"
	"io/fs"

	"github.com/tickloop/tickloop/loop"
)

// hookClose has the loop close the files that are left. A hook that is added by
// another runs in the next round, so files stay open for the tasks that the user's
// own OnClose functions start.
func (d *dispatcher) hookClose() {
	if !d.hooked {
		d.hooked = true
		d.loop.OnClose(func() error {
			d.loop.OnClose(d.closeFiles)
			return nil
		})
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
	d.loop.OnClose(d.abandon)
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
