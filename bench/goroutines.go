package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/bench/internal/simgrpc"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/simweb"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
	"github.com/tickloop/tickloop/looptest"
)

const (
	replayed figure = "share of seeds that replay"

	replaySeeds     = 200
	callingHosts    = 3
	callsPerCaller  = 10
	replayLoss      = 0.02
	manyCallers     = 4
	requestsPerHour = 3600
)

var goroutineTable = &table{
	title: "Goroutine code",
	note: "Unmodified `net/http` and gRPC in a bubble. A seed replays if two runs give the same digest. " +
		"In each run every caller on three hosts makes ten calls to one server, with 2% loss.",
	columns: comparisonColumns,
}

func goroutineBenchmarks() []benchmark {
	const realSockets = "real sockets"
	hour := benchmark{
		name:  "http-hour",
		table: goroutineTable,
		sides: []side{{name: ourSide, ours: true, work: httpHourInWorld}, {name: realSockets, ours: true, work: httpHourOnLoopback}},
		rows: []row{
			comparison{work: "an hour of one request a second, in a world", unit: nanoseconds,
				target: []goal{atMost(float64(time.Second/2), nanoseconds)}},
			comparison{work: "the same on real sockets", ours: realSockets, unit: nanoseconds,
				target: []goal{atMost(float64(time.Second), nanoseconds)}},
		},
	}
	replay := benchmark{name: "replay", table: goroutineTable}
	for _, callers := range []int{1, manyCallers} {
		for _, p := range []protocol{{"HTTP/1.1", useHTTP1}, {"HTTP/2", useHTTP2}, {"gRPC", useGRPC}} {
			name := fmt.Sprintf("%s x%d", p.name, callers)
			c := comparison{work: fmt.Sprintf("%s, callers on each host: %d", p.name, callers), ours: name, figure: replayed, unit: percent}
			if callers == 1 && p.name != "gRPC" {
				c.target = []goal{atLeast(0.99, percent)}
			}
			replay.rows = append(replay.rows, c)
			replay.sides = append(replay.sides, side{name: name, work: func(w *worker) { measureReplay(w, p, callers) }})
		}
	}
	return []benchmark{hour, replay}
}

func sayHello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

func getHello(client *http.Client, url string) error {
	body, err := simweb.Body(client.Get(url))
	if err == nil && body != "hello" {
		return fmt.Errorf("got %q, want hello", body)
	}
	return err
}

// requestForAnHour makes one request a second.
func requestForAnHour(w *worker, n *loopstd.Net, url string) error {
	client, ticks := simweb.Client(n, nil), time.Tick(time.Second)
	defer client.CloseIdleConnections()
	for range size(w.job, requestsPerHour, 10) {
		<-ticks
		if err := getHello(client, url); err != nil {
			return err
		}
	}
	return nil
}

func httpHourInWorld(w *worker) {
	w.send(sample{cost: timeEach(1, func() {
		world := loopsim.New(1)
		world.Bubble(w.T, func(t *testing.T) {
			world.Host("server", simweb.Server(nil, sayHello))
			testutil.Check(t, world.Run(simweb.Goroutine(func(_ context.Context, n *loopstd.Net) error {
				return requestForAnHour(w, n, "http://server")
			})))
		})
	})})
}

func httpHourOnLoopback(w *worker) {
	w.send(sample{cost: timeEach(1, func() {
		looptest.Bubble(w.T, func(_ *testing.T, task *loop.Task) error {
			return loopstd.Run(task, func(_ context.Context, n *loopstd.Net) error {
				ln := testutil.Must(n.Listen("tcp", loopback))
				go func() { _ = http.Serve(ln, http.HandlerFunc(sayHello)) }() // until Run closes ln
				return requestForAnHour(w, n, "http://"+ln.Addr().String())
			})
		})
	})})
}

// A protocol's setUp adds the host "server", and returns how another host connects to it.
type protocol struct {
	name  string
	setUp func(*loopsim.World) connector
}

type connector func(context.Context, *loopstd.Net) (call func() error, disconnect func())

func useHTTP1(world *loopsim.World) connector { return useHTTP(world, nil, nil, "http://server") }

func useHTTP2(world *loopsim.World) connector {
	serverTLS, clientTLS := testcert.Configs("server")
	return useHTTP(world, serverTLS, clientTLS, "https://server")
}

func useHTTP(world *loopsim.World, serverTLS, clientTLS *tls.Config, url string) connector {
	world.Host("server", simweb.Server(serverTLS, sayHello))
	return func(_ context.Context, n *loopstd.Net) (func() error, func()) {
		client := simweb.Client(n, clientTLS)
		return func() error { return getHello(client, url) }, client.CloseIdleConnections
	}
}

func useGRPC(world *loopsim.World) connector {
	world.Host("server", simgrpc.Server())
	return func(ctx context.Context, n *loopstd.Net) (func() error, func()) {
		conn := testutil.Must(simgrpc.Client(n, "server"))
		return func() error { return simgrpc.Call(ctx, conn) }, func() { _ = conn.Close() }
	}
}

func measureReplay(w *worker, p protocol, callers int) {
	seeds, same := size(w.job, replaySeeds, 1), 0
	for seed := range uint64(seeds) {
		if first := digestOfCalls(w, seed, p, callers); first == digestOfCalls(w, seed, p, callers) {
			same++
		}
	}
	w.send(sample{replayed: float64(same) / float64(seeds)})
}

func digestOfCalls(w *worker, seed uint64, p protocol, callers int) uint64 {
	world := loopsim.New(seed)
	world.Bubble(w.T, func(t *testing.T) {
		world.SetLoss(replayLoss)
		connect, finished := p.setUp(world), 0
		for host := range callingHosts {
			world.Host(fmt.Sprint("caller", host), func(task *loop.Task, _ *loopnet.Network) error {
				defer func() { finished++ }()
				return loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
					call, disconnect := connect(ctx, n)
					defer disconnect()
					callConcurrently(t, callers, call)
					return nil
				})
			})
		}
		testutil.Check(t, world.Run(func(task *loop.Task, _ *loopnet.Network) error {
			err := task.Sleep(time.Minute)
			testutil.Equal(t, finished, callingHosts)
			return err
		}))
	})
	return world.Digest()
}

func callConcurrently(t *testing.T, callers int, call func() error) {
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for range callsPerCaller {
				testutil.Check(t, call())
			}
		})
	}
	running.Wait()
}
