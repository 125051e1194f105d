package loop

import "fmt"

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
	l.errors.report(err)
}

// reportPanic must be deferred directly.
func (l *Loop) reportPanic() {
	if value := recover(); value != nil {
		l.Report(newPanicError(value))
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
				r.keep(join(err, newPanicError(value)))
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
