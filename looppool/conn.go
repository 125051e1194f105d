package looppool

import (
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/netview"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

var pooling = netview.ForPools.(netview.Pooling[*loopnet.Conn, *loopnet.Listener])

// Serve is loopnet.Listener.Serve with the handlers on the pool's loops, which get the connections
// as [Pool.OnAccept] describes. The task t must run on ln's loop.
//
// When ln is closed, Serve waits for the handlers and returns nil. When t is cancelled, it closes
// ln and cancels them first. It does the same, and returns loop.ErrClosed, if the pool closes.
func (p *Pool[S]) Serve(t *loop.Task, ln *loopnet.Listener, handle func(*loop.Task, S, *loopnet.Conn) error) error {
	misuse.MustHaveFunc("looppool: Serve", handle != nil)
	pooling.Spread(ln, p.targets(), nil, p.ended.Load)
	defer ln.Close()
	return t.Group(func(g *loop.Group) error {
		for index, m := range p.members {
			g.Go(func(t *loop.Task) error {
				_, err := callUnlimited(t, p, index, func(t *loop.Task, state S) (none struct{}, err error) {
					return none, pooling.ServeBranch(t, ln, m, func(t *loop.Task, c *loopnet.Conn) error {
						m.inner.NoteUserCode(handle)
						if err := handle(t, state, c); !p.excuses(err) {
							return err
						}
						return nil
					})
				})
				return err
			})
		}
		err := pooling.AwaitLast(t, ln)
		if err != nil {
			_ = ln.Close() // now, as the handlers may take their time; it fails only if it is closed
		}
		return err
	})
}

// OnAccept has fn called with each of ln's new connections, on the loop that has fewest of them. A TLS handshake
// runs there too. It must be called on ln's loop. A nil fn stops the calls, as does the end of Run, which leaves ln open.
//
// The listener's options, limits, Stats, Close and Drain cover its connections on every loop, and its error
// handler runs on its own. The limits reach other loops by message, so the sum of unsent bytes may briefly
// exceed that of loopnet.WithTotalSendLimit. Each loop that holds more than its share then resets its largest.
func (p *Pool[S]) OnAccept(ln *loopnet.Listener, fn func(S, *loopnet.Conn)) {
	if fn == nil {
		ln.OnAccept(nil)
		return
	}
	fns := make([]func(*loopnet.Conn), p.Len())
	for index, m := range p.members {
		fns[index] = m.withState(fn)
	}
	pooling.Spread(ln, p.targets(), fns, p.ended.Load)
}

// Move sends c to the loop with the given index, and calls fn there with the Conn that takes its place.
// It must be called on c's loop. No byte is lost or reordered.
//
// The new Conn has the unconsumed input, the unsent output, the half-closes, the TLS state, the limits and
// the idle timeouts, whose time starts again. An EOF is reported again. It has no callbacks, timers, deadlines or
// pause. It is still its listener's, and counts for its new loop. Its error handler runs where it always did.
//
// Once Move has returned nil, c is closed to its users, and its OnClosing and OnClose are never called. Inside
// OnData, the connection leaves when that returns, with the bytes that it did not consume.
// If the target closes first, the connection is closed and fn is not called.
//
// Move fails, and changes nothing, if c is closed, if a task is waiting on it, or where [Pool.Post] would.
func (p *Pool[S]) Move(c *loopnet.Conn, index int, fn func(S, *loopnet.Conn)) error {
	misuse.MustHaveFunc("looppool: Move", fn != nil)
	m := p.member("Move", index)
	return pooling.Move(c, m, m.check, m.withState(fn))
}

func (p *Pool[S]) targets() []netview.Target {
	targets := make([]netview.Target, p.Len())
	for index, m := range p.members {
		targets[index] = m
	}
	return targets
}

func (m *member[S]) withState(fn func(S, *loopnet.Conn)) func(*loopnet.Conn) {
	return func(c *loopnet.Conn) {
		m.inner.NoteUserCode(fn)
		fn(m.state, c)
	}
}

// A member is a netview.Target.

func (m *member[S]) Loop() (*loop.Loop, env.Loop) { return m.loop, m.inner }
func (m *member[S]) PoolSize() int                { return m.pool.Len() }
func (m *member[S]) Send(t netview.Transfer) bool { return m.sendUnlimited(transfer[S]{t}) == nil }

// A transfer is a connection as a request.
type transfer[S any] struct{ netview.Transfer }

func (t transfer[S]) drop(*mailbox[S]) { t.Discard() }

func (t transfer[S]) deliver(m *mailbox[S]) {
	if m.closing {
		t.Discard()
	} else {
		t.Deliver()
	}
}
