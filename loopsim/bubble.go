package loopsim

import (
	"testing"

	"github.com/tickloop/tickloop/internal/bubble"
)

// Bubble calls test in a testing/synctest bubble whose clock is the world's, so
// that hosts can run goroutine code, such as net/http, with loopstd.Run. The
// function sets w up and runs it, using the T that it is given. Bubble panics if
// w already has a host or a bubble.
//
// Before each step the world waits until every goroutine is durably blocked. It
// applies what they asked of the network in order of host and socket. Their bytes
// and sizes steer neither the schedule nor the digest, except that more than 1 MiB
// at once has to wait for a stream's window. Time is exact, but Go's scheduler is
// not seeded, so replay is likely and not promised.
//
// Goroutines may call Now and Sometimes, and use the world's loggers. For the
// other methods they need [World.Do]. Code in the bubble must not call synctest.Wait.
//
// The test fails, with the stacks of its goroutines, if the world makes no
// progress for TICKLOOP_STALL (10s) of real time, as when a goroutine wants a
// sync.Mutex whose holder waits for the network; and if goroutines are left ten
// virtual minutes after test and the T's cleanups.
func (w *World) Bubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	mustHaveFunc("Bubble", test != nil)
	switch {
	case w.bubble != nil:
		misuse("Bubble", "the world has had a bubble already")
	case len(w.hosts) > 1 || w.phase != building:
		misuse("Bubble", "it must be called before Host and Run")
	}
	w.bubble = bubble.New("loopsim")
	w.bubble.Test(t, func(t *testing.T) {
		t.Helper()
		p := newBubblePacer(t, w)
		w.pacer = p
		w.agenda.Follow(p.elapsed)
		t.Cleanup(func() { p.do(func() { w.phase = ended }) }) // a world that has not run cannot, outside its bubble
		test(t)
	})
}
