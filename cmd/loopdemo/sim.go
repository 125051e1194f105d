package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// simulate runs the server and two workers through the faults that seed chooses. An empty traceFile means none.
func simulate(out io.Writer, seed uint64, traceFile string) (err error) {
	s := newSimulation(loopsim.New(seed), timeline{out}, leaseTime)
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
	for _, name := range []string{"east", "west"} {
		worker := &worker{name: name, server: "server:6380", timeline: tl}
		s.workers = append(s.workers, worker)
		w.Host(name, func(t *loop.Task, n *loopnet.Network) error {
			worker.network = n
			return compete(t, worker)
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

// script causes the faults, each at a time when the lease is held, and checks that it is taken up again.
func (s *simulation) script(t *loop.Task, _ *loopnet.Network) error {
	w := s.world
	w.Invariant(func() error {
		if holders := s.holders(t.Loop().Now()); len(holders) > 1 {
			return fmt.Errorf("%q all hold the lease", holders)
		}
		return nil
	})
	for _, cause := range []func(t *loop.Task, holder string) (mend func()){s.partition, s.crash, s.loseReplies} {
		holder, err := s.awaitHolder(t)
		if err != nil {
			return err
		}
		mend := cause(t, holder)
		if err := s.pause(t, 2*time.Minute); err != nil {
			return err
		}
		mend()
	}
	holder, err := s.awaitHolder(t)
	if err == nil {
		s.timeline.say(t, "world", "ends, with the lease held by %s", holder)
	}
	return err
}

func (s *simulation) partition(t *loop.Task, holder string) (mend func()) {
	s.timeline.say(t, "world", "PARTITION between %s and the server", holder)
	s.world.Partition(holder, "server")
	return func() { s.heal(t, holder) }
}

func (s *simulation) loseReplies(t *loop.Task, holder string) (mend func()) {
	s.timeline.say(t, "world", "PARTITION, one way, from the server to %s", holder)
	s.world.PartitionOneWay("server", holder)
	return func() { s.heal(t, holder) }
}

func (s *simulation) heal(t *loop.Task, host string) {
	s.timeline.say(t, "world", "HEAL between %s and the server", host)
	s.world.Heal(host, "server")
}

func (s *simulation) crash(t *loop.Task, _ string) (mend func()) {
	s.timeline.say(t, "world", "CRASH of the server")
	s.world.Crash("server")
	return func() {
		s.timeline.say(t, "world", "RESTART of the server")
		s.world.Restart("server")
	}
}

// awaitHolder lets the workers run until it finds one with the lease.
func (s *simulation) awaitHolder(t *loop.Task) (string, error) {
	for range 100 {
		if err := s.pause(t, time.Minute); err != nil {
			return "", err
		}
		if holders := s.holders(t.Loop().Now()); len(holders) > 0 {
			return holders[0], nil
		}
	}
	return "", errors.New("nobody takes the lease")
}

// pause sleeps for a seeded time, of up to limit.
func (s *simulation) pause(t *loop.Task, limit time.Duration) error {
	return t.Sleep(time.Duration(s.world.Rand().Int64N(int64(limit))))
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
