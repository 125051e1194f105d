package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func TestPipelinedLinesAreAnsweredInOrder(t *testing.T) {
	w := loopsim.New(1)
	newCluster(w, "")
	var replies []byte
	testutil.Check(t, w.Run(func(task *loop.Task, network *loopnet.Network) error {
		testutil.Check(t, task.Sleep(requestTimeout))
		c, err := network.Dial(task, "tcp", "n2:6000")
		if err != nil {
			return err
		}
		testutil.Check(t, c.Send([]byte(`{"op":"put","key":"k","value":"v"}
nonsense
{"op":"drop","key":"k"}
{"op":"get","key":"k"}
`)))
		testutil.Check(t, c.CloseWrite())
		replies, err = io.ReadAll(c)
		return err
	}))
	lines := strings.Split(strings.TrimSpace(string(replies)), "\n")
	if len(lines) != 4 {
		t.Fatalf("got %q, want four lines", lines)
	}
	testutil.Equal(t, lines[0], `{"code":"ok"}`)
	testutil.Contains(t, lines[1], `"code":"invalid"`)
	testutil.Contains(t, lines[2], `"code":"invalid"`, "op must be")
	testutil.Equal(t, lines[3], `{"code":"ok","value":"v"}`)
}

func TestConnectionsPastTheLimitAreClosed(t *testing.T) {
	for _, addr := range []string{"n1:6000", "n1:80"} {
		w := loopsim.New(1)
		w.Bubble(t, func(t *testing.T) {
			newCluster(w, ":80")
			w.SetLatency(time.Microsecond, time.Microsecond) // all must connect before the first times out
			testutil.Check(t, w.Run(func(task *loop.Task, network *loopnet.Network) error {
				testutil.Check(t, task.Sleep(requestTimeout))
				dial := func() *loopnet.Conn { return testutil.Must(network.Dial(task, "tcp", addr)) }
				staysOpen := func(c *loopnet.Conn) bool {
					return task.Sleep(tickInterval) == nil && !c.Ready()
				}
				for range maxClientConns - 1 {
					dial()
				}
				last := dial()
				testutil.Equal(t, staysOpen(last), true)
				testutil.Equal(t, staysOpen(dial()), false)
				last.Close()
				testutil.Check(t, task.Sleep(tickInterval))
				testutil.Equal(t, staysOpen(dial()), true)
				return nil
			}))
		})
	}
}
