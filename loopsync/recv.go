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
	all := *loop.Local(t.Loop(), func(*loop.Loop) *listeners { return &listeners{} })
	ls, ok := all[ch].(*listener[T])
	if !ok {
		select {
		case v, open := <-ch:
			return received(v, open)
		default:
			ls = startListener(t.Loop(), ch, all)
		}
	}
	r := new(request[T])
	if err := ls.wait(t, r); !r.served {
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

// listeners maps each channel that a loop's tasks wait on to its *listener.
type listeners map[any]any

// A listener is a goroutine that receives from one channel, one value for each request.
type listener[T any] struct {
	ch     <-chan T
	orders chan func() // closed to end the goroutine
	done   chan struct{}

	tasks int // the loop's: how many are in wait
	stop  func()

	line    container.List[*request[T]] // the goroutine's: those not yet served
	transit int                         // the goroutine's: those served whose task has not resumed
}

// A request is one Recv. Its result is the listener's until wait returns.
type request[T any] struct {
	node         container.Node[*request[T]]
	ring         func()
	value        T
	open, served bool
}

func startListener[T any](l *loop.Loop, ch <-chan T, all listeners) *listener[T] {
	ls := &listener[T]{ch: ch, orders: make(chan func()), done: make(chan struct{})}
	all[ch] = ls
	release, removeCheck := l.KeepAlive("loopsync.Recv"), l.AddTransitCheck("loopsync.Recv", ls.inTransit)
	ls.stop = func() {
		delete(all, ch)
		removeCheck()
		release()
		close(ls.orders)
		<-ls.done
	}
	go ls.listen()
	return ls
}

// wait keeps r in line until it is served or t is cancelled.
func (ls *listener[T]) wait(t *loop.Task, r *request[T]) error {
	var arrived Event
	r.ring = t.Loop().Notice(arrived.Set)
	ls.tasks++
	ls.do(func() { ls.line.Push(&r.node, r) })
	defer ls.leave(r)
	return arrived.Wait(t)
}

func (ls *listener[T]) leave(r *request[T]) {
	ls.do(func() {
		if !ls.line.Remove(&r.node) {
			ls.transit--
		}
	})
	if ls.tasks--; ls.tasks == 0 {
		ls.stop()
	}
}

func (ls *listener[T]) inTransit() (some bool) {
	ls.do(func() { some = ls.transit > 0 })
	return some
}

// do runs fn on the goroutine, once that has handed out what was sent so far.
func (ls *listener[T]) do(fn func()) {
	ls.orders <- fn
	<-ls.done
}

func (ls *listener[T]) listen() {
	defer close(ls.done)
	for {
		select {
		case v, open := <-ls.source():
			ls.serve(v, open)
		case fn, ok := <-ls.orders:
			if !ok {
				return
			}
			ls.catchUp()
			fn()
			ls.done <- struct{}{}
		}
	}
}

func (ls *listener[T]) catchUp() {
	for {
		select {
		case v, open := <-ls.source():
			ls.serve(v, open)
		default:
			return
		}
	}
}

// source is nil while nobody is in line, so that nothing is taken.
func (ls *listener[T]) source() <-chan T {
	if ls.line.Len() == 0 {
		return nil
	}
	return ls.ch
}

func (ls *listener[T]) serve(v T, open bool) {
	r := ls.line.Front().Value
	ls.line.Remove(&r.node)
	ls.transit++
	r.value, r.open, r.served = v, open, true
	r.ring()
}
