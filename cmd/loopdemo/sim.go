package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

const stormTime = 10 * time.Minute

// simulate runs the server and two workers through the storms that seed chooses. An empty traceFile means none.
func simulate(out io.Writer, seed uint64, traceFile string) (err error) {
	s := newSimulation(loopsim.New(seed), timeline{out}, leaseTime)
	s.world.SetTrace(faultNarrator{s.world, s.timeline})
	if traceFile != "" {
		file, createErr := os.Create(traceFile)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		s.world.SetChromeTrace(file)
	}
	fmt.Fprintf(out, "A lease server and its clients, on a simulated network with seed %d.\n\n", seed)
	if err := s.world.Run(s.script); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nThe lease never had two holders. Digest of the run: %016x\n", s.world.Digest())
	return nil
}

type simulation struct {
	world    *loopsim.World
	timeline timeline
	workers  []*worker
}

// newSimulation adds the hosts to w. A restarted server has forgotten the leases
// that it gave, so it stays out of reach for quarantine while they run out.
func newSimulation(w *loopsim.World, tl timeline, quarantine time.Duration) *simulation {
	s := &simulation{world: w, timeline: tl}
	w.SetLatency(5*time.Millisecond, 80*time.Millisecond)
	w.SetLoss(0.02)

	var delay time.Duration
	w.Host("server", func(t *loop.Task, n *loopnet.Network) error {
		if err := t.Sleep(delay); err != nil {
			return err
		}
		delay = quarantine
		tl.say(t, "server", "listens, with an empty store")
		_, err := listen(n, ":6380")
		return err
	})
	for i, name := range []string{"east", "west"} {
		s.workers = append(s.workers, new(worker))
		w.Host(name, func(t *loop.Task, n *loopnet.Network) error {
			s.workers[i] = &worker{name: name, network: n, server: "server:6380", timeline: tl}
			return compete(t, s.workers[i])
		})
	}
	return s
}

// compete has w hold the lease whenever it can.
func compete(t *loop.Task, w *worker) error {
	for {
		if err := w.acquire(t); err != nil {
			return err
		}
		if err := w.hold(t, time.Hour); err != nil {
			return err
		}
	}
}

// script runs a storm of partitions and one of crashes. It checks that the lease never
// has two holders, and is taken up again afterwards.
func (s *simulation) script(t *loop.Task, _ *loopnet.Network) error {
	w := s.world
	w.Invariant(func() error {
		if holders := s.holders(w.Now()); len(holders) > 1 {
			return fmt.Errorf("%q all hold the lease", holders)
		}
		return nil
	})
	for _, faults := range []loopsim.Faults{loopsim.Partitions, loopsim.Crashes} {
		s.timeline.say(t, "world", "begins a storm of %v", stormTime)
		if err := w.Storm(t, stormTime, faults); err != nil {
			return err
		}
	}
	s.timeline.say(t, "world", "has no more faults")
	for range 30 {
		if err := t.Sleep(heartbeat); err != nil {
			return err
		}
		if holders := s.holders(w.Now()); len(holders) > 0 {
			s.timeline.say(t, "world", "ends, with the lease held by %s", holders[0])
			return nil
		}
	}
	return errors.New("nobody takes the lease after the storms")
}

// holders names the workers that believe they have the lease.
func (s *simulation) holders(now time.Time) (names []string) {
	for _, w := range s.workers {
		if now.Before(w.until) {
			names = append(names, w.name)
		}
	}
	return names
}

// A faultNarrator reads a world's text trace, and copies the faults to the timeline.
type faultNarrator struct {
	world    *loopsim.World
	timeline timeline
}

// Write takes one line, which holds a time, a host, and an event.
func (n faultNarrator) Write(line []byte) (int, error) {
	words := strings.Fields(string(line))
	host, event, details := words[1], words[2], strings.Join(words[3:], " ")
	switch now := n.world.Now(); event {
	case "partition", "heal":
		n.timeline.sayAt(now, "world", "%s %s", strings.ToUpper(event), details)
	case "crash":
		n.timeline.sayAt(now, "world", "CRASH of %s", host)
	case "boot":
		if words[0] != "0.000000000s" {
			n.timeline.sayAt(now, "world", "RESTART of %s", host)
		}
	}
	return len(line), nil
}
