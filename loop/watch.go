package loop

import "github.com/tickloop/tickloop/poller"

// A Watch calls a function while a descriptor is ready.
type Watch struct {
	watcher *watcher
	fn      func(ready poller.Interest) // nil once closed
	fd      int32
	want    poller.Interest
	ready   poller.Interest // in the last poll that had an event for it
}

// Watch calls fn in each turn in which fd is ready in a direction that want
// names. An error or hang-up counts as ready. It fails for a regular file, and
// for a descriptor that is watched already. The descriptor stays the caller's,
// who should close the Watch before the descriptor.
func (l *Loop) Watch(fd int, want poller.Interest, fn func(ready poller.Interest)) (*Watch, error) {
	mustHaveFunc("Watch", fn != nil)
	if l.Closed() {
		return nil, ErrClosed
	}
	return l.watcher.add(fd, want, fn)
}

// Set changes the directions that are watched; zero suspends the Watch. It makes
// no system call if they are the same. On a closed Watch it returns ErrClosed.
func (w *Watch) Set(want poller.Interest) error {
	if w.fn == nil {
		return ErrClosed
	}
	return w.watcher.set(w, want)
}

// Close ends the calls, even for an event of the current turn. It is idempotent.
func (w *Watch) Close() error {
	if w.fn == nil {
		return nil
	}
	return w.watcher.remove(w)
}

// callWatch is call for the function of a Watch.
func (l *Loop) callWatch(w *Watch, ready poller.Interest) {
	defer l.reportPanic()
	l.watchdog.step(w.fn)
	w.fn(ready)
}
