package loopnet

import (
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/loop"
)

// staleText is what a daemon finds in a slice that it should not have kept. The first byte is in no valid UTF-8.
const staleText = "\xffSTALE: copy what you keep of OnData's or OnPacket's slice "

// A lender takes back the bytes that a callback was lent. In production a later read
// overwrites them, which a small test may never make, so on virtual time the lender does.
type lender struct{ overwrites bool }

func lenderFor(l *loop.Loop) lender {
	return lender{overwrites: l.Clock() != nil || realtime.InBubble()}
}

func (l lender) reclaim(data []byte) {
	if l.overwrites {
		markStale(data)
	}
}

func markStale(data []byte) {
	for n := copy(data, staleText); n < len(data); n *= 2 {
		copy(data[n:], data[:n])
	}
}
