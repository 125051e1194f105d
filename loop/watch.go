package loop

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/poller"
)

// maxSkippedPolls is how many turns in a row may go without a kernel poll while work is ready.
const maxSkippedPolls = 8

// The watcher owns the poller and the table of watches.
type watcher struct {
	poller  *poller.Poller // opened at its first use
	byFD    []*Watch
	armed   int // watches with some interest
	skipped int
	events  []watchEvent
}

// A watchEvent names a Watch and not a descriptor, since a callback earlier in
// the turn may close one and open another with the same number.
type watchEvent struct {
	watch *Watch
	ready poller.Interest
}

// A Watch calls a function while a descriptor is ready.
type Watch struct {
	loop *Loop
	fn   func(ready poller.Interest) // nil once closed
	fd   int32
	want poller.Interest
}

// Watch calls fn in each turn in which fd is ready in a direction that want
// names. An error or hang-up counts as ready. It fails for a regular file, and
// for a descriptor that is watched already. The descriptor stays the caller's,
// who should close the Watch first.
func (l *Loop) Watch(fd int, want poller.Interest, fn func(ready poller.Interest)) (*Watch, error) {
	mustHaveFunc("Watch", fn != nil)
	switch {
	case l.closer.finished:
		return nil, ErrClosed
	case fd < 0 || fd != int(int32(fd)):
		return nil, fmt.Errorf("loop: Watch: %d is not a descriptor", fd)
	case fd < len(l.io.byFD) && l.io.byFD[fd] != nil:
		return nil, fmt.Errorf("loop: Watch: descriptor %d is watched already", fd)
	}
	if err := l.io.open(); err != nil {
		return nil, err
	}
	if err := l.io.cover(fd); err != nil {
		return nil, err
	}
	w := &Watch{loop: l, fn: fn, fd: int32(fd)}
	if err := w.Set(want); err != nil {
		return nil, err
	}
	l.io.byFD[w.fd] = w
	l.gauges.watches.Add(1)
	return w, nil
}

// Set changes the directions that are watched; zero suspends the Watch. It makes
// no system call if they are the same. On a closed Watch it returns ErrClosed.
func (w *Watch) Set(want poller.Interest) error {
	if w.fn == nil {
		return ErrClosed
	}
	if want == w.want {
		return nil
	}
	io := &w.loop.io
	if err := io.poller.Set(int(w.fd), want); err != nil {
		return err
	}
	if w.want == 0 {
		io.armed++
	} else if want == 0 {
		io.armed--
	}
	w.want = want
	return nil
}

// Close ends the calls, even for an event of the current turn. It is idempotent.
func (w *Watch) Close() error {
	if w.fn == nil {
		return nil
	}
	err := w.Set(0)
	w.fn = nil
	w.loop.io.byFD[w.fd] = nil
	w.loop.gauges.watches.Add(-1)
	return err
}

func (io *watcher) open() (err error) {
	if io.poller == nil {
		io.poller, err = poller.New()
	}
	return err
}

// cover extends the table to fd, unless that is only a large number.
func (io *watcher) cover(fd int) error {
	if fd < len(io.byFD) {
		return nil
	}
	if err := syscall.Fstat(fd, new(syscall.Stat_t)); err != nil {
		return fmt.Errorf("loop: Watch: descriptor %d: %w", fd, err)
	}
	io.byFD = slices.Grow(io.byFD, fd+1-len(io.byFD))
	io.byFD = io.byFD[:cap(io.byFD)]
	return nil
}

func (io *watcher) maySkip() bool {
	io.skipped++
	return io.skipped <= maxSkippedPolls
}

// gather polls for up to d, and reports whether it found nothing.
func (l *Loop) gather(d time.Duration) (quiet bool) {
	io := &l.io
	events, err := io.poller.Wait(d)
	if err != nil {
		l.failPolling(err)
	}
	io.skipped, io.events = 0, io.events[:0]
	for _, e := range events {
		if w := io.byFD[e.FD]; w != nil {
			io.events = append(io.events, watchEvent{w, e.Ready})
		}
	}
	return err == nil && len(io.events) == 0
}

func (l *Loop) runIO() {
	if len(l.io.events) > 0 || l.sim != nil {
		l.runEvents()
	}
}

func (l *Loop) runEvents() {
	if l.sim != nil {
		l.call(l.sim.IO)
	}
	events := l.io.events
	l.io.events = events[:0]
	for _, e := range events {
		if ready := e.ready & e.watch.want; ready != 0 && e.watch.fn != nil {
			l.dispatch(e.watch, ready)
		}
	}
	clear(events)
}

func (l *Loop) dispatch(w *Watch, ready poller.Interest) {
	defer l.reportPanic()
	l.watchdog.step()
	w.fn(ready)
}

func (io *watcher) close() error {
	for _, w := range io.byFD {
		if w != nil {
			_ = w.Close() // closing the poller forgets it in any case
		}
	}
	if io.poller == nil {
		return nil
	}
	return io.poller.Close()
}
