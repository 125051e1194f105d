package loop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/tickloop/tickloop/internal/errtree"
)

var (
	// ErrClosed means that the loop is closed or closing.
	ErrClosed = errors.New("loop: closed")
	// ErrRunning is returned by the Run methods and by Close while the loop runs.
	ErrRunning = errors.New("loop: already running")
	// ErrStopped means that Stop was called before or during RunTask or RunFor.
	ErrStopped = errors.New("loop: stopped")
	// ErrBacklog is matched by the error for work refused because its queue is full.
	ErrBacklog = errors.New("loop: backlog is full")
	// ErrDeadlock is matched by RunTask's error when, under autojump, nothing is
	// left that could wake a task. That error's text says where each one waits.
	ErrDeadlock = errors.New("loop: deadlock")
	// ErrElapsed is the result of a timeout that ran out. It is a net.Error whose
	// Timeout is true, and matches context.DeadlineExceeded and os.ErrDeadlineExceeded.
	ErrElapsed error = elapsedError{}
)

type elapsedError struct{}

func (elapsedError) Error() string   { return "deadline has elapsed" }
func (elapsedError) Timeout() bool   { return true }
func (elapsedError) Temporary() bool { return true }
func (elapsedError) Is(target error) bool {
	return target == context.DeadlineExceeded || target == os.ErrDeadlineExceeded
}

// These are the results of tasks that did not return. They go to waiters but not
// to the error handler, since whoever runs the loop already knows the cause.
var (
	errGoexit     = errors.New("loop: ended by runtime.Goexit")
	errUnwound    = fmt.Errorf("%w: the task was unwound", closedError{})
	errNotStarted = fmt.Errorf("%w: the task was not started", closedError{})
)

// A closedError matches ErrClosed, but can be told from an ErrClosed that a task returned.
type closedError struct{}

func (closedError) Error() string        { return ErrClosed.Error() }
func (closedError) Is(target error) bool { return target == ErrClosed }

// A PanicError is a panic that was caught, with the stack at which it was raised.
type PanicError struct {
	Value any
	Stack []byte
}

// NewPanicError returns the error for a recovered value. Call it from the deferred
// function that recovered it, where the stack is still that of the panic.
func NewPanicError(value any) *PanicError { return &PanicError{value, debug.Stack()} }

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v\n\n%s", e.Value, e.Stack) }

// Unwrap returns Value if it is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// everyLeaf reports whether match holds for all the causes at the bottom of err. A panic never matches.
func everyLeaf(err error, match func(error) bool) bool {
	return errtree.EveryLeaf[*PanicError](err, match)
}

func isCanceled(err error) bool { return errors.Is(err, context.Canceled) }

func isAbruptEnd(err error) bool { return err == errGoexit || isClosedError(err) }

func isClosedError(err error) bool { return err == closedError{} }

func isPanic(err error) bool {
	_, ok := errors.AsType[*PanicError](err)
	return ok
}

// join is errors.Join, except that a lone error comes back as it is.
func join(errs ...error) error {
	var lone error
	for _, err := range errs {
		if err != nil && lone != nil {
			return errors.Join(errs...)
		} else if err != nil {
			lone = err
		}
	}
	return lone
}

// withContextError adds ctx's error to a task's cancellation if ctx's deadline was the cause.
func withContextError(ctx context.Context, cancellation error) error {
	if err := ctx.Err(); err != nil && err != context.Canceled {
		return fmt.Errorf("%w: %w", err, cancellation)
	}
	return cancellation
}

// maxUnhandled bounds the errors kept for Run or Close to return. Later ones are counted.
const maxUnhandled = 100

// A reporter routes the errors that nobody receives.
type reporter struct {
	handler   func(error)
	handling  bool
	unhandled []error
	omitted   int
}

// Report passes err, unless it is nil, to the error handler. With no handler
// it ends the current or next Run call, which returns it.
func (l *Loop) Report(err error) {
	l.mustBeOnLoop()
	l.errors.report(err)
}

// reportPanic must be deferred directly.
func (l *Loop) reportPanic() {
	if value := recover(); value != nil {
		l.Report(NewPanicError(value))
	}
}

func (r *reporter) report(err error) {
	switch {
	case err == nil:
	case r.handler == nil || r.handling:
		r.keep(err)
	default:
		r.handling = true
		defer func() {
			r.handling = false
			if value := recover(); value != nil {
				r.keep(join(err, NewPanicError(value)))
			}
		}()
		r.handler(err)
	}
}

// keep stores err for the Run call or Close to return.
func (r *reporter) keep(err error) {
	if len(r.unhandled) < maxUnhandled {
		r.unhandled = append(r.unhandled, err)
	} else {
		r.omitted++
	}
}

func (r *reporter) pending() bool { return len(r.unhandled) > 0 }

// take returns and forgets the unhandled errors.
func (r *reporter) take() error {
	if r.omitted > 0 {
		r.unhandled = append(r.unhandled, fmt.Errorf("loop: and %d more errors", r.omitted))
	}
	err := join(r.unhandled...)
	r.unhandled, r.omitted = nil, 0
	return err
}
