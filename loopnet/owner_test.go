package loopnet_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// awaitSleep returns once l refuses a call from this goroutine.
func awaitSleep(l *loop.Loop) {
	refused := func() (panicked bool) {
		defer func() { panicked = recover() != nil }()
		(*loop.Local[env.Loop](l, nil)).MustBeOnLoop()
		return false
	}
	for deadline := time.Now().Add(20 * time.Second); !refused() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

func TestSocketsPanicOnAnotherGoroutineWhileTheLoopWaits(t *testing.T) {
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		l, n := task.Loop(), loopnet.New(task.Loop())
		ln := testutil.Must(n.Listen("tcp", "127.0.0.1:0"))
		pc := testutil.Must(n.ListenPacket("udp", "127.0.0.1:0"))
		c := testutil.Must(n.Dial(task, "tcp", ln.Addr().String()))
		testutil.Must(ln.AcceptConn())
		testutil.Check(t, task.Settle())
		return testutil.Second(loop.Offload(l, func(context.Context) (none struct{}, err error) {
			for name, call := range map[string]func(){
				"Send":           func() { _ = c.Send([]byte("x")) },
				"Write":          func() { _, _ = fmt.Fprint(c, "x") },
				"Read":           func() { _ = readError(c) },
				"SetDeadline":    func() { _ = c.SetDeadline(time.Time{}) },
				"Close":          func() { _ = c.Close() },
				"Accept":         func() { _, _ = ln.Accept() },
				"Listener.Close": func() { _ = ln.Close() },
				"Listener.Pause": ln.Pause,
				"Listener.File":  func() { _, _ = ln.File() },
				"SendTo":         func() { _ = pc.SendTo([]byte("x"), pc.LocalAddr()) },
				"Listen":         func() { _, _ = n.Listen("tcp", "127.0.0.1:0") },
			} {
				awaitSleep(l)
				t.Run(name, func(t *testing.T) { testutil.Panics(t, "Loop.Post", call) })
			}
			return none, nil
		}).Await(task))
	}))
}
