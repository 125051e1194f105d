package main

import (
	"fmt"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looptest"
)

func TestSilentClientIsDropped(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		ln, err := start(task, "127.0.0.1:0", filepath.Join(t.TempDir(), "count"))
		if err != nil {
			return err
		}
		c, err := loopnet.New(task.Loop()).Dial(task, "tcp", ln.Addr().String())
		if err != nil {
			return err
		}
		fmt.Fprintln(c, "next")
		got, err := io.ReadAll(c) // until the server hangs up
		if took := task.Loop().Clock().Elapsed(); string(got) != "1\n" || took != time.Minute {
			t.Errorf("got %q in %v, want 1 in exactly a minute", got, took)
		}
		return err
	})
}
