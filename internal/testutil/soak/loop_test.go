package soak_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
)

const posters = 8

// A checkedTimer knows when it may fire, and whether.
type checkedTimer struct {
	*loop.Timer
	notBefore time.Time
	pending   bool
}

// churnTimers sets timers, and cancels and resets them at random while they are firing.
func (s *soak) churnTimers(random *rand.Rand) error {
	const counter, longest = "timers fired or cancelled", 5 * time.Millisecond
	arm := func(tm *checkedTimer) time.Duration {
		if !tm.pending {
			s.counters.expect(counter, 1)
		}
		d := upTo(longest, random)
		tm.pending, tm.notBefore = true, s.loop.Now().Add(d)
		return d
	}
	settle := func(tm *checkedTimer) {
		tm.pending = false
		s.counters.observe(counter, 1)
	}
	return s.onLoop(func(t *loop.Task) error {
		timers := make([]checkedTimer, 500)
		for i := range timers {
			tm := &timers[i]
			tm.Timer = s.loop.CallLater(arm(tm), func() {
				if left := -s.loop.Since(tm.notBefore); left > 0 || !tm.pending {
					s.t.Errorf("a timer fired with %v left and pending = %t", left, tm.pending)
				}
				settle(tm)
			})
		}
		for step := range 2 * len(timers) {
			tm := &timers[random.IntN(len(timers))]
			want := tm.pending
			var got bool
			if random.IntN(3) == 0 {
				got = tm.Reset(arm(tm))
			} else if tm.Cancel() {
				got = true
				settle(tm)
			}
			if got != want {
				return fmt.Errorf("a timer says pending = %t, want %t", got, want)
			}
			if step%400 == 399 {
				if err := t.Yield(); err != nil {
					return err
				}
			}
		}
		return t.Sleep(longest)
	})
}

// posts sends a burst of functions, which must run in order.
func (s *soak) posts(random *rand.Rand) error {
	burst, next, done := 1+random.IntN(100), 0, make(chan struct{})
	s.counters.expect("posts", burst)
	for i := range burst {
		err := s.loop.Post(func() {
			if i != next {
				s.t.Errorf("post %d ran in place %d", i, next)
			}
			s.counters.observe("posts", 1)
			next++
			if next == burst {
				close(done)
			}
		})
		if err != nil {
			return err
		}
	}
	return s.await("a post", done)
}

// helperJobs offloads jobs, and gives each a timeout that races with its result.
func (s *soak) helperJobs(random *rand.Rand) error {
	brief := func() time.Duration { return upTo(2*time.Millisecond, random) }
	return s.onLoop(func(t *loop.Task) error {
		return t.Group(func(g *loop.Group) error {
			for id := range 32 {
				g.Go(func(t *loop.Task) error { return s.helperJob(t, id, brief(), 4*brief()) })
			}
			return nil
		})
	})
}

func (s *soak) helperJob(t *loop.Task, id int, takes, timeout time.Duration) error {
	s.counters.expect("helper jobs settled", 1)
	f := loop.Offload(s.loop, func(ctx context.Context) (int, error) {
		select {
		case <-time.After(takes):
			return id, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	})
	f.OnDone(func(int, error) { s.counters.observe("helper jobs settled", 1) })
	got, err := loop.WaitFor(t, timeout, f)
	if errors.Is(err, loop.ErrElapsed) {
		return nil
	} else if err == nil && got != id {
		return fmt.Errorf("helper job %d gave the result of job %d", id, got)
	}
	return err
}

// notifySignals returns a workload that has one signal on its way at a time, since the kernel merges them.
func (s *soak) notifySignals() workload {
	arrived := make(chan struct{}, 1)
	loopos.Notify(s.loop, func(os.Signal) {
		s.counters.observe("signals", 1)
		select {
		case arrived <- struct{}{}:
		default: // one too many, which the counters will show
		}
	}, syscall.SIGUSR1)
	return func(*rand.Rand) error {
		s.counters.expect("signals", 1)
		if err := syscall.Kill(os.Getpid(), syscall.SIGUSR1); err != nil {
			return err
		}
		return s.await("a signal", arrived)
	}
}
