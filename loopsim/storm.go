package loopsim

import (
	"slices"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/network"
	"github.com/tickloop/tickloop/internal/sim/storm"
	"github.com/tickloop/tickloop/internal/sim/trace"
	"github.com/tickloop/tickloop/loop"
)

// Faults is a set of the kinds of fault that a storm may cause.
type Faults uint

// The kinds of fault.
const (
	Partitions Faults = 1 << iota // isolation, splits, one-way cuts and flapping links
	Delays                        // slow and uneven links, loss, duplication and slow disks
	Resets                        // connections break, as with ResetConns, and sometimes only one end is told
	Stalls                        // a host runs nothing for a while, as with Stall
	Kills                         // processes die, as with Kill, sometimes a while after a SIGTERM, and are restarted
	Crashes                       // one host, several or all at once lose power, and are restarted
	ClockDrift                    // clocks run at rates within 10% of true
	DiskErrors                    // file calls fail with EIO

	// UsualFaults are those that every daemon should survive.
	UsualFaults = Partitions | Delays | Resets | Stalls | Kills | Crashes | DiskErrors

	allFaults = UsualFaults | ClockDrift
)

// Storm suspends t for d of the world's time, while it causes faults among hosts. Then
// it undoes them all, and restarts any of those hosts that is down. If t is cancelled,
// Storm does that at once and returns context.Canceled. A host that exits on one of the
// storm's disk errors is restarted too, even if it takes until after the storm to exit.
//
// The seed decides which of the allowed kinds occur, how often and for how long: there
// are 10 to 80 faults in all. Some are aimed at the moment after a write, a sync or a
// send. They add to what the script has set, and leave those settings as they were.
//
// Some kills begin with SIGTERM, as from [World.Signal], and end the process after a seeded time
// if it is still up. Some resets leave a connection half open: one end is told, and the other learns
// when it next sends or, unless [World.SetTCPTimeouts] is off, from a keep-alive probe within 15 s.
//
// With no hosts named, the storm has them all. It touches only its hosts and the links
// between them. Of "client" it touches only the links: the client itself never fails.
//
// When a seed fails, [Explore] finds out which of its faults were needed.
//
// Faults often come in bursts, and their lengths grow with d. A few keep a host away for 5% to 45% of the
// storm, and prefer one that sends a lot, such as a leader. About one storm of UsualFaults in eight has no
// kill or crash. Heal does not end a storm's partition. Afterwards a message may still be late, and a clock
// keeps what it has gained.
func (w *World) Storm(t *loop.Task, d time.Duration, faults Faults, hosts ...string) error {
	switch {
	case d < 0:
		panicMisuse("Storm", "the duration %v is negative", d)
	case faults&^allFaults != 0:
		panicMisuse("Storm", "%#x is no kind of fault", uint(faults&^allFaults))
	case w.phase == building:
		panicMisuse("Storm", "the world is not running")
	}
	s := &activeStorm{world: w, allowed: faults, end: w.agenda.After(d)}
	opts := storm.Options{Start: w.agenda.Now(), Length: s.end - w.agenda.Now(), Classes: storm.Class(faults)}
	for _, h := range w.stormHosts(hosts) {
		opts.Hosts = append(opts.Hosts, h.name)
		if !h.isClient() {
			opts.Machines, s.machines = append(opts.Machines, h.name), append(s.machines, h)
		}
	}
	s.start(w.storms.plan(w, opts))
	defer s.stop()

	// The agenda ends the storm, since t's own clock may drift and its host may be stalled.
	over, settle := loop.NewPromise[struct{}](t.Loop())
	s.timer.Fire = func() {
		s.stop()
		settle(struct{}{}, nil)
	}
	w.agenda.Set(&s.timer, s.end)
	_, err := over.Await(t)
	return err
}

// stormHosts returns the hosts that names stand for, each once and in the order in which they were added.
func (w *World) stormHosts(names []string) []*host {
	if len(names) == 0 {
		return w.hosts
	}
	var hosts []*host
	for _, name := range names {
		hosts = append(hosts, w.find("Storm", name))
	}
	slices.SortFunc(hosts, func(a, b *host) int { return int(a.node.ID - b.node.ID) })
	return slices.Compact(hosts)
}

// stormState is what a world knows of its storms.
type stormState struct {
	count   uint64
	planned []*storm.Fault  // of all storms so far; a fault's number is its index
	kept    storm.Selection // the faults that this run keeps
	active  []*activeStorm
}

// plan draws the faults of the world's next storm, and returns those that this run keeps.
func (st *stormState) plan(w *World, opts storm.Options) (kept []*storm.Fault) {
	st.count++
	for _, f := range storm.Plan(w.keyFor(forStorms).Child(st.count).Rand(), opts) {
		if st.kept.Has(len(st.planned)) {
			kept = append(kept, &f)
		}
		st.planned = append(st.planned, &f)
	}
	return kept
}

// An activeStorm is one call of Storm.
type activeStorm struct {
	world    *World
	allowed  Faults
	machines []*host // its hosts, other than the client
	end      time.Duration
	timer    agenda.Entry // due at end
	driver   *storm.Driver
}

func (s *activeStorm) start(faults []*storm.Fault) {
	w := s.world
	s.driver = storm.Start(&w.agenda, faults, s.end, s.apply)
	w.storms.active = append(w.storms.active, s)
	w.net.OnSend = func(from, _ *network.Node) { w.noteActivity(w.hosts[from.ID], storm.Send) }
}

// stop undoes the faults, and restarts what is down. A second call does nothing, and
// so does a call after the world has ended: the last events stay those of the failure.
func (s *activeStorm) stop() {
	w := s.world
	i := slices.Index(w.storms.active, s)
	if i < 0 || w.phase == ended {
		return
	}
	w.storms.active = slices.Delete(w.storms.active, i, i+1)
	if len(w.storms.active) == 0 {
		w.net.OnSend = nil
	}
	w.agenda.Cancel(&s.timer)
	s.driver.Stop()
	for _, h := range s.machines {
		w.restartIfDown(h)
	}
}

// noteActivity lets storms aim their faults at what h has just done.
func (w *World) noteActivity(h *host, activity storm.Activity) {
	for _, s := range w.storms.active {
		if slices.Contains(s.machines, h) {
			s.driver.Note(h.name, activity)
		}
	}
}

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
	if f.Kind == storm.Reset || f.Kind == storm.Partition {
		s.adviseClient(f)
	}
	for _, name := range f.Hosts {
		for _, peer := range f.Peers {
			switch a, b := w.net.Node(name), w.net.Node(peer); {
			case a == b:
			case f.Told == storm.OnlyHosts:
				w.net.ResetOneEnd(a, b)
			case f.Told == storm.OnlyPeers:
				w.net.ResetOneEnd(b, a)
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

const adviceClientLink trace.Advice = "lost its link or its connections to the client, which a storm includes unless it is " +
	"given other hosts. A request or its reply may be lost: dial again, and make a repeated request harmless."

// adviseClient explains f if it breaks one of the client's links.
func (s *activeStorm) adviseClient(f *storm.Fault) {
	w, others := s.world, f.Hosts
	if slices.Contains(f.Hosts, clientName) {
		others = f.Peers
	} else if !slices.Contains(f.Peers, clientName) {
		return
	}
	w.log.Advise(w.agenda.Now(), w.hosts[0].node.ID, others[len(others)-1], adviceClientLink)
}

// applyToHost causes f on h, which is f.Hosts[i].
func (w *World) applyToHost(f *storm.Fault, i int, h *host) (undo func()) {
	switch f.Kind {
	case storm.Stall:
		if h.process != nil {
			return h.process.stallUntilResumed(f.Length)
		}
	case storm.Kill:
		if f.Grace > 0 {
			return w.terminateWithin(h, f.Grace)
		}
		return w.holdDown(h, w.kill)
	case storm.Crash:
		return w.holdDown(h, w.crash)
	case storm.Drift:
		return addUntilUndone(&h.clock.drifts, &f.Rates[i], func() { w.updateClockRate(h) })
	case storm.SlowDisk, storm.DiskErrors:
		return addUntilUndone(&h.disk.stormFaults, f, func() {})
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

// terminateWithin is holdDown for a kill that follows SIGTERM after grace, or sooner if it is undone.
func (w *World) terminateWithin(h *host, grace time.Duration) (undo func()) {
	p := h.process
	deadline := &agenda.Entry{Fire: func() {
		if p != nil && !p.down {
			w.kill(h)
		}
	}}
	w.agenda.Set(deadline, w.agenda.After(grace))
	release := w.holdDown(h, func(h *host) { w.signal(h, syscall.SIGTERM) })
	return func() {
		w.agenda.Cancel(deadline)
		deadline.Fire()
		release()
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

// addUntilUndone adds item to a list until undo is called, and calls changed after both.
func addUntilUndone[T comparable](list *[]T, item T, changed func()) (undo func()) {
	*list = append(*list, item)
	changed()
	return func() {
		*list = slices.DeleteFunc(*list, func(other T) bool { return other == item })
		changed()
	}
}
