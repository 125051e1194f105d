package main

import (
	"fmt"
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
		l.Go(func(task *loop.Task) error {
			return serveTCP(task, ln, func(*loop.Task) (int, error) { return 7, nil })
		})

		c, err := n.Dial(task, "tcp", ln.Addr().String())
		if err != nil {
			return err
		}
		start := l.Now()
		if err := task.Sleep(59 * time.Second); err != nil {
			return err
		}
		fmt.Fprintln(c, "next")
		got, err := io.ReadAll(c) // until the server hangs up
		t.Logf("got %q, and was dropped after %v", got, l.Since(start))
		if string(got) != "7\n" || l.Since(start) != 119*time.Second {
			t.Error("want ticket 7, and an EOF one minute later")
		}
		return err
	}, looptest.NoGrace())
}
