package looppool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/errtree"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/loop"
)

// virtualSize is the default number of loops on virtual time, where a test must not depend on its machine.
const virtualSize = 2

// maxFailures bounds the failures that Run returns. Later ones are counted.
const maxFailures = 100

// A Pool is a set of loops, each with a state of type S that only its own code is given.
// Any goroutine may call its methods, unless they say otherwise.
type Pool[S any] struct {
	members   []*member[S]
	home      *mailbox[S]                // of the loop that called Run
	mailboxes map[*loop.Loop]*mailbox[S] // the members' and the home loop's
	failed    atomic.Bool
	ended     atomic.Bool // body has returned
	closing   atomic.Bool // it has failed, or body has returned

	// These belong to the home loop.
	runner         loop.Waker
	cancelBody     func()
	starting, open int // the loops whose setup has not returned, and those that have not closed

	mu       sync.Mutex
	failures []error
	omitted  int
}

// Run starts n loops beside t's, and runs setup as a task on each. When all of those have
// returned it calls body, on t. Then it closes the loops and waits for them. None outlives it.
//
// An n of 0 means GOMAXPROCS on real time, and 2 on virtual time. In a world it is 1 to 4, by the seed and the
// host. Run panics if n is negative, or if opts give a clock.
//
// The loops have the options of t's loop, except its error handler, and then opts. An error handler in opts is
// called on every loop. Each loop's Rand is seeded from that of t's.
//
// If a setup fails, the others are cancelled, its loop's messages are dropped, and body is not called. A setup that
// calls a loop waits for that loop's setup, so [Each] or a cycle of calls deadlocks there.
//
// Cancelling t cancels body. So does a failure on any loop that nobody receives, and so does Stop on one, which
// closes that loop and counts as loop.ErrStopped. Run's error joins body's with these failures and
// the errors of closing, each with its loop's index. Once the pool is closing, an error that is
// only loop.ErrClosed or a cancellation is no failure.
func Run[S any](t *loop.Task, n int, setup func(t *loop.Task, p *Pool[S], index int) (S, error),
	body func(p *Pool[S]) error, opts ...loop.Option,
) (err error) {
	misuse.MustHaveFunc("looppool: Run", setup != nil && body != nil)
	if n < 0 {
		panic(fmt.Sprintf("looppool: Run: the number of loops is %d, which is negative", n))
	}
	p, err := newPool[S](t.Loop(), n, opts)
	if err != nil {
		return err
	}
	returned := false
	defer func() { // even if t is being unwound, and so can wait no longer
		failures := p.join()
		switch {
		case !returned:
			t.Loop().Report(failures)
		case err == nil:
			err = failures
		case failures != nil:
			err = errors.Join(err, failures)
		}
	}()
	p.launch(t.Context(), setup)
	err = p.runBody(t, body)
	returned = true
	return err
}

func newPool[S any](home *loop.Loop, n int, opts []loop.Option) (*Pool[S], error) {
	inherited := *innerOf(home).Config()
	inherited.ErrorHandler, inherited.Environment = nil, nil
	inherited.Name = cmp.Or(inherited.Name, "pool")
	size := runtime.GOMAXPROCS(0)
	if home.Clock() != nil || realtime.InBubble() {
		size = virtualSize
		inherited.Host = cmp.Or(inherited.Host, any(home))
		inherited.StallHandler = nil // the host's sees the turns of its guests
	}
	if inherited.Simulation != nil {
		size = inherited.Simulation.PoolSize()
	}

	p := &Pool[S]{home: new(mailbox[S]), mailboxes: map[*loop.Loop]*mailbox[S]{}}
	p.home.init(home)
	p.mailboxes[home] = p.home
	for index := range cmp.Or(n, size) {
		cfg := inherited
		cfg.Name = fmt.Sprintf("%s/%d", cfg.Name, index)
		cfg.Rand = rand.New(rand.NewPCG(home.Rand().Uint64(), home.Rand().Uint64()))
		applyOptions(&cfg, opts)
		m, err := newMember(p, index, &cfg)
		if err != nil {
			return nil, fmt.Errorf("looppool: loop %d: %w", index, err) // a loop that has never run holds nothing
		}
		p.members, p.mailboxes[m.loop] = append(p.members, m), &m.mailbox
	}
	return p, nil
}

func innerOf(l *loop.Loop) env.PoolLoop[loop.Task] {
	return (*loop.Local[env.Loop](l, nil)).(env.PoolLoop[loop.Task])
}

// An untouchedClock shows whether an option has set the clock.
type untouchedClock struct{}

func (untouchedClock) Elapsed() time.Duration { return 0 }

func applyOptions(cfg *env.Config, opts []loop.Option) {
	clock := cfg.Clock
	cfg.Clock = untouchedClock{}
	for _, opt := range opts {
		opt(cfg)
	}
	if cfg.Clock != (untouchedClock{}) {
		panic("looppool: Run: WithClock does not apply, as the loops share the clock of the one that calls Run")
	}
	cfg.Clock = clock
}

func (p *Pool[S]) launch(ctx context.Context, setup func(*loop.Task, *Pool[S], int) (S, error)) {
	p.starting, p.open = len(p.members), len(p.members)
	for _, m := range p.members {
		m.inner.Notify(func() { m.startSetup(setup) })
		m.launched = m.inner.Launch(ctx, m)
	}
}

// runBody waits for the setups, calls body and closes the pool. It leaves out a cancellation that a failure has caused.
func (p *Pool[S]) runBody(t *loop.Task, body func(*Pool[S]) error) (err error) {
	defer p.close(t)
	_ = t.Group(func(g *loop.Group) error { // only for its scope; the result is in err
		p.cancelBody = g.Cancel
		err = p.await(t, &p.starting)
		if err == nil && !p.failed.Load() {
			err = body(p)
		}
		if p.failed.Load() && p.excuses(err) {
			err = nil
		}
		return nil
	})
	return err
}

// await waits until a count that belongs to the home loop is zero.
func (p *Pool[S]) await(t *loop.Task, count *int) error {
	for *count > 0 {
		p.runner = t.Waker()
		if err := t.Park(); err != nil {
			return err
		}
	}
	return nil
}

// countDown takes one from such a count. Any goroutine may call it.
func (p *Pool[S]) countDown(count *int) {
	p.home.notify(notice[S](func() {
		*count--
		p.runner.Wake()
	}))
}

// close has all the loops close at once, so that a task which is calling another loop can finish its clean-up.
func (p *Pool[S]) close(t *loop.Task) {
	p.ended.Store(true)
	p.closing.Store(true)
	for _, m := range p.members {
		m.close()
	}
	for _, m := range p.members {
		m.launched.Shutdown()
	}
	_ = t.Shield(func() error { return p.await(t, &p.open) }) // nothing can cancel this wait
}

// join blocks until no loop is left, and returns the failures.
func (p *Pool[S]) join() error {
	for _, m := range p.members {
		m.launched.Join()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.omitted > 0 {
		p.failures = append(p.failures, fmt.Errorf("looppool: and %d more errors", p.omitted))
	}
	if len(p.failures) == 1 {
		return p.failures[0]
	}
	return errors.Join(p.failures...)
}

// excuses reports whether err is only what closing the pool causes.
func (p *Pool[S]) excuses(err error) bool {
	return p.closing.Load() && errtree.EveryLeaf[*loop.PanicError](err, func(leaf error) bool {
		return errors.Is(leaf, loop.ErrClosed) || errors.Is(leaf, context.Canceled)
	})
}

// fail keeps err for Run, and cancels body. Any goroutine may call it.
func (p *Pool[S]) fail(index int, err error) {
	p.mu.Lock()
	if len(p.failures) < maxFailures {
		p.failures = append(p.failures, fmt.Errorf("looppool: loop %d: %w", index, err))
	} else {
		p.omitted++
	}
	p.mu.Unlock()
	p.closing.Store(true)
	if !p.failed.Swap(true) {
		p.home.notify(notice[S](func() { p.cancelBody() }))
	}
}

// Len returns the number of loops.
func (p *Pool[S]) Len() int { return len(p.members) }

// Loop returns the loop with the given index, for the methods that any goroutine may call, such
// as Stats and Dump, and for loop.Submit. Like every call that takes an index, it panics if that is out of range.
func (p *Pool[S]) Loop(index int) *loop.Loop { return p.member("Loop", index).loop }

func (p *Pool[S]) member(caller string, index int) *member[S] {
	if index < 0 || index >= len(p.members) {
		panic(fmt.Sprintf("looppool: %s: the index %d is out of range for %d loops", caller, index, len(p.members)))
	}
	return p.members[index]
}

// Owner returns the index of the loop that key belongs to. Keys spread evenly. The result depends
// only on key and Len, and is the same in every process and release, so it may be stored.
// That also means that a peer who chooses its keys can put them all on one loop.
func (p *Pool[S]) Owner(key string) int {
	hash := uint64(0xcbf29ce484222325) // FNV-1a
	for i := range len(key) {
		hash = (hash ^ uint64(key[i])) * 0x100000001b3
	}
	hash = (hash ^ hash>>30) * 0xbf58476d1ce4e5b9 // SplitMix64's output function, so that every bit counts
	hash = (hash ^ hash>>27) * 0x94d049bb133111eb
	index, _ := bits.Mul64(hash^hash>>31, uint64(len(p.members)))
	return int(index)
}

// Post queues fn to run as a callback on the loop with the given index. It never waits.
// If it returns nil, fn runs, unless that loop's setup fails.
func (p *Pool[S]) Post(index int, fn func(S)) error {
	misuse.MustHaveFunc("looppool: Post", fn != nil)
	return p.member("Post", index).send(posted[S](fn))
}
