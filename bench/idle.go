package main

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

var idleTable = &table{
	title:   "An idle loop",
	note:    "A loop with no socket sleeps on a channel, and one with a socket sleeps in its poller.",
	columns: comparisonColumns,
}

func idleBenchmarks() []benchmark {
	return []benchmark{
		idleBenchmark("idle-cpu", "share of a core that an idle loop uses", false, idleCPU, percent, 0.001),
		idleBenchmark("submit", "`Submit` round trip, GOMAXPROCS=1", true, submitRoundTrip, nanoseconds, float64(20*time.Microsecond)),
	}
}

// idleBenchmark makes a benchmark that runs fn beside an idle loop, without and with a socket.
func idleBenchmark(name, work string, oneProc bool, fn func(*worker, *loop.Loop), u unit, limit float64) benchmark {
	b := benchmark{name: name, table: idleTable}
	for sockets, sideName := range []string{"no socket", "a watched socket"} {
		b.sides = append(b.sides, side{name: sideName, ours: true, oneProc: oneProc, work: func(w *worker) {
			besideLoop(w, sockets, fn)
		}})
		b.rows = append(b.rows, comparison{work: work + ", " + sideName, ours: sideName, unit: u, target: []goal{atMost(limit, u)}})
	}
	return b
}

func besideLoop(w *worker, sockets int, fn func(*worker, *loop.Loop)) {
	l := testutil.Must(loop.New())
	l.CallLater(farDelay, neverDue)
	for range sockets {
		testutil.Must(loopnet.New(l).Listen("tcp", loopback)).OnAccept((*loopnet.Conn).Abort)
	}
	w.expect("watches", l.Stats().Watches, sockets)
	stopped := make(chan error)
	go func() { stopped <- l.Run(context.Background()) }()
	fn(w, l)
	l.Stop()
	w.check(<-stopped)
	w.check(l.Close())
}

// idleCPU counts the whole process. Its own sleep costs the Go runtime most of a millisecond, so the window is long.
func idleCPU(w *worker, l *loop.Loop) {
	window := size(w.job, 2*time.Second, 5*time.Millisecond)
	debug.FreeOSMemory()    // or the runtime would do it during the window
	time.Sleep(window / 20) // for the loop and the runtime to settle
	share := w.cpuShareOf(func() { time.Sleep(window) })
	w.expect("turns", int(l.Stats().Turns), 0)
	w.send(sample{cost: share})
}

func submitRoundTrip(w *worker, l *loop.Loop) { w.repeat(func() { submitBatch(w, l) }) }

func submitBatch(w *worker, l *loop.Loop) {
	for i := range batch {
		got, err := loop.Submit(context.Background(), l, func(*loop.Task) (int, error) { return i, nil })
		w.check(err)
		w.expect("result", got, i)
	}
}
