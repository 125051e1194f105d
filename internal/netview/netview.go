// Package netview gives the module's protocol packages what they need of a loopnet.Conn beyond its API.
package netview

import (
	"net"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/loop"
)

// A Conn is a *loopnet.Conn as those packages see it. Its methods belong to the loop.
type Conn interface {
	// Report gives err to the error handler of the connection's listener or dial.
	Report(op string, err error)
	// MarkCutShort says that what has been sent is incomplete, so that a Close ends it with an error.
	MarkCutShort()
	// Unread puts p back before the input that nobody has taken, and keeps all that, and its end, for Read.
	// It must not be called from OnData.
	Unread(p []byte)
	// Backlog returns how many bytes wait, here or in the kernel, for the peer to make room.
	Backlog() int
	// SendLimit returns the limit of loopnet.WithSendLimit.
	SendLimit() int
	// ListenerLivesOn reports whether the connection came from a listening socket that another
	// process may go on serving, because it was adopted or given out by Listener.File.
	ListenerLivesOn() bool
	// OnLoopClock returns the time on the loop's clock that a deadline of the connection would stand for.
	OnLoopClock(deadline time.Time) time.Time
}

// Package loopnet sets these as the program starts.
var (
	// Of returns the view of c, which must be a *loopnet.Conn.
	Of func(c net.Conn) Conn
	// Retire closes a *loopnet.Listener. If its socket lives on, the TLS handshakes
	// that have begun get the time of grace to finish, and Accept gets their connections.
	Retire func(ln net.Listener, grace time.Duration)
	// LoopOf returns the loop of a *loopnet.Network. Unlike loop.Local, any goroutine may call it.
	LoopOf func(network interface{ Loop() *loop.Loop }) env.Loop
)
