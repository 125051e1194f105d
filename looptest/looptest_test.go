package looptest_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
	"github.com/tickloop/tickloop/poller"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func failuresOf(t *testing.T, main func(*loop.Task) error, opts ...loop.Option) string {
	return testutil.Failures(t, func(tb testing.TB) {
		looptest.Run(tb, main, opts...)
		tb.Errorf("Run returned")
	})
}

func TestRunJumpsAndClosesTheLoop(t *testing.T) {
	var l *loop.Loop
	looptest.Run(t, func(task *loop.Task) error {
		l = task.Loop()
		l.CallEvery(time.Hour, loop.Burst, func() {})
		return task.Sleep(24 * time.Hour)
	})
	testutil.Equal(t, l.Clock().Elapsed(), 24*time.Hour)
	testutil.Equal(t, l.RunOnce(), loop.ErrClosed)
}

func TestOptionsMayGiveAnotherClock(t *testing.T) {
	for _, clock := range []*loop.FakeClock{nil, loop.NewFakeClock()} {
		looptest.Run(t, func(task *loop.Task) error {
			testutil.Equal(t, task.Loop().Clock(), clock)
			return nil
		}, loop.WithClock(clock))
	}
}

func waitForNobody(task *loop.Task) error { return task.Park() }

func TestRunEndsTheTestAndSaysWhy(t *testing.T) {
	for want, main := range map[string]func(*loop.Task) error{
		"looptest: EOF":  func(*loop.Task) error { return io.EOF },
		"panic: in main": func(*loop.Task) error { panic("in main") },
		"waitForNobody":  waitForNobody,
		"panic: in a callback": func(task *loop.Task) error {
			task.Loop().CallSoon(func() { panic("in a callback") })
			return task.Sleep(time.Second)
		},
		"looptest: short write": func(task *loop.Task) error {
			task.Loop().OnClose(func() error { return io.ErrShortWrite })
			return nil
		},
	} {
		text := failuresOf(t, main)
		testutil.Contains(t, text, want)
		testutil.Equal(t, strings.Contains(text, "Run returned"), false)
	}
}

func TestRunFailsOnAClockInUse(t *testing.T) {
	testutil.Contains(t, failuresOf(t, waitForNobody, loop.WithClock(looptest.New(t).Clock())), "in use")
}

func TestFatalInATaskEndsTheTestAndClosesTheLoop(t *testing.T) {
	var l *loop.Loop
	text := testutil.Failures(t, func(tb testing.TB) {
		looptest.Run(tb, func(task *loop.Task) error {
			l = task.Loop()
			l.Go(func(*loop.Task) error {
				tb.Fatalf("fatal")
				return nil
			})
			return task.Sleep(time.Hour)
		})
		tb.Errorf("Run returned")
	})
	testutil.Equal(t, text, "fatal\n")
	testutil.Equal(t, l.RunOnce(), loop.ErrClosed)
}

func TestSkipInATaskSkipsTheTest(t *testing.T) {
	var inner *testing.T
	t.Run("skipped on purpose", func(t *testing.T) {
		inner = t
		looptest.Run(t, func(*loop.Task) error {
			t.SkipNow()
			return nil
		})
		t.Error("Run returned")
	})
	testutil.Equal(t, inner.Skipped(), true)
}

func TestNewClosesTheLoopWhenTheTestEnds(t *testing.T) {
	text := testutil.Failures(t, func(tb testing.TB) {
		l := looptest.New(tb)
		l.OnClose(func() error { return fmt.Errorf("closed at %v", l.Clock().Elapsed()) })
		l.CallLater(time.Hour, l.Stop)
		testutil.Check(tb, l.Run(tb.Context()))
	})
	testutil.Equal(t, text, "looptest: closed at 1h0m0s\n")
}

func TestRandIsSeededTheSameUnlessASeedIsGiven(t *testing.T) {
	draw := func(opts ...loop.Option) uint64 { return looptest.New(t, opts...).Rand().Uint64() }
	seeded := loop.WithSeed(7)
	testutil.Equal(t, draw(), draw())
	testutil.Equal(t, draw(seeded), draw(seeded))
	testutil.Equal(t, draw(seeded) == draw(), false)
}

func TestNoGraceGivesEachLoopItsOwnClockThatJumpsAtOnce(t *testing.T) {
	noGrace := looptest.NoGrace()
	other := looptest.New(t, noGrace)
	looptest.Run(t, func(task *loop.Task) error {
		fd, _ := testutil.SocketPair(t)
		defer testutil.Must(task.Loop().Watch(fd, poller.Read, func(poller.Interest) {})).Close() //nolint:errcheck // the loop closes it too
		const jumps = 10_000
		start := time.Now()
		for i := 0; i < jumps && time.Since(start) < jumps*loop.AutojumpGrace/5; i++ {
			testutil.Check(t, task.Sleep(time.Second))
		}
		testutil.Equal(t, task.Loop().Clock().Elapsed(), jumps*time.Second)
		return nil
	}, noGrace)
	testutil.Equal(t, other.Clock().Elapsed(), 0)
}
