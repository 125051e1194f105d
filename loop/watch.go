package loop

import (
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/poller"
)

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
	l.mustBeOnLoop()
	misuse.MustHaveFunc("loop: Watch", fn != nil)
	if l.closer.refusesWatches() {
		return nil, ErrClosed
	}
	return l.watcher.add(fd, want, fn)
}

// Set changes the directions that are watched; zero suspends the Watch. It makes
// no system call if they are the same. On a closed Watch it returns ErrClosed.
func (w *Watch) Set(want poller.Interest) error {
	w.watcher.loop.mustBeOnLoop()
	if w.fn == nil {
		return ErrClosed
	}
	return w.watcher.set(w, want)
}

// Close ends the calls, even for an event of the current turn. It is idempotent.
func (w *Watch) Close() error {
	w.watcher.loop.mustBeOnLoop()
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

// maxSkippedPolls is how many turns in a row may go without a kernel poll while work is ready.
const maxSkippedPolls = 8

// The watcher owns the poller and the table of watches.
type watcher struct {
	loop    *Loop
	poller  *poller.Poller // opened at its first use
	lender  *watcher       // a guest has no poller, and its host watches each descriptor for it
	byFD    []*Watch
	total   atomic.Int64
	armed   int            // watches with some interest
	skipped int            // polls since the last one
	unread  bool           // a poll in the middle of this turn found events
	events  []poller.Event // the poller's own slice, from its last Wait
}

// count returns the number of watches. Any goroutine may call it.
func (ws *watcher) count() int { return int(ws.total.Load()) }

// active reports whether a poll could find an event.
func (ws *watcher) active() bool { return ws.armed > 0 }

func (ws *watcher) add(fd int, want poller.Interest, fn func(poller.Interest)) (*Watch, error) {
	switch {
	case fd < 0 || fd != int(int32(fd)):
		return nil, fmt.Errorf("loop: Watch: %d is not a descriptor", fd)
	case fd < len(ws.byFD) && ws.byFD[fd] != nil:
		return nil, fmt.Errorf("loop: Watch: descriptor %d is watched already", fd)
	}
	if err := ws.openPoller(); err != nil {
		return nil, err
	}
	if err := ws.growTable(fd); err != nil {
		return nil, err
	}
	w := &Watch{watcher: ws, fn: fn, fd: int32(fd)}
	if err := ws.register(w, want); err != nil {
		return nil, err
	}
	ws.byFD[fd] = w
	ws.total.Add(1)
	return w, nil
}

// register gives a new Watch to the poller, or to the lender.
func (ws *watcher) register(w *Watch, want poller.Interest) (err error) {
	if ws.lender != nil {
		_, err = ws.lender.add(int(w.fd), want, w.relay())
	} else {
		err = ws.openPoller()
	}
	if err == nil {
		err = ws.set(w, want)
	}
	if err == nil && ws.lender == nil {
		ws.loop.config.Grace.AddUnknownPeer()
	}
	return err
}

func (ws *watcher) set(w *Watch, want poller.Interest) error {
	if want == w.want {
		return nil
	}
	var err error
	if ws.lender != nil {
		err = ws.lender.set(ws.lender.byFD[w.fd], want)
	} else {
		err = ws.poller.Set(int(w.fd), want)
	}
	if err != nil {
		return err
	}
	if w.want == 0 {
		ws.armed++
	} else if want == 0 {
		ws.armed--
	}
	w.want = want
	return nil
}

func (ws *watcher) remove(w *Watch) error {
	err := ws.set(w, 0)
	if ws.lender != nil {
		err = join(err, ws.lender.remove(ws.lender.byFD[w.fd]))
	}
	w.fn, ws.byFD[w.fd] = nil, nil
	ws.total.Add(-1)
	return err
}

func (ws *watcher) openPoller() (err error) {
	if ws.poller == nil {
		ws.poller, err = poller.New()
	}
	return err
}

// growTable makes room for fd. It checks that fd is open first, so that a wrong number allocates nothing.
func (ws *watcher) growTable(fd int) error {
	if fd < len(ws.byFD) {
		return nil
	}
	if err := syscall.Fstat(fd, new(syscall.Stat_t)); err != nil {
		return fmt.Errorf("loop: Watch: descriptor %d: %w", fd, err)
	}
	ws.byFD = slices.Grow(ws.byFD, fd+1-len(ws.byFD))
	ws.byFD = ws.byFD[:cap(ws.byFD)]
	return nil
}

func (ws *watcher) maySkipPoll() bool {
	ws.skipped++
	return ws.skipped <= maxSkippedPolls
}

// poll gathers the events that are there now, and reports whether there were none.
func (ws *watcher) poll() (quiet bool) { return ws.armed == 0 || ws.wait(0) }

// hasEvents is a poll in the middle of a turn. It keeps no event, as the next turn's poll finds them again.
// So once it has found one it polls no more in that turn: each poll costs as much as there are events.
func (ws *watcher) hasEvents() bool {
	if ws.lender != nil {
		return ws.armed > 0 && ws.lender.hasEvents()
	}
	if !ws.unread {
		ws.unread = !ws.poll()
		ws.events = nil
	}
	return ws.unread
}

// wait gathers events for up to d, and reports whether it found none.
func (ws *watcher) wait(d time.Duration) (quiet bool) {
	events, err := ws.poller.Wait(d)
	ws.skipped, ws.events = 0, events
	quiet = ws.check(err)
	for _, e := range events {
		if w := ws.byFD[e.FD]; w != nil {
			w.ready, quiet = e.Ready, false
		}
	}
	return quiet
}

// interrupt ends a wait. Any goroutine may call it.
func (ws *watcher) interrupt() { ws.poller.Wake() }

// check ends the Run call on an error of the poller. That bypasses the error
// handler, since a loop that cannot wait would only spin.
func (ws *watcher) check(err error) (ok bool) {
	if err != nil {
		ws.loop.errors.keep(err)
	}
	return err == nil
}

// mustDispatch reports whether a poll has found events since the last dispatch.
func (ws *watcher) mustDispatch() bool { return len(ws.events) > 0 || ws.unread }

// dispatch calls the functions of the watches that were found ready.
//
// It takes the readiness from the Watch and not from the event, since an earlier
// callback may close one descriptor and watch another with the same number.
func (ws *watcher) dispatch() {
	events := ws.events
	ws.events, ws.unread = nil, false
	for _, e := range events {
		if w := ws.byFD[e.FD]; w != nil && w.ready&w.want != 0 {
			ws.loop.callWatch(w, w.ready&w.want)
		}
	}
}

func (ws *watcher) close() error {
	for _, w := range ws.byFD {
		if w != nil {
			_ = ws.remove(w) // closing the poller forgets it in any case
		}
	}
	if ws.poller == nil {
		return nil
	}
	return ws.poller.Close()
}
