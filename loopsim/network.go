package loopsim

import (
	"time"

	"github.com/tickloop/tickloop/internal/sim/network"
)

// SetLatency has each later message between two hosts take from min to max, one
// way. Datagrams overtake each other within that range; streams keep their order.
// Traffic within one host takes no time, and meets no fault.
func (w *World) SetLatency(min, max time.Duration) { w.net.Latency = checkSpan("SetLatency", min, max) }

// SetLinkLatency is SetLatency for both directions between a and b. Later calls of SetLatency do not change them.
func (w *World) SetLinkLatency(a, b string, min, max time.Duration) {
	x, y := w.linkEnds("SetLinkLatency", a, b)
	latency := checkSpan("SetLinkLatency", min, max)
	w.net.SetLatency(x, y, latency)
	w.net.SetLatency(y, x, latency)
}

// SetLoss has messages lost with probability p. A datagram vanishes. A stream
// sends again after 200 ms, doubling up to 3.2 s, so it is delayed and never damaged.
func (w *World) SetLoss(p float64) { w.net.SetLoss(checkProbability("SetLoss", p)) }

// SetDuplication has datagrams sent twice with probability p. Each copy meets its own latency and loss.
func (w *World) SetDuplication(p float64) { w.net.Duplication = checkProbability("SetDuplication", p) }

// Partition cuts both directions between a and b, for messages already on their
// way too. Datagrams vanish, and streams wait for Heal or time out.
func (w *World) Partition(a, b string) {
	x, y := w.linkEnds("Partition", a, b)
	w.net.Cut(x, y)
	w.net.Cut(y, x)
}

// PartitionOneWay is Partition for one direction. An open stream still carries
// bytes the other way, but a new one cannot connect.
func (w *World) PartitionOneWay(from, to string) { w.net.Cut(w.linkEnds("PartitionOneWay", from, to)) }

// Heal restores both directions between a and b. It does nothing where nothing is
// cut, as between a host and itself.
func (w *World) Heal(a, b string) {
	x, y := w.find("Heal", a).node, w.find("Heal", b).node
	w.net.Heal(x, y)
	w.net.Heal(y, x)
}

// ResetConns breaks every stream between a and b. Both ends get ECONNRESET at once,
// even across a partition. Bytes that have arrived can still be read, and those in
// flight are lost. New connections are not affected.
func (w *World) ResetConns(a, b string) { w.net.ResetConns(w.linkEnds("ResetConns", a, b)) }

// SetTCPTimeouts turns the kernel's own timeouts on or off. While they are on, a
// stream whose peer cannot be reached fails with ETIMEDOUT: after 150 s of silence
// if it is idle, as with package net's keep-alive, or after 925 s if it has bytes
// undelivered. They are on by default. While they are off no keep-alive probe is sent
// either, so a stream may wait for ever, and only the daemon's own timeouts end it.
//
// A peer cannot be reached while either direction is cut, all messages are lost, or it has crashed. A stalled
// peer still answers, since its kernel does.
func (w *World) SetTCPTimeouts(on bool) { w.net.SetTCPTimeouts(on) }

// linkEnds returns the nodes of two different hosts, or panics.
func (w *World) linkEnds(caller, a, b string) (x, y *network.Node) {
	x, y = w.find(caller, a).node, w.find(caller, b).node
	if x == y {
		panicMisuse(caller, "%q is both ends of the link", a)
	}
	return x, y
}

func checkSpan(caller string, least, most time.Duration) network.Span {
	if least < 0 || most < least {
		panicMisuse(caller, "want 0 <= min <= max, not %v and %v", least, most)
	}
	return network.Span{Min: least, Max: most}
}

func checkProbability(caller string, p float64) float64 {
	if valid := 0 <= p && p <= 1; !valid { // NaN fails both
		panicMisuse(caller, "want a probability from 0 to 1, not %v", p)
	}
	return p
}
