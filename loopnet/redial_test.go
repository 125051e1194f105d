package loopnet_test

import (
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// redialWorld runs script in a world with no latency, whose "server" gives its connections on port 1 to accept.
func redialWorld(t *testing.T, accept func(*loopnet.Conn), script func(*loop.Task, *loopnet.Network)) {
	t.Helper()
	w := loopsim.New(1)
	w.SetLatency(0, 0)
	w.Host("server", func(_ *loop.Task, n *loopnet.Network) error {
		testutil.Must(n.Listen("tcp", ":1")).OnAccept(accept)
		return nil
	})
	testutil.Check(t, w.Run(func(task *loop.Task, n *loopnet.Network) error {
		testutil.Check(t, task.Sleep(time.Second))
		script(task, n)
		return nil
	}))
}

func wantWait(t *testing.T, got, delay time.Duration) {
	t.Helper()
	if got < delay/2 || got > delay {
		t.Errorf("waited %v, want %v to %v", got, delay/2, delay)
	}
}

func TestRedialBacksOffAndReportsEachFailure(t *testing.T) {
	redialWorld(t, func(*loopnet.Conn) {}, func(task *loop.Task, n *loopnet.Network) {
		times, start := []time.Time{}, n.Loop().Now()
		var stop func()
		stop = n.Redial("tcp", "server:2", func(*loopnet.Conn) { t.Error("connected") }, loopnet.WithErrorHandler(func(err error) {
			testutil.ErrorIs(t, err, syscall.ECONNREFUSED)
			times = append(times, n.Loop().Now())
			if len(times) == 14 {
				stop()
			}
		}))
		testutil.Check(t, task.Sleep(time.Hour))
		testutil.Equal(t, len(times), 14)
		testutil.Equal(t, times[0], start)
		for i := range len(times) - 1 {
			wantWait(t, times[i+1].Sub(times[i]), min(100*time.Millisecond<<i, 30*time.Second))
		}
	})
}

func TestRedialStartsAgainAfterALastingConnection(t *testing.T) {
	const limit = 16 * time.Second
	lives := []time.Duration{0, 0, limit - 1, limit, 0, time.Hour}
	accepted := 0
	hangUp := func(c *loopnet.Conn) {
		c.CallLater(lives[accepted], func() { _ = c.Close() })
		accepted++
	}
	redialWorld(t, hangUp, func(task *loop.Task, n *loopnet.Network) {
		var times []time.Time
		stop := n.Redial("tcp", "server:1", func(*loopnet.Conn) { times = append(times, n.Loop().Now()) }, loopnet.WithBackoff(time.Second, limit))
		defer stop()
		testutil.Check(t, task.Sleep(time.Minute))
		testutil.Equal(t, len(times), len(lives))
		for i, delay := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, time.Second, 2 * time.Second} {
			wantWait(t, times[i+1].Sub(times[i])-lives[i], delay)
		}
	})
}

func TestStoppedRedialLeavesNothing(t *testing.T) {
	for turns := range 12 { // the dial has not begun, is under way, has just ended, or has been handed over
		open := 0
		count := func(c *loopnet.Conn) {
			open++
			c.OnClose(func(error) { open-- })
		}
		redialWorld(t, count, func(task *loop.Task, n *loopnet.Network) {
			stopped := false
			stop := n.Redial("tcp", "server:1", func(*loopnet.Conn) { testutil.Equal(t, stopped, false) },
				loopnet.WithErrorHandler(func(err error) { t.Error(err) }))
			for range turns {
				testutil.Check(t, task.Sleep(time.Duration(turns/10)))
			}
			stop()
			stop()
			stopped = true
			testutil.Check(t, task.Sleep(time.Hour))
			testutil.Equal(t, open, 0)
		})
	}
}

func TestRedialLeavesTheCallbacksToTheUser(t *testing.T) {
	var events testutil.Events
	redialWorld(t, func(c *loopnet.Conn) { c.CallLater(time.Minute, func() { _ = c.Close() }) }, func(task *loop.Task, n *loopnet.Network) {
		n.Redial("tcp", "server:1", func(c *loopnet.Conn) {
			if len(events) == 0 {
				panic("in onConn")
			}
			c.OnClosing(func(cause error) { events.Add("%v", cause) })
			c.OnClose(func(error) {})
		}, loopnet.WithErrorHandler(func(err error) {
			testutil.Contains(t, err, "in onConn")
			events.Add("panic")
		}))
		testutil.Check(t, task.Sleep(90*time.Second))
	})
	events.Want(t, "panic", io.EOF.Error(), loop.ErrClosed.Error())
}

func TestWithBackoffRefusesBadBounds(t *testing.T) {
	testutil.Panics(t, "WithBackoff", func() { loopnet.WithBackoff(0, time.Second) })
	testutil.Panics(t, "WithBackoff", func() { loopnet.WithBackoff(time.Minute, time.Second) })
}
