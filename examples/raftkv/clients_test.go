package main

import (
	"io"
	"strings"
	"testing"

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
