package network

import (
	"slices"
	"syscall"

	"github.com/tickloop/tickloop/internal/sim/trace"
)

// ResetConns fails both ends of each stream between two different nodes with
// ECONNRESET, and drops what they have in flight. It leaves a dial whose SYN has not arrived.
func (n *Net) ResetConns(a, b *Node) {
	n.recordLink(trace.ResetConns, a, b)
	// Failing a stream takes it off its node's list, so the lists are copied first.
	for _, s := range slices.AppendSeq(slices.Collect(a.streams.All()), b.streams.All()) {
		if s.peer == nil || s.from == s.to || s.to != a && s.to != b {
			continue
		}
		for _, end := range []*stream{s, s.peer} {
			if !end.reset {
				end.fail(syscall.ECONNRESET)
			}
			end.clearWire() // of one that was reset before, and is still sending
			end.retireIfDone()
		}
	}
}
