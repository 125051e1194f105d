package loopsim_test

import (
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func TestSettleWaitsForBytesOnLoopback(t *testing.T) {
	for seed := range uint64(20) {
		run(t, loopsim.New(seed), func(task *loop.Task, n *loopnet.Network) error {
			got := ""
			testutil.Must(n.Listen("tcp", ":7")).OnAccept(func(c *loopnet.Conn) {
				c.OnData(func(data []byte) int { got += string(data); return len(data) })
			})
			c := testutil.Must(n.Dial(task, "tcp", "localhost:7"))
			before := elapsed(task)
			testutil.Check(t, c.Send([]byte("hello")))
			testutil.Check(t, task.Settle())
			testutil.Equal(t, got, "hello")
			testutil.Equal(t, elapsed(task), before)
			return nil
		})
	}
}

func TestSettleWaitsForOtherHosts(t *testing.T) {
	for seed := range uint64(20) {
		w, turns, settled := loopsim.New(seed), 0, 0
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			for sleep(task, time.Second); turns < 10; turns++ {
				testutil.Check(t, task.Yield())
			}
			return nil
		})
		settle := func(task *loop.Task, _ *loopnet.Network) error {
			sleep(task, time.Second)
			testutil.Check(t, task.Settle())
			testutil.Equal(t, turns, 10)
			testutil.Equal(t, elapsed(task), time.Second)
			settled++
			return task.Sleep(time.Second)
		}
		w.Host("observer", settle)
		run(t, w, settle)
		testutil.Equal(t, settled, 2)
	}
}

func TestSettleOutlastsItsHostsStall(t *testing.T) {
	var w *loopsim.World
	var settledAt time.Duration
	w = steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
		testutil.Check(t, task.Settle())
		settledAt = elapsed(task)
		return nil
	})
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		w.Stall("server", time.Second)
		return task.Sleep(time.Minute)
	})
	testutil.Equal(t, settledAt, time.Second)
}
