package main

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func TestSilentClientIsDropped(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		l, network := task.Loop(), loopnet.New(task.Loop())
		ln, err := network.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		l.Go(func(task *loop.Task) error { return ln.Serve(task, echo) })

		c, err := network.Dial(task, "tcp", ln.Addr().String())
		if err != nil {
			return err
		}
		start := l.Now()
		fmt.Fprintln(c, "hello")
		got, err := io.ReadAll(c) // until the server hangs up
		if string(got) != "hello\n" || l.Since(start) != time.Minute {
			t.Errorf("got %q after %v, want the line back and a minute", got, l.Since(start))
		}
		return err
	})
}
