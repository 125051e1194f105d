package loop

import (
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/traceback"
)

// unreadFailures holds the errors that wait in futures. One is logged when nobody can ask
// for it any more: when its future is collected, or else when the loop closes.
// It points to no loop, so that the runtime's cleanups keep none alive.
type unreadFailures struct {
	mu       sync.Mutex
	inOrder  container.List[unreadFailure]
	byFuture map[weak.Pointer[outcome]]*container.Node[unreadFailure]
}

type unreadFailure struct {
	err  error
	code traceback.Code // of the task or job
}

func (f unreadFailure) log() {
	slog.Error("loop: nobody looked at the failure in a future", "error", f.err, "function", f.code.String())
}

func (u *unreadFailures) add(o *outcome, code traceback.Code) {
	key := weak.Make(o)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byFuture == nil {
		u.byFuture = map[weak.Pointer[outcome]]*container.Node[unreadFailure]{}
	}
	o.unread, u.byFuture[key] = true, u.inOrder.Add(unreadFailure{o.err, code})
	runtime.AddCleanup(o, u.collected, key)
}

// remove returns nil if the failure has been read or logged.
func (u *unreadFailures) remove(key weak.Pointer[outcome]) *container.Node[unreadFailure] {
	node := u.byFuture[key]
	if node != nil {
		delete(u.byFuture, key)
		u.inOrder.Remove(node)
	}
	return node
}

func (u *unreadFailures) read(o *outcome) {
	u.mu.Lock()
	defer u.mu.Unlock()
	o.unread = false
	u.remove(weak.Make(o))
}

// collected logs under the lock, so that Close does not return ahead of it.
func (u *unreadFailures) collected(key weak.Pointer[outcome]) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if node := u.remove(key); node != nil {
		node.Value.log()
	}
}

// logAll logs and forgets the failures that are left.
func (u *unreadFailures) logAll() {
	u.mu.Lock()
	left := slices.Collect(u.inOrder.All())
	u.inOrder, u.byFuture = container.List[unreadFailure]{}, nil
	u.mu.Unlock()
	for _, f := range left {
		f.log()
	}
}

// maxNamedLosses is how many lost tasks an error names.
const maxNamedLosses = 10

// A lostTask is one that the loop unwound or did not start.
type lostTask struct {
	result *outcome
	code   traceback.Code
}

// noteIfLost keeps a task that has ended with err for Close to report, and says whether it did.
func (o *outcome) noteIfLost(err error, code traceback.Code) bool {
	l := o.loop
	if !everyLeaf(err, isClosedError) || l.closer.done() {
		return false
	}
	l.closer.lost = append(l.closer.lost, lostTask{o, code})
	return true
}

// reportLostTasks adds to the result of Close the lost tasks whose futures told nobody.
func (l *Loop) reportLostTasks() {
	var unwound, notStarted []traceback.Code
	for _, t := range l.closer.lost {
		switch {
		case t.result.expected:
		case t.result.err == errNotStarted:
			notStarted = append(notStarted, t.code)
		default:
			unwound = append(unwound, t.code)
		}
	}
	l.closer.lost = nil
	process := (*moduleView)(l).Process()
	if len(unwound) > 0 {
		process.ReportLeft(lossError("were unwound before they had ended", unwound))
	}
	if len(notStarted) > 0 && !process.Down() {
		l.closer.addError(lossError("were not started, as the close timeout had run out", notStarted))
	}
}

func lossError(what string, tasks []traceback.Code) error {
	var names []string
	for _, code := range tasks[:min(len(tasks), maxNamedLosses)] {
		names = append(names, code.String())
	}
	return fmt.Errorf("%w: %d of its tasks %s: %s", ErrClosed, len(tasks), what, strings.Join(names, ", "))
}
