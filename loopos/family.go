package loopos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

// reapTimeout bounds, in real time, how long a closing loop waits for the children it has killed.
const reapTimeout = 5 * time.Second

// A family is the children of one loop.
type family struct {
	children container.List[*Process]
	closed   chan struct{}
}

func familyOf(l *loop.Loop) *family { return loop.Local(l, newFamily) }

func newFamily(l *loop.Loop) *family {
	f := &family{closed: make(chan struct{})}
	if l.Closed() {
		close(f.closed)
	} else {
		l.OnClose(f.close)
	}
	return f
}

// close kills and reaps the children. It blocks the loop instead of starting a
// task, so that it works even when the loop's close timeout has been used up.
func (f *family) close() error {
	close(f.closed)
	var errs []error
	for p := range f.children.All() {
		errs = append(errs, p.signalIfAlive(os.Kill))
	}
	patience, cancel := context.WithTimeout(context.Background(), reapTimeout)
	defer cancel()
	for p := range f.children.All() {
		select {
		case <-p.reaped:
		case <-patience.Done():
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
