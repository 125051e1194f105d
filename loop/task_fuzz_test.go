package loop_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

// FuzzTaskPrograms runs random programs beside a model of cancellation.
func FuzzTaskPrograms(f *testing.F) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		code := make([]byte, 600)
		for i := range code {
			code[i] = byte(rng.Uint32())
		}
		f.Add(code)
	}
	f.Fuzz(func(t *testing.T, code []byte) {
		code = code[:min(len(code), 2000)]
		if first, second := runProgram(t, code), runProgram(t, code); !slices.Equal(first, second) {
			t.Errorf("two runs differ:\n%q\n%q", first, second)
		}
	})
}

// A modelScope says independently of the loop whether a scope should be cancelled.
type modelScope struct {
	outer *modelScope // nil for a shield and a task of its own
	hit   bool
}

func (s *modelScope) cancelled() bool { return s != nil && (s.hit || s.outer.cancelled()) }

// A program's tasks all draw their next step from one string of bytes.
type program struct {
	t       *testing.T
	l       *loop.Loop
	code    []byte
	trace   testutil.Events
	cancels []func()

	chans    [2]*loopsync.Chan[int]
	items    int
	balance  map[int]int // for each item, sends less receipts
	mutex    loopsync.Mutex
	locked   bool
	failures []error
}

func runProgram(t *testing.T, code []byte) testutil.Events {
	var surfaced []error
	l := testutil.Must(loop.New(loop.WithClock(loop.NewFakeClock(loop.Autojump())), reportedTo(&surfaced)))
	p := &program{t: t, l: l, code: code, balance: map[int]int{}}
	p.chans = [2]*loopsync.Chan[int]{loopsync.NewChan[int](0), loopsync.NewChan[int](2)}
	testutil.Check(t, l.RunTask(t.Context(), func(task *loop.Task) error {
		for len(p.code) > 0 {
			p.spawn()
			testutil.Check(t, task.Sleep(p.duration()))
		}
		testutil.Check(t, task.Sleep(time.Hour))
		testutil.Equal(t, l.Stats().Tasks, 1)
		wantNoTimer(t, l)
		return p.mutex.Lock(task)
	}))
	testutil.Check(t, l.Close())

	for _, ch := range p.chans {
		for ch.Ready() {
			p.balance[testutil.Must(ch.TryRecv())]--
		}
	}
	for item, n := range p.balance {
		if n != 0 {
			t.Errorf("item %d was sent %d times more than it was received", item, n)
		}
	}
	for _, failure := range p.failures {
		testutil.ErrorIs(t, errors.Join(surfaced...), failure)
	}
	for _, err := range surfaced {
		testutil.ErrorIs(t, err, errDiskFull)
	}
	return p.trace
}

func (p *program) draw(n int) int {
	if len(p.code) == 0 {
		return 0
	}
	b := p.code[0]
	p.code = p.code[1:]
	return int(b) % n
}

// duration draws from few values, so that ties are common.
func (p *program) duration() time.Duration { return time.Duration(p.draw(5)) }

// block runs a few steps. It stops at a failure, and half the time at a cancellation.
func (p *program) block(task *loop.Task, s *modelScope) error {
	for range p.draw(6) {
		err := p.step(task, s)
		testutil.Equal(p.t, task.Context().Err() != nil, s.cancelled())
		p.trace.Add("%v %v", p.l.Clock().Elapsed(), err)
		if err != nil && (err != context.Canceled || p.draw(2) == 0) {
			return err
		}
	}
	return nil
}

func (p *program) step(task *loop.Task, s *modelScope) error {
	ch := p.chans[p.draw(2)]
	switch p.draw(16) {
	case 0:
		return p.wait(s, task.Yield)
	case 1, 2:
		return p.sleep(task, s)
	case 3, 4:
		return p.timeout(task, s, p.duration())
	case 5:
		return task.Shield(func() error { return p.timeout(task, nil, p.duration()) })
	case 6:
		return p.group(task, s)
	case 7:
		f := p.spawn()
		return p.wait(s, func() error { return testutil.Second(f.Await(task)) })
	case 8:
		p.l.CallLater(p.duration(), p.cancels[len(p.cancels)-1-p.draw(min(4, len(p.cancels)))])
		return nil
	case 9, 10:
		return p.wait(s, func() error { return p.send(task, ch) })
	case 11:
		return p.wait(s, func() error { return p.recv(task, ch) })
	case 12:
		return p.wait(s, func() error { return p.choose(task) })
	case 13:
		return p.lock(task, s)
	case 14:
		for range waitBudget - 2 { // so that one of the next waits begins with a yield
			_ = p.wait(s, func() error { return task.CheckpointFor(nil) })
		}
		return nil
	default:
		p.failures = append(p.failures, fmt.Errorf("%d: %w", len(p.failures), errDiskFull))
		return p.failures[len(p.failures)-1]
	}
}

// wait checks the rules that hold for every wait.
func (p *program) wait(s *modelScope, call func() error) error {
	before, start := s.cancelled(), p.l.Now()
	err := call()
	if before && (err != context.Canceled || p.l.Since(start) != 0) {
		p.t.Errorf("a wait begun in a cancelled scope returned %v after %v", err, p.l.Since(start))
	}
	if err != nil && (err != context.Canceled || !s.cancelled()) {
		p.t.Errorf("a wait returned %v; its scope is cancelled: %v", err, s.cancelled())
	}
	return err
}

func (p *program) sleep(task *loop.Task, s *modelScope) error {
	d, start := p.duration(), p.l.Now()
	err := p.wait(s, func() error { return task.Sleep(d) })
	if took := p.l.Since(start); took > d || err == nil && took < d {
		p.t.Errorf("a sleep of %v returned %v after %v", d, err, took)
	}
	return err
}

// timeout swallows ErrElapsed once it has checked it.
func (p *program) timeout(task *loop.Task, outer *modelScope, d time.Duration) error {
	s := &modelScope{outer: outer}
	defer p.l.CallLater(d, func() { s.hit = true }).Cancel()
	var body error
	err := task.Timeout(d, func() error {
		body = p.block(task, s)
		return body
	})
	if body == context.Canceled && !outer.cancelled() {
		testutil.Equal(p.t, err, loop.ErrElapsed)
		return nil
	}
	testutil.Equal(p.t, err, body)
	return err
}

func (p *program) group(task *loop.Task, outer *modelScope) error {
	s := &modelScope{outer: outer}
	running, failed := 0, false
	member := func(task *loop.Task) error {
		err := p.block(task, s)
		running--
		if err != nil && err != context.Canceled {
			s.hit, failed = true, true
		}
		return err
	}
	err := task.Group(func(g *loop.Group) error {
		p.cancels = append(p.cancels, func() { s.hit = true; g.Cancel() })
		running = 1 + p.draw(4)
		for range running - 1 {
			g.Go(member)
		}
		return member(task)
	})
	testutil.Equal(p.t, running, 0)
	testutil.Equal(p.t, errors.Is(err, errDiskFull), failed)
	testutil.Equal(p.t, errors.Is(err, context.Canceled), !failed && outer.cancelled())
	return err
}

// spawn starts a task that reports its own failure. Its timeout makes every program end.
func (p *program) spawn() *loop.Future[struct{}] {
	s := new(modelScope)
	f := p.l.Go(func(task *loop.Task) error {
		if err := p.timeout(task, s, 20); !task.IsCancellation(err) {
			p.l.Report(err)
		}
		return nil
	})
	p.cancels = append(p.cancels, func() { s.hit = true; f.Cancel() })
	return f
}

func (p *program) send(task *loop.Task, ch *loopsync.Chan[int]) error {
	p.items++
	item := p.items
	err := ch.Send(task, item)
	if err == nil {
		p.balance[item]++
	}
	return err
}

func (p *program) recv(task *loop.Task, ch *loopsync.Chan[int]) error {
	item, err := ch.Recv(task)
	if err == nil {
		p.balance[item]--
	}
	return err
}

func (p *program) choose(task *loop.Task) error {
	alarm := p.l.After(p.duration())
	sources := []loop.Awaitable{p.chans[0], p.chans[1], alarm}
	i, err := task.Select(sources...)
	if err != nil {
		return err
	}
	testutil.Equal(p.t, i, slices.IndexFunc(sources, loop.Awaitable.Ready))
	turns := p.l.Stats().Turns
	if i < len(p.chans) {
		err = p.recv(task, p.chans[i])
	} else {
		err = alarm.Wait(task)
	}
	testutil.Equal(p.t, err, nil)
	testutil.Equal(p.t, p.l.Stats().Turns, turns)
	return nil
}

func (p *program) lock(task *loop.Task, s *modelScope) error {
	if err := p.wait(s, func() error { return p.mutex.Lock(task) }); err != nil {
		return err
	}
	defer p.mutex.Unlock()
	testutil.Equal(p.t, p.locked, false)
	p.locked = true
	defer func() { p.locked = false }()
	return p.sleep(task, s)
}
