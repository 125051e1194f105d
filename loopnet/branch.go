package loopnet

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/netview"
	"github.com/tickloop/tickloop/loop"
)

// A family is a listener, its root, and the branches that it has on the loops of pools. Any goroutine may use it.
//
// The root sets a flag and then tells the branches. A connection that arrives on one looks at the
// flags first, so none that is on its way escapes.
type family struct {
	root   *Listener
	active atomic.Int64 // connections on the branches, or on their way to one, that have not ended

	stopped   atomic.Bool // the root no longer listens, so Drain may be waiting
	sentLast  atomic.Bool // it has sent all that it has accepted
	abandoned atomic.Bool // connections that have not been handed out must be closed
	closed    atomic.Bool // so must all the others

	unsentBound  atomic.Int64 // at least the sum of Buffered; see publishUnsent
	unsentMoving atomic.Int64 // what the connections that are between two loops have unsent

	mu       sync.Mutex
	branches []*branch // replaced, and never changed in place
}

// A branch is a Listener with no socket, which has the root's connections on one loop of a pool.
// So they have their handshakes, limits and counts there as on any other. Only its atomic fields and
// its target belong to other goroutines.
type branch struct {
	Listener
	family *family
	loop   *loop.Loop
	inner  env.Loop
	serve  func(*Conn) // not nil while ServeBranch is running
	shed   func()      // has the loop call shedOverShare

	load     atomic.Int64 // its part of family.active
	arriving atomic.Int64 // connections that have been accepted for it, and have yet to reach it
}

// ensureFamily returns ln's family, and makes it at the first call.
func (ln *Listener) ensureFamily() *family {
	if ln.family.Load() == nil {
		f := &family{root: ln}
		f.stopped.Store(ln.err != nil)
		ln.family.Store(f)
		ln.publishUnsent()
	}
	return ln.family.Load()
}

// branchOn returns the branch on the target's loop, and makes it if there is none.
func (f *family) branchOn(target netview.Target) *branch {
	l, inner := target.Loop()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.branches {
		if b.loop == l {
			return b
		}
	}
	b := &branch{family: f, loop: l, inner: inner}
	b.origin = &origin{Settings: f.root.origin.Settings, home: f.root.origin, listener: &b.Listener, tally: &b.tally}
	b.branch, b.err = b, net.ErrClosed // it never listens
	b.handshakes = handshakes{tally: &b.tally, limit: max(maxHandshakes/target.PoolSize(), 1)}
	b.Listener.family.Store(f)
	b.shed = l.Notice(b.shedOverShare)
	f.branches = append(slices.Clip(f.branches), b)
	inner.Notify(b.open)
	return b
}

// open must come before any other use of b on its loop.
func (b *branch) open() {
	if b.origin.network == nil {
		b.origin.network = New(b.loop)
		b.inner.AtClose(env.Leftovers, b.retire)
	}
}

// retire leaves the counts of a closed loop's branch with the root.
func (b *branch) retire() error {
	f := b.family
	f.mu.Lock()
	defer f.mu.Unlock()
	f.branches = slices.DeleteFunc(slices.Clone(f.branches), func(other *branch) bool { return other == b })
	f.unsentBound.Add(-int64(b.sendTotal.published))
	f.root.tally.bytesIn.Add(b.tally.bytesIn.Load())
	f.root.tally.bytesOut.Add(b.tally.bytesOut.Load())
	return nil
}

func (f *family) snapshot() []*branch {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.branches
}

// raise sets one of f's flags, and then has fn called on each branch's loop.
func (f *family) raise(flag *atomic.Bool, fn func(*branch)) {
	if flag.Swap(true) {
		return
	}
	for _, b := range f.snapshot() {
		b.inner.Notify(func() {
			b.open()
			fn(b)
		})
	}
}

func (f *family) tellRoot(fn func(*Listener)) {
	f.root.origin.network.inner.Notify(func() { fn(f.root) })
}

// addConn counts a connection from the moment when it is sent to b.
func (b *branch) addConn() {
	b.load.Add(1)
	b.family.active.Add(1)
}

// removeConn follows the end of a connection, or its move to another branch.
func (b *branch) removeConn() {
	b.load.Add(-1)
	if f := b.family; f.active.Add(-1) == 0 && f.stopped.Load() {
		f.tellRoot((*Listener).wakeDrain)
	}
}

// connReleased is Listener.connReleased for a branch.
func (f *family) connReleased() {
	if before := f.root.tally.noteReleased(); before == f.root.origin.MaxConns {
		f.tellRoot((*Listener).watch)
	}
}

// stats is Listener.Stats for a root.
func (f *family) stats() ListenerStats {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := ListenerStats{Unsent: int(f.unsentMoving.Load())}
	f.root.tally.addTo(&s)
	for _, b := range f.branches {
		b.tally.addTo(&s)
	}
	return s
}

// boundSteps is how many steps of publishUnsent make the total send limit.
const boundSteps = 1024

// publishUnsent keeps ln's part of the family's unsentBound at or above what it has unsent. It moves
// in steps, or else every Send on every core would write to the same word.
func (ln *Listener) publishUnsent() {
	f := ln.family.Load()
	if f == nil {
		return
	}
	step, total := ln.origin.TotalSendLimit/boundSteps, &ln.sendTotal
	if total.published < total.sum || total.published-total.sum > 2*step {
		f.unsentBound.Add(int64(total.sum + step - total.published))
		total.published = total.sum + step
	}
}

// enforceSendLimit is enforceTotalSendLimit for ln, which is one of f.
func (f *family) enforceSendLimit(ln *Listener) {
	if f.unsentBound.Load() <= int64(ln.origin.TotalSendLimit) {
		return
	}
	ln.shedOverShare()
	excess, share := f.excess()
	if excess <= 0 {
		return
	}
	if ln != f.root && f.root.tally.unsent.Load() > int64(share) {
		f.tellRoot((*Listener).shedOverShare)
	}
	for _, b := range f.snapshot() {
		if b.tally.unsent.Load() > int64(share) {
			b.shed()
		}
	}
}

// excess returns by how much the sum of Buffered is over the total send limit, and each loop's share of that limit.
func (f *family) excess() (excess, share int) {
	limit, loops := f.root.origin.TotalSendLimit, len(f.snapshot())
	if f.root.tally.unsent.Load() > 0 || loops == 0 {
		loops++
	}
	return f.stats().Unsent - limit, limit / loops
}

// shedOverShare resets ln's largest connections until the family's sum fits, or ln is down to its share.
func (ln *Listener) shedOverShare() {
	if excess, share := ln.family.Load().excess(); excess > 0 && ln.sendTotal.sum > share {
		ln.sendTotal.reduceTo(max(share, ln.sendTotal.sum-excess))
	}
}
