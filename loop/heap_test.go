package loop

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

// A timerModel is the plain meaning of the timer rules: a sorted list, run beside a loop.
type timerModel struct {
	t       *testing.T
	rng     *rand.Rand
	l       *Loop
	timers  []*Timer
	pending []modelEntry // by deadline, then by when set
}

type modelEntry struct {
	id   int
	when time.Time
	due  bool // in the current turn
}

func (m *timerModel) remove(id int) (was bool) {
	n := len(m.pending)
	m.pending = slices.DeleteFunc(m.pending, func(e modelEntry) bool { return e.id == id })
	return len(m.pending) < n
}

func (m *timerModel) insert(id int, d time.Duration) {
	when := m.l.Now().Add(max(d, 0))
	i, _ := slices.BinarySearchFunc(m.pending, when, func(e modelEntry, t time.Time) int { return cmp.Or(e.when.Compare(t), -1) })
	m.pending = slices.Insert(m.pending, i, modelEntry{id: id, when: when})
}

func (m *timerModel) cancel(id int) { testutil.Equal(m.t, m.timers[id].Cancel(), m.remove(id)) }

func (m *timerModel) reset(id int, d time.Duration) {
	testutil.Equal(m.t, m.timers[id].Reset(d), m.remove(id))
	m.insert(id, d)
}

func (m *timerModel) mutate() {
	d := time.Duration(m.rng.IntN(60) - 2)
	id := len(m.timers) - 1 - m.rng.IntN(min(len(m.timers), 400)+1)
	switch op := m.rng.IntN(200); {
	case id < 0 || op < 90:
		id := len(m.timers)
		m.timers = append(m.timers, m.l.CallLater(d, func() { m.fire(id) }))
		m.insert(id, d)
	case op < 160:
		m.reset(id, d)
	case op == 160 && m.rng.IntN(8) == 0: // enough to force compaction
		for _, e := range slices.Clone(m.pending) {
			if m.rng.IntN(8) > 0 {
				m.cancel(e.id)
			}
		}
	case op == 161 && m.rng.IntN(4) == 0: // enough to have all entries refreshed at once
		for _, e := range slices.Clone(m.pending) {
			m.reset(e.id, e.when.Sub(m.l.Now())+40)
		}
	case op == 162:
		m.l.timers.serial = serialMask // the next setting renumbers
	default:
		m.cancel(id)
	}
	m.compare()
}

func (m *timerModel) compare() {
	testutil.Equal(m.t, m.l.Stats().Timers, len(m.pending))
	switch m.rng.IntN(20) { // asking refreshes the heap, which would hide faults
	case 0:
		m.compareNextTimeout()
	case 1:
		m.compareWakeUp(m.l.clock.now().add(time.Duration(m.rng.IntN(10))))
	}
}

// compareWakeUp checks what an idle loop on real time would wait for: never too
// long, and too briefly only beyond horizon and for a timer that is still pending.
func (m *timerModel) compareWakeUp(horizon instant) {
	h, want := &m.l.timers, never
	if len(m.pending) > 0 {
		want = m.l.clock.at(m.pending[0].when)
	}
	got := h.nextWithin(horizon)
	if got > want || got < want && (got <= horizon || h.slots[h.entries[0].slot()] == nil) {
		m.t.Fatalf("would wake at %d for a deadline of %d and a horizon of %d", got, want, horizon)
	}
}

func (m *timerModel) compareNextTimeout() {
	d, ok := m.l.NextTimeout()
	testutil.Equal(m.t, ok, len(m.pending) > 0)
	if ok {
		testutil.Equal(m.t, d, max(m.pending[0].when.Sub(m.l.Now()), 0))
	}
}

func (m *timerModel) fire(id int) {
	if len(m.pending) == 0 || m.pending[0].id != id || !m.pending[0].due {
		m.t.Fatalf("timer %d fired at %v; the model has %v", id, m.l.Now(), m.pending)
	}
	m.pending = m.pending[1:]
	for range m.rng.IntN(3) {
		m.mutate()
	}
}

func (m *timerModel) turn() {
	m.l.Clock().Advance(time.Duration(m.rng.IntN(12)))
	for i, e := range m.pending {
		m.pending[i].due = !e.when.After(m.l.Now())
	}
	testutil.Check(m.t, m.l.RunOnce())
	if len(m.pending) > 0 && m.pending[0].due {
		m.t.Fatalf("timer %d did not fire", m.pending[0].id)
	}
}

func manualLoop(t *testing.T) *Loop {
	l := testutil.Must(New(WithClock(NewFakeClock())))
	t.Cleanup(func() { testutil.Check(t, l.Close()) })
	return l
}

func TestRandomTimerOperationsAgreeWithASortedList(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := &timerModel{t: t, rng: rand.New(rand.NewPCG(seed, 0)), l: manualLoop(t)}
			for range 40 {
				for range m.rng.IntN(1 + 15*int(seed)) {
					m.mutate()
				}
				m.turn()
			}
		})
	}
}

func TestDeadEntriesNeverFarOutnumberLiveOnes(t *testing.T) {
	l := manualLoop(t)
	var timers []*Timer
	for i := range 3 * minShrink {
		timers = append(timers, l.CallLater(time.Duration(i), func() {}))
	}
	for i, tm := range timers {
		tm.Cancel()
		if live, n := len(timers)-i-1, len(l.timers.entries); n > max(2*live, live+minCompaction) {
			t.Fatalf("%d entries for %d live timers", n, live)
		}
	}
	testutil.Equal(t, len(l.timers.slots) <= minShrink, true)
}

func TestTiesKeepTheirOrderWhenSerialNumbersRunOut(t *testing.T) {
	l := manualLoop(t)
	l.timers.serial = serialMask - 3*serialUnit
	var log testutil.Events
	first := l.CallLater(0, log.Func("reset"))
	for _, name := range []string{"a", "b", "c", "d"} {
		l.CallLater(0, log.Func(name))
	}
	first.Reset(0)
	testutil.Check(t, l.RunOnce())
	log.Want(t, "a", "b", "c", "d", "reset")
}
