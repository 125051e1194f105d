package loopstd

import (
	"io"
	"math"
	"net"
	"time"

	"github.com/tickloop/tickloop/internal/netopt"
)

// linger is how long a closed connection goes on sending. It is long because
// Write has already reported success for bytes that a kernel would not have taken.
const linger = time.Hour

// socketOptions is the loopnet.Option of every wrapper's socket.
func (b *bridge) socketOptions(s *netopt.Settings) {
	s.HighWater, s.TotalSendLimit = math.MaxInt, math.MaxInt // the wrappers do the flow control
	s.Socket.Opaque = true                                   // a simulation must not look at the bytes
	s.Linger, s.ReadError = linger, b.onReadError
}

// loopSockets makes wrappers for one Net.
type loopSockets struct {
	bridge *bridge
	id     uint64
}

func (b *bridge) newSockets() sockets {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = false // a function given to OnClose may start a Run
	return loopSockets{b, b.newID()}
}

func (s loopSockets) listen(network, address string) (net.Listener, error) {
	return bindOnLoop(s, network, address, newListener)
}

func (s loopSockets) listenPacket(network, address string) (net.PacketConn, error) {
	return bindOnLoop(s, network, address, newPacketConn)
}

func bindOnLoop[S any](s loopSockets, network, address string, open func(b *bridge, network, address string) (S, error)) (socket S, err error) {
	r := request{kind: listenRequest, origin: s.id, network: network, address: address}
	if !s.bridge.call(r, func() { socket, err = open(s.bridge, network, address) }) {
		err = &net.OpError{Op: "listen", Net: network, Err: errLoopClosed}
	}
	return socket, err
}

func (loopSockets) isClosed(socket io.Closer) bool {
	return socket.(interface{ isClosed() bool }).isClosed()
}
