package loopnet

import (
	"net"
	"os"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/inflight"
	kernel "github.com/tickloop/tickloop/internal/kernel/network"
	"github.com/tickloop/tickloop/internal/loopenv"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// A Network opens sockets on one loop, which closes those that are left when it
// is closed itself. Code that takes a *Network also runs in a simulation.
type Network struct {
	loop    *loop.Loop
	host    *env.Host
	stack   sock.Stack
	buffers bufferPool
	pipes   pipePool
	flusher flusher
	pacer   pacer
	open    registry
}

// New returns l's network: the machine's own, or on a simulated host the simulated one.
func New(l *loop.Loop) *Network {
	return loop.Local(l, func(l *loop.Loop) *Network { return newNetwork(l, socketsOf(l)) })
}

func newNetwork(l *loop.Loop, stack sock.Stack) *Network {
	n := &Network{loop: l, host: loopenv.HostOf(l), stack: stack}
	n.flusher.init(l)
	n.open.loop = l
	return n
}

// socketsOf returns the sockets of l's environment.
func socketsOf(l *loop.Loop) sock.Stack {
	if provider, ok := loopenv.Of(l).(sock.Provider); ok {
		return provider.Sockets()
	}
	return inflight.Count(l, kernel.New(l))
}

// Loop returns the loop that n belongs to.
func (n *Network) Loop() *loop.Loop { return n.loop }

// FileConn returns a connection over a duplicate of f, a connected socket or
// one end of a pipe. The caller still closes f, which becomes non-blocking too and
// must stay so: f.Fd undoes that, and so does giving f to a child.
//
// On macOS a named FIFO is refused, because the system does not report its EOF.
func (n *Network) FileConn(f *os.File) (*Conn, error) {
	stream, err := n.stack.AdoptStream(f)
	if err != nil {
		return nil, fileError(err)
	}
	c, err := n.newOrigin(nil).newConn(stream)
	return c, fileError(err)
}

// FileListener returns a listener over a duplicate of f, a listening socket.
// What FileConn says of f holds here too.
func (n *Network) FileListener(f *os.File) (*Listener, error) {
	socket, err := n.stack.AdoptListener(f)
	if err != nil {
		return nil, fileError(err)
	}
	ln, err := n.newOrigin(nil).newListener(socket)
	return ln, fileError(err)
}

func fileError(err error) error {
	if err == nil {
		return nil
	}
	return &net.OpError{Op: "file", Net: "file+net", Err: err}
}

// timerIsDue reports whether a timer may fire in this turn. It must not overtake input that is left for the next.
func (n *Network) timerIsDue() bool {
	left, pending := n.loop.NextTimeout()
	return pending && left == 0
}

// beginWait starts a blocking method. The source is what Select may have chosen for it.
func (n *Network) beginWait(source loop.Awaitable) (*loop.Task, error) {
	t := n.loop.Current()
	if t == nil {
		return nil, ErrNoTask
	}
	return t, t.CheckpointFor(source)
}
