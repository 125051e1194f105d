package looppool_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestReportIsNotLostOnceTheListenersLoopHasClosed(t *testing.T) {
	var logged bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))

	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		inPool(t, task, 2, func(p *pool) {
			var ln *loopnet.Listener
			closing := make(chan struct{})
			testutil.Check(t, do(task, p, 0, func(task *loop.Task, _ *shard) error {
				task.Loop().OnClose(func() error { close(closing); return nil })
				ln = rig{t, task, "tcp", false}.listen(loopnet.WithErrorHandler(func(err error) { slog.Error(err.Error()) }))
				p.OnAccept(ln, func(_ *shard, c *loopnet.Conn) {
					testutil.Check(t, p.Move(c, 1, func(s *shard, c *loopnet.Conn) {
						greet(s, c)
						c.OnClose(func(error) {
							<-closing
							time.Sleep(200 * time.Millisecond) // for the last steps of that loop's Close
							panic(errBroken)
						})
					}))
				})
				return nil
			}))
			r := rig{t, task, "tcp", false}
			testutil.Equal(t, r.read(r.dial(ln), 1), "1")
		})
		return nil
	}))
	testutil.Contains(t, logged.String(), "panic: broken")
}

func TestACallIntoAnotherLoopNamesThePoolsMessages(t *testing.T) {
	onVirtualTime(t, func(t *testing.T, task *loop.Task) {
		inPool(t, task, 2, func(p *pool) {
			err := do(task, p, 0, func(*loop.Task, *shard) error {
				p.Loop(1).CallSoon(func() {})
				return nil
			})
			testutil.Contains(t, fmt.Sprint(err), "Pool.Post or looppool.Call")
		})
	})
}
