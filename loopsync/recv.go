package loopsync

import (
	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

// Recv waits for a value from an ordinary Go channel without blocking the loop.
// It returns ErrClosed if ch is closed. If it is cancelled it has taken nothing.
// The tasks of one loop that wait on the same channel are served in the order they came.
//
// While it waits, a fake clock goes on jumping, though never past a value that
// has been sent. To keep it from jumping while the sender works, use Loop.Hold.
func Recv[T any](t *loop.Task, ch <-chan T) (v T, err error) {
	if err := t.CheckpointFor(nil); err != nil {
		return v, err
	}
	all := loop.Local(t.Loop(), newReceivers)
	rc, ok := all.byChannel[ch].(*receiver[T])
	if !ok {
		select {
		case v, open := <-ch:
			return received(v, open)
		default:
			rc = startReceiver(ch, all)
		}
	}
	r := new(request[T])
	if err := rc.wait(t, r); !r.served {
		return v, err
	}
	return received(r.value, r.open)
}

func received[T any](v T, open bool) (T, error) {
	if !open {
		return v, ErrClosed
	}
	return v, nil
}

// A receiver is a goroutine that receives from one channel, one value for each request.
type receiver[T any] struct {
	all   *receivers
	ch    <-chan T
	calls chan func() // closed to end the goroutine
	done  chan struct{}

	tasks int // owned by the loop: how many are in wait

	queue container.List[*request[T]] // owned by the goroutine: the requests not yet served
}

// A request is one Recv. The receiver's goroutine owns its result until wait returns.
type request[T any] struct {
	node         container.Node[*request[T]]
	notify       func()
	value        T
	open, served bool
}

func startReceiver[T any](ch <-chan T, all *receivers) *receiver[T] {
	rc := &receiver[T]{all: all, ch: ch, calls: make(chan func()), done: make(chan struct{})}
	all.add(ch, rc)
	go rc.run()
	return rc
}

func (rc *receiver[T]) stop() {
	rc.all.remove(rc.ch)
	close(rc.calls)
	<-rc.done
}

// wait keeps r in the queue until it is served or t is cancelled.
func (rc *receiver[T]) wait(t *loop.Task, r *request[T]) error {
	var arrived Event
	r.notify = t.Loop().Notice(arrived.Set)
	rc.tasks++
	rc.do(func() { rc.queue.Push(&r.node, r) })
	defer rc.leave(r)
	return arrived.Wait(t)
}

func (rc *receiver[T]) leave(r *request[T]) {
	rc.do(func() {
		if !rc.queue.Remove(&r.node) {
			rc.all.transit.Add(-1)
		}
	})
	rc.tasks--
	if rc.tasks == 0 {
		rc.stop()
	}
}

func (rc *receiver[T]) catchUp() { rc.do(func() {}) }

// do runs fn on the goroutine, after it has handed out the values sent so far.
func (rc *receiver[T]) do(fn func()) {
	rc.calls <- fn
	<-rc.done
}

func (rc *receiver[T]) run() {
	defer close(rc.done)
	for {
		select {
		case v, open := <-rc.source():
			rc.serve(v, open)
		case fn, ok := <-rc.calls:
			if !ok {
				return
			}
			rc.drainChannel()
			fn()
			rc.done <- struct{}{}
		}
	}
}

func (rc *receiver[T]) drainChannel() {
	for {
		select {
		case v, open := <-rc.source():
			rc.serve(v, open)
		default:
			return
		}
	}
}

// source is nil while nobody is in the queue, so that nothing is taken.
func (rc *receiver[T]) source() <-chan T {
	if rc.queue.Len() == 0 {
		return nil
	}
	return rc.ch
}

func (rc *receiver[T]) serve(v T, open bool) {
	rc.all.transit.Add(1)
	r := rc.queue.Front().Value
	rc.queue.Remove(&r.node)
	r.value, r.open, r.served = v, open, true
	r.notify()
}
