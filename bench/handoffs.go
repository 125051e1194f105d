package main

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsync"
)

var handoffTable = &table{
	title:   "Between a loop and goroutines",
	note:    "Times are the CPU of the whole process. The loop has a listening socket and a distant timer, as a daemon's has.",
	columns: comparisonColumns,
}

func handoffBenchmarks() []benchmark {
	row := func(name, work, peer string, target, aim float64, ours, theirs func(*worker)) benchmark {
		c := comparison{work: work, peer: peer, unit: nanoseconds}
		if target > 0 {
			c.target, c.aim = []goal{ratioAtMost(target)}, []goal{ratioAtMost(aim)}
		}
		b := duel(name, c, ours, theirs)
		b.table = handoffTable
		return b
	}
	return []benchmark{
		row("recv-reply", "`loopsync.Recv` of a goroutine's reply", "`<-ch`", 2, 1.2, receiving(askActor), receivingPeer(askActor)),
		row("recv-stream", "`loopsync.Recv` from an unbuffered stream", "`<-ch`", 3, 2.3, receiving(readStream), receivingPeer(readStream)),
		row("recv-many", "a reply to each of 64 tasks", "64 goroutines", 0, 0, askersOurs, askersPeer),
		row("offload", "`Offload` and `Await`", "`go` and a channel", 4.5, 3.8, offloadOurs, offloadPeer),
		row("submit-cpu", "`Submit`, one caller", "an actor", 3.5, 2.6, submitOurs, submitPeer),
		row("post", "`Post` from eight goroutines", "a buffered channel", 1.5, 1, postOurs, postPeer),
		row("yield", "a chain of `Yield`s", "`runtime.Gosched`", 0, 0, yieldOurs, yieldPeer),
		row("call-soon", "a chain of `CallSoon`s", "a channel of functions", 0, 0, callSoonOurs, callSoonPeer),
		besideBusyBenchmark(),
	}
}

// repeatForCPU is repeat, but sends the CPU time of one operation.
func (w *worker) repeatForCPU(runBatch func()) { w.send(sample{cost: w.cpuOfBatches(runBatch)}) }

func (w *worker) cpuOfBatches(runBatch func()) (each float64) {
	share := w.cpuShareOf(func() { each = w.timeBatches(runBatch)[cost] })
	return each * share
}

func equipLikeADaemon(l *loop.Loop) {
	l.CallLater(farDelay, neverDue)
	testutil.Must(loopnet.New(l).Listen("tcp", loopback)).OnAccept((*loopnet.Conn).Abort)
}

func (w *worker) inDaemon(main func(*loop.Task, *loop.Loop)) {
	w.onLoop(func(t *loop.Task, l *loop.Loop) {
		equipLikeADaemon(l)
		main(t, l)
	})
}

// A receive is <-ch, or what a task does in its place.
type receive func(ch <-chan int) int

func receiveIn(w *worker, t *loop.Task) receive {
	return func(ch <-chan int) int {
		v, err := loopsync.Recv(t, ch)
		w.check(err)
		return v
	}
}

func receivePlainly(ch <-chan int) int { return <-ch }

func receiving(work func(*worker, receive)) func(*worker) {
	return func(w *worker) { w.inDaemon(func(t *loop.Task, _ *loop.Loop) { work(w, receiveIn(w, t)) }) }
}

func receivingPeer(work func(*worker, receive)) func(*worker) {
	return func(w *worker) { work(w, receivePlainly) }
}

// An actor is a goroutine that answers each question with the next number.
type actor chan question

type question struct {
	n     int
	reply chan int
}

const askers = 64

func startActor() actor {
	a := make(actor, askers)
	go func() {
		for q := range a {
			q.reply <- q.n + 1
		}
	}()
	return a
}

func (a actor) ask(w *worker, times int, recv receive) {
	for i := range times {
		reply := make(chan int, 1)
		a <- question{i, reply}
		w.expect("reply", recv(reply), i+1)
	}
}

func askActor(w *worker, recv receive) {
	a := startActor()
	defer close(a)
	w.repeatForCPU(func() { a.ask(w, batch, recv) })
}

func askersOurs(w *worker) {
	a := startActor()
	defer close(a)
	w.inDaemon(func(t *loop.Task, _ *loop.Loop) {
		w.repeatForCPU(func() {
			w.check(t.Group(func(g *loop.Group) error {
				for range askers {
					g.Go(func(t *loop.Task) error {
						a.ask(w, batch/askers, receiveIn(w, t))
						return nil
					})
				}
				return nil
			}))
		})
	})
}

func askersPeer(w *worker) {
	a := startActor()
	defer close(a)
	w.repeatForCPU(func() {
		var wg sync.WaitGroup
		for range askers {
			wg.Go(func() { a.ask(w, batch/askers, receivePlainly) })
		}
		wg.Wait()
	})
}

func readStream(w *worker, recv receive) {
	w.repeatForCPU(func() {
		stream := make(chan int)
		go func() {
			for i := range batch {
				stream <- i
			}
		}()
		for i := range batch {
			w.expect("item", recv(stream), i)
		}
	})
}

func offloadOnce(w *worker, t *loop.Task, n int) {
	got, err := loop.Offload(t.Loop(), func(context.Context) (int, error) { return n + 1, nil }).Await(t)
	w.check(err)
	w.expect("result", got, n+1)
}

func offloadOurs(w *worker) {
	w.inDaemon(func(t *loop.Task, _ *loop.Loop) {
		w.repeatForCPU(func() {
			for i := range batch {
				offloadOnce(w, t, i)
			}
		})
	})
}

func goOnce(w *worker, n int) {
	result := make(chan int, 1)
	go func() { result <- n + 1 }()
	w.expect("result", <-result, n+1)
}

func offloadPeer(w *worker) {
	w.repeatForCPU(func() {
		for i := range batch {
			goOnce(w, i)
		}
	})
}

func submitOurs(w *worker) {
	besideLoop(w, 1, func(w *worker, l *loop.Loop) { w.repeatForCPU(func() { submitBatch(w, l) }) })
}

func submitPeer(w *worker) { askActor(w, receivePlainly) }

// postFromMany has eight goroutines hand 1,024 functions each to post, which runs them on one goroutine.
func postFromMany(w *worker, post func(func())) {
	const senders = 8
	ran, rounds, done := 0, 0, make(chan int, 1)
	count := func() { ran++ }
	each := w.cpuOfBatches(func() {
		var wg sync.WaitGroup
		for range senders {
			wg.Go(func() {
				for range batch {
					post(count)
				}
			})
		}
		wg.Wait()
		post(func() { done <- ran })
		rounds++
		w.expect("functions run", <-done, rounds*senders*batch)
	})
	w.send(sample{cost: each / senders})
}

func postOurs(w *worker) {
	besideLoop(w, 1, func(w *worker, l *loop.Loop) {
		postFromMany(w, func(fn func()) {
			err := l.Post(fn)
			for ; errors.Is(err, loop.ErrBacklog); err = l.Post(fn) {
				runtime.Gosched()
			}
			w.check(err)
		})
	})
}

func postPeer(w *worker) {
	queue := make(chan func(), 16*batch)
	defer close(queue)
	go func() {
		for fn := range queue {
			fn()
		}
	}()
	postFromMany(w, func(fn func()) { queue <- fn })
}

func yieldOurs(w *worker) {
	w.inDaemon(func(t *loop.Task, l *loop.Loop) {
		w.repeatForCPU(func() {
			before := l.Stats().Turns
			for range batch {
				w.check(t.Yield())
			}
			w.expect("turns", int(l.Stats().Turns-before), batch)
		})
	})
}

func yieldPeer(w *worker) {
	w.repeatForCPU(func() {
		for range batch {
			runtime.Gosched()
		}
	})
}

// chain returns a function that queues itself until it has run a batch of times, and then calls done.
func chain(queue func(func()), done func()) (step func()) {
	left := batch
	step = func() {
		left--
		if left == 0 {
			done()
		} else {
			queue(step)
		}
	}
	return step
}

func callSoonOurs(w *worker) {
	w.inDaemon(func(t *loop.Task, l *loop.Loop) {
		w.repeatForCPU(func() {
			var done loopsync.Event
			l.CallSoon(chain(l.CallSoon, done.Set))
			w.check(done.Wait(t))
		})
	})
}

func callSoonPeer(w *worker) {
	w.repeatForCPU(func() {
		queue := make(chan func(), 1)
		queue <- chain(func(fn func()) { queue <- fn }, func() { close(queue) })
		for fn := range queue {
			fn()
		}
	})
}

// besideBusyBenchmark shows that a hand-off does not send the loop to the back of the scheduler's queue.
func besideBusyBenchmark() benchmark {
	const peer = "goroutines"
	b := duel("beside-busy", comparison{
		work: "wall time of a job and a reply, beside two busy goroutines for each core", peer: peer, unit: nanoseconds,
		target: []goal{atMost(float64(100*time.Microsecond), nanoseconds)},
	}, func(w *worker) {
		w.inDaemon(func(t *loop.Task, _ *loop.Loop) {
			besideBusy(w, func(n int) { offloadOnce(w, t, n) }, receiveIn(w, t))
		})
	}, func(w *worker) { besideBusy(w, func(n int) { goOnce(w, n) }, receivePlainly) })
	b.table = handoffTable
	return b
}

// besideBusy sends the mean, so that a few long waits show.
func besideBusy(w *worker, job func(n int), recv receive) {
	a := startActor()
	defer close(a)
	var stop atomic.Bool
	var busy sync.WaitGroup
	defer busy.Wait()
	defer stop.Store(true)
	for range size(w.job, 2*runtime.GOMAXPROCS(0), 1) {
		busy.Go(func() {
			for !stop.Load() {
			}
		})
	}
	rounds, start := 0, time.Now()
	for window := size(w.job, 400*time.Millisecond, time.Millisecond); rounds == 0 || time.Since(start) < window; rounds++ {
		job(rounds)
		a.ask(w, 1, recv)
	}
	w.send(sample{cost: float64(time.Since(start)) / float64(rounds)})
}
