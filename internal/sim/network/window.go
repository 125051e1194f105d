package network

import (
	"math/rand/v2"

	"github.com/tickloop/tickloop/internal/sim/trace"
)

// A window bounds the bytes that one end of a stream has written and the other has
// not read. It stands for the send buffer of the first and the receive buffer of the second.
const (
	minTCPWindow  = (16 + 128) << 10 // Linux's default tcp_wmem and tcp_rmem
	minUnixWindow = 208 << 10        // its wmem_default
	maxWindow     = 1 << 20
)

// A datagram socket drops what arrives once the cost of its unread datagrams reaches its buffer's size.
const (
	minDatagramBuffer = 208 << 10 // Linux's rmem_default
	maxDatagramBuffer = 4 << 20
)

const adviceDatagramDropped trace.Advice = "sent a datagram to a socket whose buffer was full, which may hold as little as 208 KiB. " +
	"Pace a burst, and send again what is not acknowledged."

const adviceBothFull trace.Advice = "and this host have both filled a stream's socket buffers, which may hold as little as 144 KiB. " +
	"If each writes before it reads, they deadlock: read in another task while writing."

// windows are the sizes for all the sockets of one Net.
type windows struct{ tcp, unix, datagrams int }

// drawWindows gives half of all networks the smallest windows, which show the most bugs,
// and a quarter the smallest buffer for datagrams.
func drawWindows(r *rand.Rand) windows {
	w := windows{minTCPWindow, minUnixWindow, maxDatagramBuffer}
	if r.IntN(2) != 0 {
		w.tcp += r.IntN(maxWindow - w.tcp + 1)
		w.unix += r.IntN(maxWindow - w.unix + 1)
	}
	if r.IntN(4) == 0 {
		w.datagrams = minDatagramBuffer
	}
	return w
}

// hasRoom reports whether enough of the window is free for the stream to count as writable.
func (s *stream) hasRoom() bool { return s.window-s.unread >= s.window/4 }
