package loopsync

import "github.com/tickloop/tickloop/loop"

// Recv waits for a value from an ordinary Go channel without blocking the loop.
// It returns ErrClosed if ch is closed. If it is cancelled it has taken nothing.
// Tasks that wait on the same channel are served in no particular order.
//
// While it waits, a fake clock goes on jumping, though never past a value that
// has been sent. To keep it from jumping while the sender works, use Loop.Hold.
func Recv[T any](t *loop.Task, ch <-chan T) (T, error) {
	var zero T
	if err := t.CheckpointFor(nil); err != nil {
		return zero, err
	}
	if now := (relay[T]{ch: ch}); now.try() {
		return now.value, now.err
	}
	r := &relay[T]{ch: ch}
	if err := r.wait(t); !r.got && !r.try() {
		return zero, err
	}
	return r.value, r.err
}

// A relay waits for one value on a goroutine.
type relay[T any] struct {
	ch    <-chan T
	value T
	err   error
	got   bool

	ask   chan chan struct{} // closed to end the goroutine
	ended chan struct{}
}

// wait returns once the goroutine has ended, with or without a value.
func (r *relay[T]) wait(t *loop.Task) error {
	l := t.Loop()
	r.ask, r.ended = make(chan chan struct{}), make(chan struct{})
	var arrived Event
	go r.listen(l.Notice(arrived.Set))
	defer l.KeepAlive("loopsync.Recv")()
	defer l.AddTransitCheck("loopsync.Recv", r.hasValue)()
	defer func() {
		close(r.ask)
		<-r.ended
	}()
	return arrived.Wait(t)
}

func (r *relay[T]) listen(ring func()) {
	defer close(r.ended)
	for !r.got {
		select {
		case v, ok := <-r.ch:
			r.take(v, ok)
		case nothingYet, open := <-r.ask:
			if !open {
				return
			}
			if !r.try() {
				close(nothingYet)
			}
		}
	}
	ring()
}

// hasValue asks the goroutine, which may have been handed a value and not have run yet.
func (r *relay[T]) hasValue() bool {
	nothingYet := make(chan struct{})
	select {
	case r.ask <- nothingYet:
	case <-r.ended:
	}
	select {
	case <-nothingYet:
		return false
	case <-r.ended:
		return true
	}
}

func (r *relay[T]) try() bool {
	select {
	case v, ok := <-r.ch:
		r.take(v, ok)
	default:
	}
	return r.got
}

func (r *relay[T]) take(v T, ok bool) {
	r.value, r.got = v, true
	if !ok {
		r.err = ErrClosed
	}
}
