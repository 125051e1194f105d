package loopstd

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

var errLoopClosed = fmt.Errorf("the loop has closed: %w", net.ErrClosed)

// A bridge joins goroutines to the sockets of one loop.
//
// The two sides meet in one place only. Goroutines note what they want, under mu.
// The sockets' callbacks note what has happened, in fields that only the loop
// touches. Once a turn, exchange applies the first and publishes the second, in
// order of socket and not of arrival. In a world it lets the goroutines of one
// socket run until they block before it goes on to the next, so that as little as
// possible is left to Go's scheduler.
type bridge struct {
	loop    *loop.Loop
	inner   env.Loop
	process env.Process
	notify  func() // has exchange run

	// Only the loop touches these.
	open         container.List[*wrapper]
	withEvents   []*wrapper
	messageConns map[net.Conn]*messageConn // by the loop's socket
	lastID       uint64
	hooked       bool // the loop will call close

	mu        sync.Mutex // also guards all that goroutines see of every wrapper
	withCalls []*wrapper
	requests  []request
	closed    bool
}

// A wrapper is the part that the bridge knows of a socket, or of a dial in progress.
type wrapper struct {
	bridge    *bridge
	id        uint64 // in the order in which the loop opened them
	node      container.Node[*wrapper]
	owner     exchanger
	hasEvents bool // in withEvents
	hasCalls  bool // in withCalls
}

// An exchanger's methods are called on the loop, with the bridge's mutex held.
type exchanger interface {
	// exchange applies what goroutines have asked for, and publishes what has happened.
	exchange()
	// disconnect makes every call fail, as the loop is closing.
	disconnect()
}

// A request is a call that the loop must make for a goroutine.
type request struct {
	kind             requestKind
	origin           uint64 // the ID of the Net or the socket that asks
	network, address string
	// One of these is called, with the bridge's mutex held.
	apply, fail func()
}

// Requests are applied in this order.
type requestKind uint8

const (
	listenRequest requestKind = iota
	dialRequest
	sendRequest
)

func compareRequests(a, b request) int {
	return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.origin, b.origin),
		cmp.Compare(a.network, b.network), cmp.Compare(a.address, b.address))
}

func newBridge(l *loop.Loop) *bridge {
	inner := *loop.Local[env.Loop](l, nil)
	b := &bridge{loop: l, inner: inner, process: inner.Process(), messageConns: map[net.Conn]*messageConn{}}
	b.notify = l.Notice(b.exchange)
	return b
}

func (b *bridge) network() *loopnet.Network { return loopnet.New(b.loop) }

func (b *bridge) newID() uint64 {
	b.lastID++
	return b.lastID
}

// add and remove belong to the loop.
func (b *bridge) add(w *wrapper, owner exchanger) {
	w.bridge, w.owner, w.id = b, owner, b.newID()
	b.open.Push(&w.node, w)
}

func (b *bridge) remove(w *wrapper) { b.open.Remove(&w.node) }

// noteEvent is how the loop asks for an exchange.
func (w *wrapper) noteEvent() {
	if b := w.bridge; !w.hasEvents {
		w.hasEvents, b.withEvents = true, append(b.withEvents, w)
		b.notify()
	}
}

// noteCall is how a goroutine that holds the mutex asks for an exchange.
func (w *wrapper) noteCall() {
	if b := w.bridge; !w.hasCalls && !b.closed {
		w.hasCalls, b.withCalls = true, append(b.withCalls, w)
		b.notify()
	}
}

// enqueue is for a goroutine that does not hold the mutex.
func (b *bridge) enqueue(r request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || b.process.Down() {
		r.fail()
		return
	}
	b.requests = append(b.requests, r)
	b.notify()
}

// call enqueues r with fn as its action, and waits. It reports false if the loop has closed instead.
func (b *bridge) call(r request, fn func()) (applied bool) {
	done := make(chan bool, 1)
	r.apply = func() {
		fn()
		done <- true
	}
	r.fail = func() { done <- false }
	b.enqueue(r)
	return <-done
}

func (b *bridge) exchange() {
	wrappers, requests := b.takeBatch()
	first := true
	inTurn := func(act func()) {
		if !first {
			b.process.Settle()
		}
		first = false
		b.mu.Lock()
		defer b.mu.Unlock()
		act()
	}
	for _, w := range wrappers {
		inTurn(w.exchange)
	}
	// Requests come last, so that an address is free again once its socket's Close has returned.
	for _, r := range requests {
		inTurn(r.apply)
	}
}

// takeBatch returns what the next exchange is about, in order.
func (b *bridge) takeBatch() (wrappers []*wrapper, requests []request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wrappers, requests = append(b.withCalls, b.withEvents...), b.requests
	b.withCalls, b.withEvents, b.requests = nil, nil, nil
	slices.SortFunc(wrappers, func(x, y *wrapper) int { return cmp.Compare(x.id, y.id) })
	slices.SortStableFunc(requests, compareRequests)
	return slices.Compact(wrappers), requests
}

func (w *wrapper) exchange() {
	w.hasCalls, w.hasEvents = false, false
	if !w.bridge.closed {
		w.owner.exchange()
	}
}

// closeWithLoop has the loop call close before it closes the sockets, so that what was written is still sent.
func (b *bridge) closeWithLoop() {
	if !b.hooked {
		b.hooked = true
		b.inner.AtClose(env.Goroutines, b.close)
	}
}

func (b *bridge) close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed, b.hooked = true, false
	for _, r := range b.requests {
		r.fail()
	}
	b.requests = nil
	// What Write took belongs to the kernel. A simulated one can take it at once, since its process cannot wait.
	if simulated, ok := b.inner.Config().Sockets.(interface{ TakeUnsent() }); ok {
		simulated.TakeUnsent()
	}
	for b.open.Len() > 0 {
		w := b.open.Front().Value
		b.remove(w)
		w.owner.disconnect()
	}
	return nil
}
