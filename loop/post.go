package loop

import "sync/atomic"

// Post queues fn to run on the loop. Any goroutine may call it. It never blocks,
// and one sender's functions run in the order posted. If it returns nil, fn runs,
// during Close at the latest. Otherwise the error is ErrClosed or matches ErrBacklog.
func (l *Loop) Post(fn func()) error {
	mustHaveFunc("Post", fn != nil)
	return l.inbox.post(fn)
}

// Notice returns a function, notify, that has fn run on the loop. Any goroutine
// may call either. Unlike Post, notify works with a full backlog and during Close.
// In return, the calls that come before fn has started are merged into one. A
// library's goroutine uses it to hand back a result that must not be lost.
func (l *Loop) Notice(fn func()) (notify func()) {
	mustHaveFunc("Notice", fn != nil)
	var queued atomic.Bool
	run := func() {
		queued.Swap(false) // unlike a Store, this orders the merged calls before fn
		fn()
	}
	return func() {
		if !queued.Swap(true) {
			l.inbox.notify(run)
		}
	}
}

// runPosted is the phase of a turn that runs the posted functions.
func (l *Loop) runPosted() {
	l.inbox.takeBatch()
	for fn := l.inbox.next(); fn != nil; fn = l.inbox.next() {
		l.call(fn)
	}
}
