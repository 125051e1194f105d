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

const adviceBothFull trace.Advice = "and this host have both filled a stream's socket buffers, which may hold as little as 144 KiB. " +
	"If each writes before it reads, they deadlock: read in another task while writing."

// windows are the sizes for all the streams of one Net.
type windows struct{ tcp, unix int }

// drawWindows gives half of all networks the smallest windows, which show the most bugs.
func drawWindows(r *rand.Rand) windows {
	if r.IntN(2) == 0 {
		return windows{minTCPWindow, minUnixWindow}
	}
	draw := func(least int) int { return least + r.IntN(maxWindow-least+1) }
	return windows{draw(minTCPWindow), draw(minUnixWindow)}
}

// hasRoom reports whether enough of the window is free for the stream to count as writable.
func (s *stream) hasRoom() bool { return s.window-s.unread >= s.window/4 }
