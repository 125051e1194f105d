package loop_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

// A runModel is the plain meaning of timers, repeats, Stop and RunFor: a sorted list, run beside a loop.
type runModel struct {
	*rig
	rng     *rand.Rand
	timers  []*modelTimer
	pending []*modelTimer // by deadline, then by when set
	reached time.Duration // the clock moves only to a deadline, or by Advance
	stopped bool
	steps   int // left for the callbacks of this RunFor
}

type modelTimer struct {
	*loop.Timer
	when, period time.Duration
	missed       loop.MissedTickBehavior
}

func (m *runModel) now() time.Duration { return m.Clock().Elapsed() }

// delay draws from few values, so that ties are common.
func (m *runModel) delay() time.Duration { return time.Duration(m.rng.IntN(12)) * time.Millisecond }

func (m *runModel) remove(tm *modelTimer) (was bool) {
	was = slices.Contains(m.pending, tm)
	m.pending = slices.DeleteFunc(m.pending, func(other *modelTimer) bool { return other == tm })
	return was
}

func (m *runModel) insert(tm *modelTimer, when time.Duration) {
	tm.when, m.pending = when, append(m.pending, tm)
	slices.SortStableFunc(m.pending, func(a, b *modelTimer) int { return cmp.Compare(a.when, b.when) })
}

func (m *runModel) step() {
	d, tm := m.delay(), new(modelTimer)
	switch op := m.rng.IntN(20); {
	case op < 6 || len(m.timers) == 0:
		tm.Timer = m.CallLater(d, func() { m.fire(tm) })
		m.timers = append(m.timers, tm)
		m.insert(tm, m.now()+d)
	case op < 8:
		tm.period, tm.missed = d+time.Millisecond, loop.MissedTickBehavior(m.rng.IntN(3))
		tm.Timer = m.CallEvery(tm.period, tm.missed, func() { m.fire(tm) })
		m.timers = append(m.timers, tm)
		m.insert(tm, m.now()+tm.period)
	case op < 12:
		tm = m.timers[m.rng.IntN(len(m.timers))]
		testutil.Equal(m.t, tm.Reset(d), m.remove(tm))
		m.insert(tm, m.now()+d)
	case op < 18:
		tm = m.timers[m.rng.IntN(len(m.timers))]
		testutil.Equal(m.t, tm.Cancel(), m.remove(tm))
	case op < 19:
		m.Clock().Advance(2 * d)
		m.reached = m.now()
	default:
		m.Stop()
		m.stopped = true
	}
	testutil.Equal(m.t, m.Stats().Timers, len(m.pending))
}

func (m *runModel) fire(tm *modelTimer) {
	if len(m.pending) == 0 || m.pending[0] != tm {
		m.t.Fatalf("at %v a timer for %v fired out of turn", m.now(), tm.when)
	}
	m.reached = max(m.reached, tm.when)
	testutil.Equal(m.t, m.now(), m.reached)
	m.remove(tm)
	switch late := m.now() - tm.when; {
	case tm.period == 0:
	case tm.missed == loop.Burst || late <= 5*time.Millisecond:
		m.insert(tm, tm.when+tm.period)
	case tm.missed == loop.Delay:
		m.insert(tm, m.now()+tm.period)
	default:
		m.insert(tm, m.now()-late%tm.period+tm.period)
	}
	if m.steps > 0 {
		m.steps--
		m.step()
	}
}

func (m *runModel) runFor(d time.Duration) {
	end := m.now() + d
	m.steps = m.rng.IntN(10)
	err := m.RunFor(d)
	if m.stopped {
		testutil.Equal(m.t, err, loop.ErrStopped)
	} else {
		testutil.Check(m.t, err)
		testutil.Equal(m.t, m.now(), max(m.reached, end))
		if len(m.pending) > 0 && m.pending[0].when <= end {
			m.t.Fatalf("a RunFor until %v left a timer for %v", end, m.pending[0].when)
		}
	}
	m.stopped, m.reached = false, m.now()
}

func TestRandomRunsOfRepeatingTimersAgreeWithASortedList(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := &runModel{rig: fakeRig(t), rng: rand.New(rand.NewPCG(seed, 0))}
			for range 30 {
				for range m.rng.IntN(5) {
					m.step()
				}
				m.runFor(m.delay())
			}
		})
	}
}
