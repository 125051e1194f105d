package main

import (
	"io"
	"testing"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looptest"
)

func TestIdleClientIsDropped(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		l, n := task.Loop(), loopnet.New(task.Loop())
		ln, err := n.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		ln.OnAccept(newOffice(l, quiet).accept)

		c, err := n.Dial(task, "tcp", ln.Addr().String())
		if err != nil {
			return err
		}
		l.CallLater(59*time.Second, func() { sendLine(c, "hold 7 alice") })
		got, err := io.ReadAll(c) // until the server hangs up
		t.Logf("got %q in %v", got, l.Clock().Elapsed())
		if string(got) != "ok\ngoodbye\n" || l.Clock().Elapsed() != 119*time.Second {
			t.Error("want ok, and goodbye one minute later")
		}
		return err
	})
}
