package loop

import "time"

// Waking a thread costs more than most timers' work. So on real time a wake-up is put off when that
// lets it serve several timers. A timer's slack is how long it may be kept waiting for others.
const (
	slackDivisor = 32      // a slack is at most the delay divided by this
	slackStep    = 1 << 16 // nanoseconds; slacks are whole steps, so that one fits in a key
	maxSlack     = slackStep * (slackMask / slackUnit)

	// maxJoined bounds the search for timers that can share a wake-up. With more the loop hardly sleeps.
	maxJoined = 1024
)

// setDelay gives tm the slack of a delay of d, from its next setting on.
func (tm *Timer) setDelay(d time.Duration) {
	steps := min(uint64(max(d, 0))/(slackDivisor*slackStep), maxSlack/slackStep)
	tm.key.tag = tm.key.tag&^slackMask | steps*slackUnit
}

// latest returns the end of the timer's slack.
func (k key) latest() instant {
	return k.when.add(time.Duration(k.tag&slackMask/slackUnit) * slackStep)
}

// sharedWakeUp returns the last deadline that is within the slack of every timer before it.
// For a lone timer that is its own, which is next.
func (h *timerHeap) sharedWakeUp(next instant) instant {
	s := joinSearch{heap: h, limit: next.add(maxSlack), found: h.joined[:0], budget: maxJoined}
	if len(h.recent) > 0 && h.recentBound <= s.limit {
		h.insertRecent()
	}
	s.visit(0)
	h.joined = s.found
	if s.budget < 0 {
		return next
	}
	for _, when := range s.found {
		if when <= s.limit {
			next = max(next, when)
		}
	}
	return next
}

// A joinSearch walks the top of the heap.
type joinSearch struct {
	heap   *timerHeap
	limit  instant   // the earliest end of a slack so far
	found  []instant // the deadlines so far
	budget int       // how many more entries it may visit
}

func (s *joinSearch) visit(i int) {
	entries := s.heap.entries
	if i >= len(entries) || entries[i].when > s.limit || s.budget < 0 {
		return
	}
	s.budget--
	if tm := s.heap.slots[entries[i].slot()]; tm != nil {
		s.found, s.limit = append(s.found, tm.key.when), min(s.limit, tm.key.latest())
	}
	for child := 4*i + 1; child <= 4*i+4; child++ {
		s.visit(child)
	}
}

// sleepUntil is the wait of an idle loop whose earliest timer is due at next, and which must be back by until.
//
// It looks for other timers only if that one is near and the last such sleep ran to its end. So
// a loop that I/O wakes anyway does not search again and again, and a search pays for itself.
func (l *Loop) sleepUntil(next, until, now instant) {
	if l.sleptOut && l.realKernel != nil && next.since(now) < maxSlack {
		if shared := l.timers.sharedWakeUp(next); shared > next {
			next, now = shared, l.clock.now()
		}
	}
	l.sleptOut = l.wait(min(next, until).since(now))
}
