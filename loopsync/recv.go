package loopsync

import (
	"sync"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

// Recv waits for a value from an ordinary Go channel without blocking the loop.
// It returns ErrClosed if ch is closed. If it is cancelled it has taken nothing.
// The tasks of one loop that wait on the same channel are served in the order they came.
//
// While it waits, a fake clock goes on jumping, though never past a value that
// has been sent. To keep it from jumping while the sender works, use Loop.Hold.
//
// It uses at most one goroutine for each channel that is waited on. Task.Settle does not wait for a value
// that is on its way.
func Recv[T any](t *loop.Task, ch <-chan T) (v T, err error) {
	if err := t.CheckpointFor(nil); err != nil {
		return v, err
	}
	table := loop.Local(t.Loop(), newReceiverTable[T])
	rc := table.byChannel[ch]
	if rc == nil {
		select {
		case v, open := <-ch:
			if cap(ch) == 0 {
				table.senderWaits = ch
			}
			return received(v, open)
		default:
		}
		// While the loop has nothing else to do, its own goroutine can wait for the value. It leaves
		// ch whenever the loop wakes, so a send with a default case would miss it if ch has no buffer.
		for inner := table.all.inner; cap(ch) > 0 || ch == table.senderWaits; {
			wake := inner.BeginSleep()
			if wake == nil {
				break
			}
			select {
			case v, open := <-ch:
				inner.EndSleep()
				return received(v, open)
			case <-wake:
				inner.EndSleep()
			}
		}
		rc = table.add(ch)
	}
	r := rc.join()
	defer table.recycle(r)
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

// A receiverTable holds a loop's receivers for one type of value.
type receiverTable[T any] struct {
	all            *receivers
	byChannel      map[<-chan T]*receiver[T]
	senderWaits    <-chan T // the last unbuffered channel on which a sender was found waiting
	spareReceivers container.FreeList[*receiver[T]]
	spareRequests  container.FreeList[*request[T]]
}

func newReceiverTable[T any](l *loop.Loop) *receiverTable[T] {
	return &receiverTable[T]{all: loop.Local(l, newReceivers), byChannel: map[<-chan T]*receiver[T]{}}
}

func (table *receiverTable[T]) add(ch <-chan T) *receiver[T] {
	rc, ok := table.spareReceivers.Get()
	if !ok {
		rc = &receiver[T]{table: table, started: make(chan struct{}, 1), quit: make(chan struct{})}
		rc.goroutine = rc.run
	}
	rc.ch, table.byChannel[ch] = ch, rc
	table.all.add(&rc.node, rc)
	return rc
}

func (table *receiverTable[T]) remove(rc *receiver[T]) {
	delete(table.byChannel, rc.ch)
	table.all.remove(&rc.node)
	rc.ch = nil
	table.spareReceivers.Put(rc, maxSpareWaiters)
}

func (table *receiverTable[T]) newRequest() *request[T] {
	r, ok := table.spareRequests.Get()
	if !ok {
		r = new(request[T])
		r.wake = func() { r.waker.Wake() }
	}
	return r
}

func (table *receiverTable[T]) recycle(r *request[T]) {
	*r = request[T]{wake: r.wake}
	table.spareRequests.Put(r, maxSpareWaiters)
}

// A receiver takes one value from its channel for each request. It has a goroutine
// while its queue is not empty, except between a call of pause and one of resume.
type receiver[T any] struct {
	table     *receiverTable[T]
	node      container.Node[anyReceiver]
	ch        <-chan T
	goroutine func()        // run, bound once
	started   chan struct{} // for resume
	quit      chan struct{} // for pause
	tasks     int           // owned by the loop: how many are in wait

	mu               sync.Mutex
	queue            container.List[*request[T]] // the requests not yet served
	running, pausing bool
}

// A request is one Recv. Its receiver's mutex guards the result until wait returns.
type request[T any] struct {
	node         container.Node[*request[T]]
	waker        loop.Waker
	wake         func() // it may run late, for the request's next use, which then waits again
	value        T
	open, served bool
}

// join queues a request, for which the caller must call wait.
func (rc *receiver[T]) join() *request[T] {
	r := rc.table.newRequest()
	rc.tasks++
	rc.mu.Lock()
	rc.queue.Push(&r.node, r)
	rc.mu.Unlock()
	rc.resume()
	return r
}

// wait keeps r in the queue until it is served or t is cancelled.
func (rc *receiver[T]) wait(t *loop.Task, r *request[T]) error {
	defer rc.leave(r)
	for {
		r.waker = t.Waker()
		if err := t.Park(); err != nil || rc.hasServed(r) {
			return err
		}
	}
}

func (rc *receiver[T]) hasServed(r *request[T]) bool {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	return r.served
}

func (rc *receiver[T]) leave(r *request[T]) {
	if !rc.hasServed(r) {
		rc.pause()
		rc.queue.Remove(&r.node)
		rc.resume()
	}
	if r.served {
		rc.table.all.transit.Add(-1)
	}
	rc.tasks--
	if rc.tasks == 0 {
		rc.table.remove(rc)
	}
}

func (rc *receiver[T]) catchUp() {
	rc.pause()
	rc.resume()
}

// pause ends the goroutine, and hands out the values sent so far. The loop then has the queue to itself.
func (rc *receiver[T]) pause() {
	rc.mu.Lock()
	rc.pausing = rc.running
	rc.mu.Unlock()
	if rc.pausing {
		rc.quit <- struct{}{}
		rc.running, rc.pausing = false, false
	}
	for rc.queue.Len() > 0 {
		select {
		case v, open := <-rc.ch:
			rc.serve(v, open)
		default:
			return
		}
	}
}

// resume starts the goroutine if it is needed. For an unbuffered channel it lets the goroutine run
// first, or else a send with a default case in the loop's next callback would find nobody receiving.
func (rc *receiver[T]) resume() {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	if !rc.running && rc.queue.Len() > 0 {
		rc.running = true
		go rc.goroutine()
		if cap(rc.ch) == 0 {
			<-rc.started
		}
	}
}

func (rc *receiver[T]) run() {
	if cap(rc.ch) == 0 {
		rc.started <- struct{}{}
	}
	for source := rc.ch; ; {
		select {
		case v, open := <-source:
			switch more, pausing := rc.serve(v, open); {
			case more:
			case pausing:
				source = nil // so that nothing is taken
			default:
				return
			}
		case <-rc.quit:
			return
		}
	}
}

// serve ends the oldest request. If there are no more and pause does not wait for the goroutine, that must end.
func (rc *receiver[T]) serve(v T, open bool) (more, pausing bool) {
	all := rc.table.all
	all.transit.Add(1)
	rc.mu.Lock()
	r := rc.queue.Front().Value
	rc.queue.Remove(&r.node)
	r.value, r.open, r.served = v, open, true
	wake := r.wake
	more, pausing = rc.queue.Len() > 0, rc.pausing
	rc.running = rc.running && (more || pausing)
	rc.mu.Unlock()
	all.inner.Notify(wake)
	return more, pausing
}
