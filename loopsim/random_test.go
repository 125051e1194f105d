package loopsim_test

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// noteArrivals keeps the time at which each datagram reaches port 7.
func noteArrivals(arrivals map[string]time.Duration) hostFunc {
	return func(task *loop.Task, n *loopnet.Network) error {
		testutil.Must(n.ListenPacket("udp", ":7")).OnPacket(func(data []byte, _ net.Addr) { arrivals[string(data)] = elapsed(task) })
		return nil
	}
}

func TestAboutHalfOfTheMessagesToAHostShareATurn(t *testing.T) {
	const rounds = 400
	w, arrivals := loopsim.New(1), map[string]time.Duration{}
	w.Host("server", noteArrivals(arrivals))
	for _, name := range []string{"a", "b", "far"} {
		w.Host(name, func(task *loop.Task, n *loopnet.Network) error {
			send := sender(task, n, "server")
			if name == "far" {
				sleep(task, 1)
			}
			for i := range rounds {
				if send(fmt.Sprint(name, i)); task.Sleep(time.Second) != nil {
					break
				}
			}
			return nil
		})
	}
	w.SetLinkLatency("far", "server", 50*ms, 60*ms)
	run(t, w, sleepFor(rounds*time.Second))

	shared := 0
	for i := range rounds {
		if arrivals[fmt.Sprint("a", i)] == arrivals[fmt.Sprint("b", i)] {
			shared++
		}
		if took := arrivals[fmt.Sprint("far", i)] - time.Duration(i)*time.Second; took < 50*ms {
			t.Fatalf("a message took %v, which is outside its link's latency", took)
		}
	}
	if shared < rounds*4/10 || shared > rounds*6/10 {
		t.Errorf("%d of %d pairs arrived together, want about half", shared, rounds)
	}
}

func TestEarlierEventsMoveNoLaterDraw(t *testing.T) {
	later := func(withExtras bool) string {
		w, arrivals := loopsim.New(1), map[string]time.Duration{}
		w.SetLoss(0.3)
		w.Host("server", noteArrivals(arrivals))
		w.Host("other", idle)
		var draw uint64
		w.Host("drawer", func(task *loop.Task, _ *loopnet.Network) error {
			draw = task.Loop().Rand().Uint64()
			return nil
		})
		run(t, w, func(task *loop.Task, n *loopnet.Network) error {
			send := sender(task, n, "server")
			if withExtras {
				send("extra")
				w.Restart("other")
			}
			sleep(task, time.Second)
			w.Restart("drawer")
			for i := range 20 {
				send(i)
			}
			return task.Sleep(time.Second)
		})
		delete(arrivals, "extra")
		return fmt.Sprint(arrivals, draw)
	}
	testutil.Equal(t, later(true), later(false))
}
