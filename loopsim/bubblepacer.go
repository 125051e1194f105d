package loopsim

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickloop/tickloop/internal/bubble"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/loop"
)

// maxStepsBeforeDo is how many steps a call of Do waits for the hosts to become idle.
const maxStepsBeforeDo = 64

// A bubblePacer is the pacer of a world in a bubble. The world sleeps until its
// next event, so that package time moves the clock, and goroutines' timers fire on the way.
type bubblePacer struct {
	t     *testing.T
	world *World

	start       time.Time
	lastElapsed atomic.Int64

	timer  *time.Timer
	asleep atomic.Bool
	wakeCh chan struct{}

	// Whoever has taken the token may use the world. Run has it, and lends it to calls of Do.
	token         chan struct{}
	wantToken     atomic.Int64
	stepsSinceAsk int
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
	p.settle()
}

func (p *bubblePacer) endRun() {
	p.token <- struct{}{}
	p.settle()
}

func (p *bubblePacer) settle() {
	p.world.bubble.Checkpoint()
	synctest.Wait()
}

// endStep lets calls of Do in if the hosts stay busy. Otherwise they wait for
// advance, so that what a goroutine wrote before its call is sent before it.
func (p *bubblePacer) endStep() {
	p.world.bubble.Step()
	if len(p.world.invariants) > 0 { // one may have woken a goroutine
		p.settle()
	}
	if p.wantToken.Load() > 0 {
		if p.stepsSinceAsk++; p.stepsSinceAsk == maxStepsBeforeDo {
			p.lendToken()
		}
	}
}

func (p *bubblePacer) advance() {
	if p.wantToken.Load() > 0 {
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
	p.world.fail(fmt.Errorf("the goroutines:\n\n%s", p.world.bubble.Stacks()))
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
	p.wantToken.Add(1)
	p.wake()
	<-p.token
	p.wantToken.Add(-1)
	defer func() { p.token <- struct{}{} }()
	fn()
}

// lendToken returns when all who were waiting for the token have had it.
func (p *bubblePacer) lendToken() {
	p.stepsSinceAsk = 0
	p.token <- struct{}{}
	<-p.token
	p.settle()
}

func (*bubblePacer) admitGoroutines() error { return nil }

func (p *bubblePacer) failFromGoroutine(err error) {
	go p.do(func() { // the caller may be a task
		if p.world.phase == running {
			p.world.fail(err)
		} else {
			p.t.Error(err)
		}
	})
}
