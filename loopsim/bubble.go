package loopsim

import (
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickloop/tickloop/internal/bubble"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/explore"
	"github.com/tickloop/tickloop/internal/traceback"
	"github.com/tickloop/tickloop/loop"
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
// virtual minutes after test and the T's cleanups. A panic of test fails it too. A panic
// on another goroutine ends the process, with tracebacks whose goroutine labels name the seed.
//
// Stall and clock rates do not reach goroutines' timers: a stalled host's goroutines go on, but send and
// receive nothing.
func (w *World) Bubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	misuse.MustHaveFunc("loopsim: Bubble", test != nil)
	switch {
	case w.bubble != nil:
		panicMisuse("Bubble", "the world has had a bubble already")
	case len(w.hosts) > 1 || w.phase != building:
		panicMisuse("Bubble", "it must be called before Host and Run")
	}
	w.bubble = bubble.New("loopsim")
	w.bubble.HasOwnLimits, w.bubble.Position = true, w.describePosition
	inBubble := func(t *testing.T) {
		t.Helper()
		defer func() { // package testing would end the process at once, before Explore could report
			if value := recover(); value != nil {
				t.Fatalf("loopsim: seed %d: %v", w.key, loop.NewPanicError(value))
			}
		}()
		p := newBubblePacer(t, w)
		w.pacer = p
		w.agenda.Follow(p.elapsed)
		t.Cleanup(func() { p.do(func() { w.phase = ended }) }) // a world that has not run cannot, outside its bubble
		test(t)
	}
	debug.SetTraceback("all") // a goroutine of time.AfterFunc inherits no label, so its panic must show the others
	explore.WithSeedLabel(t, uint64(w.key), func() { w.bubble.Test(t, inBubble) })
}

// Do runs fn between two steps of the world, at the present instant, and returns
// when fn has. There fn may call the world's methods. Do is for goroutines in the
// world's Bubble. Tasks, callbacks and invariants can call those methods directly,
// and the world waits for them, so Do panics if one of them calls it.
func (w *World) Do(fn func()) {
	misuse.MustHaveFunc("loopsim: Do", fn != nil)
	p, ok := w.pacer.(*bubblePacer)
	if !ok || !realtime.InBubble() {
		panicMisuse("Do", "it is for goroutines inside World.Bubble")
	}
	// Other goroutines also call Do during a step, so only the caller's stack can tell whether the world waits for it.
	caller := traceback.Own()
	switch doing := p.doing.Load(); {
	case caller.ID() == doing:
		fn()
	case caller.Blocks(p.running.Load(), doing):
		panicMisuse("Do", "called from a task, a callback or an invariant, which the world is waiting for; call the world's methods directly there")
	default:
		p.do(func() {
			p.doing.Store(caller.ID())
			defer p.doing.Store(0)
			fn()
		})
	}
}

// maxStepsBeforeDo is how many steps a call of Do waits for the hosts to become idle.
const maxStepsBeforeDo = 64

// A bubblePacer is the pacer of a world in a bubble. The world sleeps until its
// next event, so that package time moves the clock, and goroutines' timers fire on the way.
type bubblePacer struct {
	t     *testing.T
	world *World

	start       time.Time
	lastElapsed atomic.Int64

	timer    *time.Timer
	asleep   atomic.Bool
	settling atomic.Bool
	wakeCh   chan struct{}

	// Whoever has taken the token may use the world. Run has it, and lends it to calls of Do.
	token        chan struct{}
	tokenWaiters atomic.Int64
	stepsWaited  int // by those calls, while the hosts stayed busy

	running, doing atomic.Uint64 // the IDs of the goroutines in Run and in a function of Do, or zero
}

func newBubblePacer(t *testing.T, w *World) *bubblePacer {
	p := &bubblePacer{
		t: t, world: w, start: time.Now(),
		timer: time.NewTimer(time.Hour), wakeCh: make(chan struct{}, 1), token: make(chan struct{}, 1),
	}
	p.timer.Stop()
	p.token <- struct{}{}
	return p
}

// elapsed is the world's time. Outside the bubble, as in a failure's report, it is the last reading.
func (p *bubblePacer) elapsed() time.Duration {
	if realtime.InBubble() {
		p.lastElapsed.Store(int64(time.Since(p.start)))
	}
	return time.Duration(p.lastElapsed.Load())
}

func (p *bubblePacer) beginRun() {
	<-p.token
	p.running.Store(traceback.Own().ID())
	p.settle()
}

func (p *bubblePacer) endRun() {
	p.running.Store(0)
	p.token <- struct{}{}
	p.settle()
}

func (p *bubblePacer) settle() {
	p.world.bubble.Checkpoint()
	p.settling.Store(true)
	synctest.Wait()
	p.settling.Store(false)
}

// endStep lets calls of Do in if the hosts stay busy. Otherwise they wait for
// advance, so that what a goroutine wrote before its call is sent before it.
func (p *bubblePacer) endStep() {
	p.world.bubble.Step()
	if len(p.world.invariants) > 0 { // one may have woken a goroutine
		p.settle()
	}
	if p.hasWaiters() {
		p.stepsWaited++
		if p.stepsWaited == maxStepsBeforeDo {
			p.lendToken()
		}
	}
}

func (p *bubblePacer) advance() {
	if p.hasWaiters() {
		p.lendToken()
		return
	}
	w := p.world
	next, ok := w.agenda.Next()
	if !ok {
		next = agenda.Never
	}
	switch now, limit := p.elapsed(), min(w.limits.time, bubble.EndOfTime); {
	case next <= now:
	case now >= limit:
		p.failAtLimit(ok)
		return
	default:
		p.sleep(min(next, limit) - now)
	}
	if next <= p.elapsed() {
		w.agenda.Advance()
		p.settle()
	}
}

// failAtLimit is also how a deadlock shows, since until then a goroutine's timer might have ended it.
func (p *bubblePacer) failAtLimit(hasEvents bool) {
	cause := p.world.timeLimitError()
	if !hasEvents {
		cause = fmt.Errorf("loopsim: %w: the script is waiting, and no goroutine has woken it: %w", loop.ErrDeadlock, cause)
	}
	p.world.failWithDump(cause)
	p.world.finish(fmt.Errorf("the goroutines:\n\n%s", p.world.bubble.Stacks()))
}

// sleep follows a settle, so no goroutine can call wake before asleep is set.
func (p *bubblePacer) sleep(d time.Duration) {
	p.asleep.Store(true)
	p.timer.Reset(d)
	select {
	case <-p.timer.C:
	case <-p.wakeCh:
		p.timer.Stop()
	}
	p.settle()
	p.asleep.Store(false)
	if len(p.wakeCh) > 0 { // it came together with the timer
		<-p.wakeCh
	}
}

func (p *bubblePacer) wake() {
	if p.asleep.CompareAndSwap(true, false) {
		p.wakeCh <- struct{}{}
	}
}

// do runs fn on the calling goroutine, so that a panic or a t.Fatal in it is the caller's.
func (p *bubblePacer) do(fn func()) {
	p.tokenWaiters.Add(1)
	p.wake()
	<-p.token
	p.tokenWaiters.Add(-1)
	defer func() { p.token <- struct{}{} }()
	fn()
}

// lendToken returns when all who were waiting for the token have had it.
func (p *bubblePacer) lendToken() {
	p.stepsWaited = 0
	p.token <- struct{}{}
	<-p.token
	p.settle()
}

func (p *bubblePacer) waitsForGoroutines() bool {
	return (p.settling.Load() || p.asleep.Load()) && p.running.Load() != 0
}

func (p *bubblePacer) hasWaiters() bool { return p.tokenWaiters.Load() > 0 }

func (*bubblePacer) admitGoroutines() error { return nil }

func (p *bubblePacer) failFromGoroutine(err error) {
	go p.do(func() { // the caller may be a task
		if p.world.phase == running {
			p.world.finish(err)
		} else {
			p.t.Error(err)
		}
	})
}
