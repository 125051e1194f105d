package main

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"

	"github.com/panjf2000/gnet/v2"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looppool"
)

const (
	poolSize = 2
	// messagesInFlight is how many messages have been sent and have not run, at most.
	messagesInFlight = 64

	oneLoopPeer   = "one loop"
	multicoreGnet = "gnet on two loops"
	reusePortPeer = "`WithReusePort`"
)

var poolTable = &table{
	title:   "A pool of two loops",
	note:    "Nothing is pinned to a core. Figures are CPU time, except for the computation, since a client would take one of the cores.",
	columns: comparisonColumns,
}

func poolBenchmarks() []benchmark {
	versus := func(work, peer string, most float64) comparison {
		return comparison{work: work, peer: peer, unit: nanoseconds, target: []goal{ratioAtMost(most)}}
	}
	pair := func(name string, c comparison, ours, peer func(*worker)) benchmark {
		b := duel(name, c, ours, peer)
		b.table = poolTable
		return b
	}
	const echo = "server CPU per 64-byte echo, 256 connections"
	return []benchmark{{
		name: "pool-echo", table: poolTable,
		sides: []side{
			unpinnedSide(ourSide, servePoolEcho, echoCPU),
			unpinnedSide(oneLoopPeer, smallEcho.callbacks, echoCPU),
			unpinnedSide(multicoreGnet, serveMulticoreGnet, echoCPU),
		},
		rows: []row{versus(echo, oneLoopPeer, 1.05), versus(echo, multicoreGnet, 1)},
	}, {
		name: "pool-accept", table: poolTable,
		sides: []side{unpinnedSide(ourSide, servePoolEcho, runClients), unpinnedSide(reusePortPeer, serveReusePort, runClients)},
		rows:  []row{versus("server CPU per accept, 64-byte echo and close, through `OnAccept`", reusePortPeer, 1.15)},
	},
		pair("pool-post", versus("CPU per `Post`, 64 in flight", "a channel send", 1.5), postsBetweenLoops, sendsBetweenGoroutines),
		pair("pool-call", versus("CPU per `Call`, 64 in flight", "a channel round trip", 1.2), callsBetweenLoops, roundTripsBetweenGoroutines),
		pair("pool-compute", comparison{
			work: "real time of a computation that `Each` splits", peer: oneLoopPeer, unit: nanoseconds,
			speedup: true, target: []goal{ratioAtLeast(1.8)},
		}, computeOn(poolSize), computeOn(1)),
	}
}

// unpinnedSide is echoSide for a server that may use every core. If measure starts clients, they make short connections.
func unpinnedSide(name string, serve func(*worker), measure func(job, echoServer) (float64, error)) side {
	drive := func(j job) (sample, error) {
		c, err := startChild(j, (*exec.Cmd).Start)
		if err != nil {
			return nil, err
		}
		s, value := echoServer{child: c}, 0.0
		err = c.messages.Decode(&s.addr)
		if err == nil {
			value, err = measure(j, s)
		}
		return sample{cost: value}, errors.Join(err, c.wait())
	}
	return side{name: name, ours: name == ourSide, drive: drive, work: func(w *worker) {
		if w.Server != "" {
			connectEachTime(16, false).measure(w)
			return
		}
		go serve(w)
		w.answerMemoryRequests()
	}}
}

// A counter is the state of one loop.
type counter struct {
	count int
	_     [120]byte // keeps two of them off one cache line
}

type counterPool = looppool.Pool[*counter]

func (w *worker) onPool(n int, body func(*loop.Task, *counterPool) error) {
	setup := func(*loop.Task, *counterPool, int) (*counter, error) { return new(counter), nil }
	w.onLoop(func(t *loop.Task, _ *loop.Loop) {
		w.check(looppool.Run(t, n, setup, func(p *counterPool) error { return body(t, p) }))
	})
}

func echoByCallback(c *loopnet.Conn) {
	c.OnData(func(data []byte) int {
		_ = c.Send(data)
		return len(data)
	})
}

func servePoolEcho(w *worker) {
	w.onPool(poolSize, func(t *loop.Task, p *counterPool) error {
		p.OnAccept(w.listen(t.Loop()), func(_ *counter, c *loopnet.Conn) { echoByCallback(c) })
		return t.Park()
	})
}

func serveReusePort(w *worker) {
	w.onPool(poolSize, func(t *loop.Task, p *counterPool) error {
		address := loopback
		for index := range poolSize {
			address = testutil.Must(looppool.Call(t, p, index, func(t *loop.Task, _ *counter) (string, error) {
				ln := testutil.Must(loopnet.New(t.Loop()).Listen("tcp", address, loopnet.WithReusePort()))
				ln.OnAccept(echoByCallback)
				return ln.Addr().String(), nil
			}))
		}
		w.send(address)
		return t.Park()
	})
}

func serveMulticoreGnet(w *worker) {
	w.check(gnet.Run(&gnetEcho{w: w}, "tcp://"+loopback, gnet.WithNumEventLoop(poolSize)))
}

// sendCPUOfEach sends the CPU time of one of the messages that run sends. It returns how many have run.
func (w *worker) sendCPUOfEach(run func(messages int) int) {
	messages := size(w.job, 1<<21, 1<<10)
	w.expect("messages", run(messages/8), messages/8)
	runtime.GC()
	used, err := cpuUsedBy(testutil.Must(os.FindProcess(os.Getpid())), func() error {
		w.expect("messages", run(messages), messages)
		return nil
	})
	w.check(err)
	w.send(sample{cost: float64(used) / float64(messages)})
}

// bounce has 64 messages go back and forth between two receivers, and blocks until that many have run.
func bounce(messages int, send func(to int, fn func(*counter))) {
	var arrived sync.WaitGroup
	for range messagesInFlight {
		left := messages / messagesInFlight
		var hop func(*counter)
		hop = func(c *counter) {
			c.count++
			left--
			if left == 0 {
				arrived.Done()
			} else {
				send(left%poolSize, hop)
			}
		}
		arrived.Add(1)
		send(0, hop)
	}
	arrived.Wait()
}

func postsBetweenLoops(w *worker) {
	w.onPool(poolSize, func(t *loop.Task, p *counterPool) error {
		w.sendCPUOfEach(func(messages int) int {
			bounce(messages, func(to int, fn func(*counter)) { w.check(p.Post(to, fn)) }) // this loop has nothing else to do
			return takeCounts(t, p)
		})
		return nil
	})
}

func takeCounts(t *loop.Task, p *counterPool) (total int) {
	for _, count := range testutil.Must(looppool.Each(t, p, func(_ *loop.Task, c *counter) (count int, _ error) {
		count, c.count = c.count, 0
		return count, nil
	})) {
		total += count
	}
	return total
}

// An owner is a goroutine that runs the functions which it is sent on its own counter.
type owner struct {
	inbox   chan func(*counter)
	counter counter
}

// withOwners calls use with two owners, and returns the sum of their counts.
func withOwners(use func(*[poolSize]owner)) int {
	var owners [poolSize]owner
	var running sync.WaitGroup
	for i := range owners {
		o := &owners[i]
		o.inbox = make(chan func(*counter), messagesInFlight)
		running.Go(func() {
			for fn := range o.inbox {
				fn(&o.counter)
			}
		})
	}
	use(&owners)
	close(owners[0].inbox)
	close(owners[1].inbox)
	running.Wait()
	return owners[0].counter.count + owners[1].counter.count
}

func sendsBetweenGoroutines(w *worker) {
	w.sendCPUOfEach(func(messages int) int {
		return withOwners(func(owners *[poolSize]owner) {
			bounce(messages, func(to int, fn func(*counter)) { owners[to].inbox <- fn })
		})
	})
}

func increment(_ *loop.Task, c *counter) (int, error) {
	c.count++
	return c.count, nil
}

// callsBetweenLoops has 64 tasks on one loop call the other.
func callsBetweenLoops(w *worker) {
	w.onPool(poolSize, func(t *loop.Task, p *counterPool) error {
		w.sendCPUOfEach(func(messages int) int {
			caller := func(t *loop.Task) (err error) {
				for i := 0; i < messages/messagesInFlight && err == nil; i++ {
					_, err = looppool.Call(t, p, 1, increment)
				}
				return err
			}
			testutil.Must(looppool.Call(t, p, 0, func(t *loop.Task, _ *counter) (int, error) {
				return 0, t.Group(func(g *loop.Group) error {
					for range messagesInFlight {
						g.Go(caller)
					}
					return nil
				})
			}))
			return takeCounts(t, p)
		})
		return nil
	})
}

// roundTripsBetweenGoroutines gives each caller one channel for all of its replies.
func roundTripsBetweenGoroutines(w *worker) {
	w.sendCPUOfEach(func(messages int) int {
		return withOwners(func(owners *[poolSize]owner) {
			var callers sync.WaitGroup
			for range messagesInFlight {
				callers.Go(func() {
					replies := make(chan int, 1)
					request := func(c *counter) {
						c.count++
						replies <- c.count
					}
					for range messages / messagesInFlight {
						owners[1].inbox <- request
						<-replies
					}
				})
			}
			callers.Wait()
		})
	})
}

// computeOn sums a generator's outputs, in two runs that are shared among n loops.
func computeOn(n int) func(*worker) {
	return func(w *worker) {
		steps := size(w.job, 1<<27, 1<<12)
		w.onPool(n, func(t *loop.Task, p *counterPool) error {
			start := time.Now()
			sums, err := looppool.Each(t, p, func(*loop.Task, *counter) (sum uint64, _ error) {
				for range poolSize / n {
					sum += sumOfXorshift(steps)
				}
				return sum, nil
			})
			took, total := time.Since(start), uint64(0)
			for _, sum := range sums {
				total += sum
			}
			w.expect("the sum", int(total), int(poolSize*sumOfXorshift(steps)))
			w.send(sample{cost: float64(took)})
			return err
		})
	}
}

func sumOfXorshift(steps int) (sum uint64) {
	for x := uint64(1); steps > 0; steps-- {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
		sum += x
	}
	return sum
}
