package loopfs

import (
	"io"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/loop"
)

// bytesPerCheckpoint is how much of a read that did not suspend counts as one of a task's waits.
const bytesPerCheckpoint = 32 << 10

// taskForCache returns the running task if it may use f.cached now, and else nil.
// That is when a call would begin at once.
func (f *File) taskForCache() *loop.Task {
	if f == nil || f.cached == nil || f.closed || f.calls.Len() > 0 {
		return nil
	}
	if t := f.dispatcher.loop.Current(); t != nil && !cancelled(t) {
		return t
	}
	return nil
}

// shareTurn follows a read of n bytes that did not suspend t, so that a run of such
// reads starves no other task. This one is finished, so a cancellation is left for the next.
func shareTurn(t *loop.Task, n int) {
	for range 1 + (n-1)/bytesPerCheckpoint {
		_ = t.CheckpointFor(nil)
	}
}

// sendableOf is the function of disk.Sendables.
func (d *dispatcher) sendableOf(r io.Reader) disk.Sendable {
	if f, _ := r.(*File); f != nil && f.dispatcher == d && f.cached != nil {
		return (*sendableFile)(f)
	}
	return nil
}

// A sendableFile lets a send go ahead only when a cached Read could.
type sendableFile File

func (f *sendableFile) Unsent() int64 {
	if (*File)(f).taskForCache() == nil {
		return 0
	}
	return f.cached.Unsent()
}

func (f *sendableFile) PrepareSend(size int) (fd int, ok bool) {
	if (*File)(f).taskForCache() == nil {
		return 0, false
	}
	return f.cached.PrepareSend(size)
}
