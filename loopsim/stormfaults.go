package loopsim

import (
	"slices"
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/network"
	"github.com/tickloop/tickloop/internal/sim/storm"
)

// restartDelay is how long a host stays down after it has exited on a disk error in a storm.
var restartDelay = network.Span{Min: time.Millisecond, Max: 100 * time.Millisecond}

// apply causes one fault, and returns the function that undoes it.
func (s *activeStorm) apply(f *storm.Fault) (undo func()) {
	w := s.world
	var undos []func()
	switch f.Kind {
	case storm.SlowLinks, storm.Loss, storm.Duplication, storm.SlowDisk, storm.DiskErrors:
		// These have no event of their own.
		h := w.find("Storm", f.Hosts[0])
		w.recordFault(h, f.Action())
		undos = append(undos, func() { w.recordFault(h, "end of "+f.Action()) })
	}
	if f.Kind <= storm.Reset {
		undos = append(undos, s.applyToLinks(f)...)
	} else {
		for i, name := range f.Hosts {
			undos = append(undos, w.applyToHost(f, i, w.find("Storm", name)))
		}
	}
	return func() {
		for _, undo := range undos {
			undo()
		}
	}
}

func (s *activeStorm) applyToLinks(f *storm.Fault) (undos []func()) {
	w := s.world
	o := &network.Overlay{Cut: f.Kind == storm.Partition, Delay: f.Delay, DelayEnd: s.end}
	switch f.Kind {
	case storm.Loss:
		o.Loss = f.Probability
	case storm.Duplication:
		o.Duplication = f.Probability
	}
	add := func(from, to *network.Node) {
		w.net.AddOverlay(from, to, o)
		undos = append(undos, func() { w.net.RemoveOverlay(from, to, o) })
	}
	for _, name := range f.Hosts {
		for _, peer := range f.Peers {
			switch a, b := w.net.Node(name), w.net.Node(peer); {
			case a == b:
			case f.Kind == storm.Reset:
				w.net.ResetConns(a, b)
			case f.OneWay:
				add(a, b)
			default:
				add(a, b)
				add(b, a)
			}
		}
	}
	return undos
}

// applyToHost causes f on h, which is f.Hosts[i].
func (w *World) applyToHost(f *storm.Fault, i int, h *host) (undo func()) {
	switch f.Kind {
	case storm.Stall:
		if h.process != nil {
			return h.process.stallUntilResumed(f.Length)
		}
	case storm.Kill:
		return w.holdDown(h, w.kill)
	case storm.Crash:
		return w.holdDown(h, w.crash)
	case storm.Drift:
		return overlay(&h.clock.drifts, &f.Rates[i], func() { w.updateClockRate(h) })
	case storm.SlowDisk, storm.DiskErrors:
		return overlay(&h.disk.stormFaults, f, func() {})
	}
	return func() {}
}

// holdDown takes h down with a kill or a crash. It is restarted when the last fault that
// holds it down ends. A host that is down for another reason is left alone.
func (w *World) holdDown(h *host, takeDown func(*host)) (undo func()) {
	if h.process == nil && h.heldDown == 0 {
		return func() {}
	}
	h.heldDown++
	takeDown(h)
	return func() {
		h.heldDown--
		w.restartIfDown(h)
	}
}

func (w *World) restartIfDown(h *host) {
	if h.process == nil && h.heldDown == 0 {
		w.boot(h)
	}
}

// restartAfterExit plays the supervisor for a host that has exited on a disk error, if
// a storm may have caused that. Otherwise the host would miss the rest of the storm.
func (w *World) restartAfterExit(h *host) {
	for _, s := range w.storms.active {
		if s.allowed&DiskErrors != 0 && slices.Contains(s.machines, h) {
			w.agenda.Set(&agenda.Entry{Fire: func() {
				if slices.Contains(w.storms.active, s) {
					w.restartIfDown(h)
				}
			}}, w.agenda.After(restartDelay.Draw(h.rand)))
			return
		}
	}
	if h.disk.failedInStorm { // the storm ended while the daemon was shutting down, and so left it alone
		w.agenda.Set(&agenda.Entry{Fire: func() { w.restartIfDown(h) }}, w.agenda.Now())
	}
}

// overlay adds item to a list until undo is called, and calls changed after both.
func overlay[T comparable](list *[]T, item T, changed func()) (undo func()) {
	*list = append(*list, item)
	changed()
	return func() {
		*list = slices.DeleteFunc(*list, func(other T) bool { return other == item })
		changed()
	}
}
