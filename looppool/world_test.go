package looppool_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/looppool"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
)

// hostPool adds the host "server", which runs body with n shards.
func hostPool(w *loopsim.World, n int, body func(*loop.Task, *pool) error) {
	w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
		return looppool.Run(task, n, newShard, func(p *pool) error { return body(task, p) })
	})
}

func TestSizeIsSeededAndSurvivesARestart(t *testing.T) {
	seen := map[int]bool{}
	for seed := range uint64(32) {
		w := loopsim.New(seed)
		var sizes []int
		hostPool(w, 0, func(task *loop.Task, p *pool) error {
			sizes = append(sizes, p.Len())
			return forever(task)
		})
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
			testutil.Check(t, task.Sleep(time.Second))
			w.Restart("server")
			return task.Sleep(time.Second)
		}))
		testutil.Equal(t, sizes[1], sizes[0])
		seen[sizes[0]] = true
	}
	testutil.Equal(t, fmt.Sprint(seen), "map[1:true 2:true 3:true 4:true]")
}

func TestLoopsHaveOneFate(t *testing.T) {
	for name, fault := range map[string]func(*loopsim.World){
		"crash": func(w *loopsim.World) { w.Crash("server") },
		"kill":  func(w *loopsim.World) { w.Kill("server") },
		"stall": func(w *loopsim.World) { w.Stall("server", time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			w, ticks, closed := loopsim.New(1), 0, 0
			hostPool(w, 3, func(task *loop.Task, p *pool) error {
				return testutil.Second(looppool.Each(task, p, func(task *loop.Task, s *shard) (int, error) {
					s.loop.CallEvery(time.Second, loop.Skip, func() { ticks++ })
					s.loop.OnClose(func() error { closed++; return nil })
					return 0, task.Shield(func() error { return forever(task) })
				}))
			})
			testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
				testutil.Check(t, task.Sleep(2500*time.Millisecond))
				fault(w)
				return task.Sleep(time.Minute)
			}))
			testutil.Equal(t, ticks, 6)
			testutil.Equal(t, closed, 3)
		})
	}
}

func TestStopKeepsTheCleanUpOfATaskInCall(t *testing.T) {
	for seed := range uint64(16) {
		w := loopsim.New(seed)
		save := func(task *loop.Task, name string) {
			testutil.Check(t, task.Shield(func() error { return loopfs.WriteFile(task, name, []byte("saved"), 0o600) }))
		}
		hostPool(w, 2, func(task *loop.Task, p *pool) error {
			task.Loop().CallLater(time.Second, task.Loop().Stop)
			testutil.Check(t, p.Post(0, func(s *shard) {
				s.loop.Go(func(task *loop.Task) error {
					defer save(task, "caller")
					return do(task, p, 1, func(task *loop.Task, _ *shard) error {
						defer save(task, "callee")
						return forever(task)
					})
				})
			}))
			_ = forever(task)
			return task.Shield(func() error {
				return do(task, p, 1, func(task *loop.Task, _ *shard) error { save(task, "body"); return nil })
			})
		})
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error { return task.Sleep(time.Minute) }))
		for _, name := range []string{"caller", "callee", "body"} {
			testutil.Check(t, testutil.Second(fs.Stat(w.Disk("server"), name)))
		}
	}
}

func TestRunsReplayAndNameTheLoop(t *testing.T) {
	run := func() (string, error) {
		w := loopsim.New(7)
		var trace strings.Builder
		w.SetTrace(&trace)
		hostPool(w, 3, func(task *loop.Task, p *pool) error {
			return do(task, p, 2, func(task *loop.Task, _ *shard) error {
				task.SetName("stuck")
				testutil.Contains(t, testutil.Second(loop.New()), `host "server"`)
				began := task.Loop().Now()
				logOf(task, p, 0)
				if took := task.Loop().Since(began); took <= 0 || took > 2*time.Millisecond {
					t.Errorf("two messages took %v", took)
				}
				return forever(task)
			})
		})
		err := w.Run(func(task *loop.Task, _ *loopnet.Network) error { return forever(task) })
		return fmt.Sprint(w.Digest(), &trace), err
	}
	first, err := run()
	second, _ := run()
	testutil.Equal(t, second, first)
	testutil.Contains(t, first, "server/2  message")
	testutil.ErrorIs(t, err, loop.ErrDeadlock)
	testutil.Contains(t, err, `loop "server/2"`, `task "stuck" waits`)
}

// A closing loop of a pool flushes on the world's time. Only a Stop, in which none passes, cuts that short.
func TestClosingFlushesOnTheWorldsTime(t *testing.T) {
	const size = 4 << 20
	for _, stop := range []bool{false, true} {
		w, closedAfter := loopsim.New(1), time.Duration(0)
		w.Host("server", func(task *loop.Task, n *loopnet.Network) error {
			defer func() { closedAfter = task.Loop().Clock().Elapsed() }()
			return looppool.Run(task, 2, newShard, func(p *pool) error {
				p.OnAccept(testutil.Must(n.Listen("tcp", ":7")), func(_ *shard, c *loopnet.Conn) { _ = c.Send(make([]byte, size)) })
				if stop {
					task.Loop().CallLater(100*time.Millisecond, task.Loop().Stop)
				}
				return task.Sleep(200 * time.Millisecond)
			})
		})
		testutil.Check(t, w.Run(func(task *loop.Task, n *loopnet.Network) error {
			c := testutil.Must(n.Dial(task, "tcp", "server:7"))
			testutil.Check(t, task.Sleep(time.Second))
			got, _ := io.ReadAll(c) // and it leaves the connection open, so the server lingers
			testutil.Equal(t, len(got) == size, !stop)
			return task.Sleep(time.Minute)
		}))
		if closedAfter == 0 || closedAfter > 3*time.Second {
			t.Errorf("the pool closed after %v", closedAfter)
		}
	}
}

func TestSignalReachesALoopOfAPool(t *testing.T) {
	w, got := loopsim.New(1), 0
	hostPool(w, 2, func(task *loop.Task, p *pool) error {
		testutil.Check(t, do(task, p, 1, func(_ *loop.Task, s *shard) error {
			loopos.Notify(s.loop, func(os.Signal) { got++ }, syscall.SIGHUP)
			return nil
		}))
		return forever(task)
	})
	testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
		testutil.Check(t, task.Sleep(time.Second))
		w.Signal("server", syscall.SIGHUP)
		return task.Sleep(time.Second)
	}))
	testutil.Equal(t, got, 1)
}

func TestGoroutinesOfALoopInAWorldsBubble(t *testing.T) {
	w, posted := loopsim.New(1), false
	w.Bubble(t, func(t *testing.T) {
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
			return looppool.Run(task, 2, newShard, func(p *pool) error {
				return do(task, p, 0, func(task *loop.Task, s *shard) error {
					return loopstd.Run(task, func(context.Context, *loopstd.Net) error {
						time.Sleep(time.Hour)
						return p.Post(1, func(*shard) { posted = true })
					})
				})
			})
		}))
	})
	testutil.Equal(t, posted, true)
}

// No time passes in a Stop, so a connection that lingers or a task that sleeps must not cost Run's caller its clean-up.
func TestRunReturnsInAStopAlthoughItsLoopsWait(t *testing.T) {
	w := loopsim.New(1)
	w.Host("server", func(task *loop.Task, n *loopnet.Network) error {
		task.Loop().CallLater(time.Second, task.Loop().Stop)
		err := looppool.Run(task, 2, newShard, func(p *pool) error {
			p.OnAccept(testutil.Must(n.Listen("tcp", ":7")), greet)
			return do(task, p, 1, func(task *loop.Task, _ *shard) error {
				return task.Shield(func() error { return task.Sleep(time.Hour) })
			})
		})
		testutil.ErrorIs(t, err, loop.ErrClosed)
		return task.Shield(func() error { return loopfs.WriteFile(task, "after", nil, 0o600) })
	})
	testutil.Check(t, w.Run(func(task *loop.Task, n *loopnet.Network) error {
		testutil.Must(n.Dial(task, "tcp", "server:7"))
		return task.Sleep(time.Minute)
	}))
	testutil.Check(t, testutil.Second(fs.Stat(w.Disk("server"), "after")))
}

func TestInvariantSeesTheStateAfterEachLoopsTurn(t *testing.T) {
	for seed := range uint64(16) {
		w, ticks, seen := loopsim.New(seed), 0, 0
		w.Invariant(func() error {
			if ticks > seen+1 {
				return fmt.Errorf("%d loops have taken a turn since the last check", ticks-seen)
			}
			seen = ticks
			return nil
		})
		hostPool(w, 3, func(task *loop.Task, p *pool) error {
			due := task.Loop().Now().Add(time.Second)
			for index := range p.Len() {
				testutil.Check(t, p.Post(index, func(s *shard) { s.loop.CallAt(due, func() { ticks++ }) }))
			}
			return forever(task)
		})
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error { return task.Sleep(time.Minute) }))
		testutil.Equal(t, seen, 3)
	}
}
