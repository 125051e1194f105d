package loopos

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/loop"
)

// reapTimeout bounds, in real time, how long a closing loop waits for the children it has killed.
const reapTimeout = 5 * time.Second

// A childSet holds the running children of one loop.
type childSet struct {
	inner      env.Loop
	running    container.List[*Process]
	delivering container.List[*lineWriter] // those with lines left for a later turn
	closed     chan struct{}
	reaping    atomic.Bool // close is waiting for the children's last output
}

func childrenOf(l *loop.Loop) *childSet { return loop.Local(l, newChildSet) }

func newChildSet(l *loop.Loop) *childSet {
	s := &childSet{inner: *loop.Local[env.Loop](l, nil), closed: make(chan struct{})}
	if l.Closed() {
		close(s.closed)
	} else {
		s.inner.AtClose(env.SocketsAndChildren, s.close)
	}
	return s
}

// afterLines calls fn once the lines that a child has written so far are delivered.
// It also waits for every writer from Lines that is written to directly, since one
// of those may be behind a wrapper that the child writes to.
func (s *childSet) afterLines(child *streams, fn func()) {
	pending := 1
	done := func() {
		pending--
		if pending == 0 {
			fn()
		}
	}
	for w := range s.delivering.All() {
		if w.child == nil || w.child == child {
			pending++
			w.afterDelivery(done)
		}
	}
	done()
}

// close kills and reaps the children. It blocks the loop instead of starting a
// task, so that it works even when the loop's close timeout has been used up.
func (s *childSet) close() error {
	s.reaping.Store(true)
	defer s.reaping.Store(false)
	close(s.closed)
	var errs []error
	for p := range s.running.All() {
		errs = append(errs, p.signalIfAlive(os.Kill))
	}
	timeout, stop := realtime.After(reapTimeout)
	defer stop()
	for p := range s.running.All() {
		select {
		case <-p.reaped:
		case <-timeout:
		}
		if !isClosed(p.reaped) {
			errs = append(errs, fmt.Errorf("loopos: Close left %s: it has not exited, or its Stdout or Stderr blocks", p.name))
		}
	}
	return errors.Join(errs...)
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
