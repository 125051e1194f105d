package looppool

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/loop"
)

// A message is what one loop sends another.
type message[S any] interface {
	// deliver runs as a callback of the mailbox's loop.
	deliver(*mailbox[S])
}

// A request is a message that needs the loop's state. It counts against the post limit, and waits for
// the setup. The other messages, such as replies, do neither, and are taken until the loop has closed.
type request[S any] interface {
	message[S]
	// drop takes the place of deliver if the setup has failed.
	drop(*mailbox[S])
}

// A posted is the function given to Post.
type posted[S any] func(S)

func (fn posted[S]) deliver(m *mailbox[S]) {
	m.inner.NoteUserCode(fn)
	fn(m.state)
}

func (posted[S]) drop(*mailbox[S]) {}

// A notice is a message of the pool's own.
type notice[S any] func()

func (fn notice[S]) deliver(*mailbox[S]) { fn() }

// A setupState says what a mailbox does with requests. The first is followed by one of the others.
type setupState uint8

const (
	settingUp setupState = iota // it holds them
	serving
	dropping
)

// A mailbox is the queue of one loop. Senders add to it under a mutex, and the loop takes all that is there
// at once. Only the first message of such a batch reaches the loop's own inbox, and so can wake it.
type mailbox[S any] struct {
	loop  *loop.Loop
	inner env.PoolLoop[loop.Task]
	limit int

	// These are methods, bound once.
	onCollect, onDeliverNext func()

	// These belong to the loop.
	state   S
	setup   setupState
	closing bool                        // it was closed when the batch was taken
	batch   container.Queue[message[S]] // being delivered
	held    container.Queue[request[S]] // until the setup has returned
	link    *link[S]                    // nil outside a world

	_ [64]byte // keeps the senders' writes off the cache lines that the loop uses for each message

	mu       sync.Mutex
	queue    container.Queue[message[S]]
	requests int          // in queue
	delayed  atomic.Int64 // the requests in held and link
	notified bool         // the loop is going to call collect
	closed   bool
}

// A link holds the messages that a simulated world is delaying.
type link[S any] struct {
	send     func()
	messages container.Queue[message[S]]
	arrived  int // how many of them are due
}

func (m *mailbox[S]) init(l *loop.Loop) {
	m.loop, m.inner = l, innerOf(l)
	m.onCollect, m.onDeliverNext = m.collect, m.deliverNext
	cfg := m.inner.Config()
	m.limit = cfg.MaxPosts
	if cfg.Simulation != nil {
		m.link = new(link[S])
		m.link.send = cfg.Simulation.NewLink(cfg.Name, func() {
			m.link.arrived++
			m.inner.Notify(m.onCollect)
		})
	}
}

// send queues r, or returns why it cannot.
func (m *mailbox[S]) send(r message[S]) error {
	m.mu.Lock()
	if err := m.refusal(); err != nil {
		m.mu.Unlock()
		return err
	}
	m.requests++
	m.pushAndUnlock(r)
	return nil
}

// check returns the error that send would.
func (m *mailbox[S]) check() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.refusal()
}

func (m *mailbox[S]) refusal() error {
	switch {
	case m.closed:
		return loop.ErrClosed
	case m.requests+int(m.delayed.Load()) >= m.limit:
		return fmt.Errorf("%w: the limit is %d messages for one loop of a pool", loop.ErrBacklog, m.limit)
	}
	return nil
}

// sendUnlimited is send for a request that check has let through, or whose number something else bounds.
func (m *mailbox[S]) sendUnlimited(r message[S]) error {
	m.mu.Lock()
	if m.closed {
		m.mu.Unlock()
		return loop.ErrClosed
	}
	m.requests++
	m.pushAndUnlock(r)
	return nil
}

// notify queues a message that is no request.
func (m *mailbox[S]) notify(msg message[S]) {
	m.mu.Lock()
	m.pushAndUnlock(msg)
}

func (m *mailbox[S]) pushAndUnlock(msg message[S]) {
	m.queue.Push(msg)
	first := !m.notified
	m.notified = true
	m.mu.Unlock()
	if first {
		m.inner.Notify(m.onCollect)
	}
}

// close makes send fail from now on, and has the loop deliver all that was sent.
func (m *mailbox[S]) close() {
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()
	m.inner.Notify(m.onCollect)
}

// backlog returns the number of requests that wait, leaving out the batch.
func (m *mailbox[S]) backlog() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests + int(m.delayed.Load())
}

// collect delivers what has been sent.
func (m *mailbox[S]) collect() {
	m.deliverBatch() // a Goexit may have left some
	m.mu.Lock()
	m.batch, m.queue = m.queue, m.batch
	if m.link != nil {
		m.delayed.Add(int64(m.requests))
	}
	m.requests, m.notified, m.closing = 0, false, m.closed
	m.mu.Unlock()
	if m.link != nil {
		m.passThroughLink()
	}
	m.deliverBatch()
}

// passThroughLink replaces the batch with the messages whose delay is over. A closing loop takes them all.
func (m *mailbox[S]) passThroughLink() {
	link := m.link
	for m.batch.Len() > 0 {
		link.messages.Push(m.batch.Pop())
		if !m.closing {
			link.send()
		}
	}
	for ; link.messages.Len() > 0 && (link.arrived > 0 || m.closing); link.arrived-- {
		msg := link.messages.Pop()
		if _, ok := msg.(request[S]); ok {
			m.delayed.Add(-1)
		}
		m.batch.Push(msg)
	}
}

func (m *mailbox[S]) deliverBatch() {
	defer func() {
		if m.batch.Len() > 0 { // a Goexit in the user's code
			m.inner.Notify(m.onCollect)
		}
	}()
	for m.batch.Len() > 0 {
		m.inner.Call(m.onDeliverNext)
	}
}

func (m *mailbox[S]) deliverNext() {
	msg := m.batch.Pop()
	if m.setup == serving {
		msg.deliver(m)
		return
	}
	switch r, isRequest := msg.(request[S]); {
	case !isRequest:
		msg.deliver(m)
	case m.setup == dropping:
		r.drop(m)
	default:
		m.held.Push(r)
		m.delayed.Add(1)
	}
}

// open follows a setup that has returned state.
func (m *mailbox[S]) open(state S) {
	m.state, m.setup = state, serving
	m.releaseHeld()
}

// dropAll follows a setup that has failed.
func (m *mailbox[S]) dropAll() {
	m.setup = dropping
	m.close()
	m.releaseHeld()
}

func (m *mailbox[S]) releaseHeld() {
	m.delayed.Add(-int64(m.held.Len()))
	for m.held.Len() > 0 {
		m.batch.Push(m.held.Pop())
	}
	m.deliverBatch()
}
