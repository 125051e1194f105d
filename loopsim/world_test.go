package loopsim_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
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
				send(fmt.Sprint(name, i))
				if task.Sleep(time.Second) != nil {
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

const oddName = "a \"b\"\n\x1b[2J"

// oddRun delivers one datagram and drops one, and ends in a failure.
func oddRun(t *testing.T, setTrace func(*loopsim.World, io.Writer)) []byte {
	var out bytes.Buffer
	w := loopsim.New(1)
	w.SetLatency(latency, latency)
	setTrace(w, &out)
	w.Host(oddName, collect(new(testutil.Events)))
	testutil.ErrorIs(t, w.Run(func(task *loop.Task, n *loopnet.Network) error {
		send := sender(task, n, oddName)
		send("hello")
		sleep(task, time.Second)
		w.PartitionOneWay("client", oddName)
		send("")
		w.Stall(oddName, time.Minute)
		w.Crash(oddName)
		return errBroken
	}), errBroken)
	return out.Bytes()
}

func TestTheTextTraceQuotesNames(t *testing.T) {
	want := strings.ReplaceAll(`0.000000000s  ODD  boot
0.000000000s  client    boot
0.000000000s  client    send #1 datagram client:32768 -> ODD:7, 5 B, crc 9a71bb4c
0.010000000s  ODD  receive #1 datagram client:32768 -> ODD:7, 5 B, crc 9a71bb4c
1.000000000s  client    timer
1.000000000s  client    partition client -> ODD
1.000000000s  client    send #2 datagram client:32768 -> ODD:7, 0 B, crc 00000000
1.000000000s  client    drop #2 datagram client:32768 -> ODD:7, 0 B, crc 00000000: partitioned
1.000000000s  ODD  stall for 1m0s
1.000000000s  ODD  crash
`, "ODD", `"a \"b\"\n\x1b[2J"`)
	testutil.Equal(t, string(oddRun(t, (*loopsim.World).SetTrace)), want)
}

func TestTheChromeTraceHasTracksArrowsAndMarks(t *testing.T) {
	var doc struct {
		TraceEvents []struct {
			Name, Cat, Ph, Bp string
			TS                float64
			Pid, Tid, ID      int
			Dur               *float64
			Args              struct{ Name string }
		}
	}
	testutil.Check(t, json.Unmarshal(oddRun(t, (*loopsim.World).SetChromeTrace), &doc))

	var got testutil.Events
	tracks := map[int]string{}
	for i, e := range doc.TraceEvents {
		testutil.Equal(t, e.Pid, 1)
		switch track := strings.Replace(tracks[e.Tid], oddName, "odd", 1); {
		case e.Name == "thread_name":
			tracks[e.Tid] = e.Args.Name
		case e.Ph == "s" || e.Ph == "f":
			got.Add("%s%s %d on %s at %.0f", e.Ph, e.Bp, e.ID, track, e.TS)
			if slice := doc.TraceEvents[i-1]; slice.Ph != "X" || slice.Dur == nil || slice.TS != e.TS || slice.Tid != e.Tid {
				t.Errorf("the arrow's end %+v is in no slice", e)
			}
		case e.Cat == "fault":
			got.Add("%s on %s", e.Name, track)
		}
	}
	got.Want(t, "s 1 on client at 0", "fe 1 on odd at 10000",
		"partition on client", "s 2 on client at 1000000", "drop on client", "stall on odd", "crash on odd")
}

func TestTheChromeTraceSpreadsABurst(t *testing.T) {
	const burst = 1000
	var out bytes.Buffer
	w := steadyWorld(collect(new(testutil.Events)))
	w.SetLatency(0, 0)
	w.SetChromeTrace(&out)
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		send := sender(task, n, "server")
		for i := range burst {
			send(i)
		}
		return task.Sleep(time.Microsecond)
	})
	var doc struct {
		TraceEvents []struct {
			Ph string
			TS float64
		}
	}
	testutil.Check(t, json.Unmarshal(out.Bytes(), &doc))

	last, arrows, depth := 0.0, 0, map[float64]int{}
	for _, e := range doc.TraceEvents {
		switch e.Ph {
		case "f":
			arrows++
		case "X", "i":
			depth[e.TS]++
			if depth[e.TS] > 64 || e.TS < last {
				t.Fatalf("slice %d at %v µs follows one at %v µs", depth[e.TS], e.TS, last)
			}
			last = e.TS
		}
	}
	testutil.Equal(t, arrows, burst)
	testutil.Equal(t, last, 1) // the script's timer is on time
}

type brokenWriter struct{}

func (brokenWriter) Write([]byte) (int, error) { return 0, errBroken }

func TestRunReportsATraceThatCannotBeWritten(t *testing.T) {
	for _, setTrace := range []func(*loopsim.World, io.Writer){(*loopsim.World).SetTrace, (*loopsim.World).SetChromeTrace} {
		w := loopsim.New(1)
		setTrace(w, brokenWriter{})
		testutil.ErrorIs(t, w.Run(idle), errBroken)
	}
}

func TestEachChromeSliceHasItsOwnTimestamp(t *testing.T) {
	for _, start := range []time.Duration{0, time.Hour, 300 * 24 * time.Hour} {
		var out bytes.Buffer
		w := steadyWorld(collect(new(testutil.Events)))
		w.SetChromeTrace(&out)
		run(t, w, func(task *loop.Task, n *loopnet.Network) error {
			sleep(task, start)
			send := sender(task, n, "server")
			for i := range 600 {
				send(i)
			}
			return task.Sleep(time.Second)
		})
		var doc struct {
			TraceEvents []struct {
				Ph string
				TS float64
			}
		}
		testutil.Check(t, json.Unmarshal(out.Bytes(), &doc))
		last := -1.0
		for _, e := range doc.TraceEvents {
			if e.Ph == "X" || e.Ph == "i" {
				if e.TS <= last {
					t.Fatalf("a slice at %v µs follows one at %v µs", e.TS, last)
				}
				last = e.TS
			}
		}
	}
}
