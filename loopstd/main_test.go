package loopstd_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

const anyPort = "127.0.0.1:0"

// A setting runs a main task on one kind of loop.
type setting func(t *testing.T, main func(*testing.T, *loop.Task) error)

func onRealClock(t *testing.T, main func(*testing.T, *loop.Task) error) {
	looptest.Run(t, func(task *loop.Task) error { return main(t, task) }, loop.WithClock(nil))
}

func onFakeClock(t *testing.T, main func(*testing.T, *loop.Task) error) {
	looptest.Run(t, func(task *loop.Task) error { return main(t, task) })
}

func inBubble(t *testing.T, main func(*testing.T, *loop.Task) error) { looptest.Bubble(t, main) }

func inWorld(t *testing.T, main func(*testing.T, *loop.Task) error) {
	w := loopsim.New(1)
	w.Bubble(t, func(t *testing.T) {
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error { return main(t, task) }))
	})
}

func onVirtualTime(t *testing.T, main func(*testing.T, *loop.Task) error) {
	t.Run("bubble", func(t *testing.T) { inBubble(t, main) })
	t.Run("world", func(t *testing.T) { inWorld(t, main) })
}

// everywhere includes the real clock, where package net's own sockets show what the wrappers must do.
func everywhere(t *testing.T, main func(*testing.T, *loop.Task) error) {
	t.Run("real", func(t *testing.T) { onRealClock(t, main) })
	t.Run("fake", func(t *testing.T) { onFakeClock(t, main) })
	onVirtualTime(t, main)
}

// withNet runs test as the function of a Run.
func withNet(t *testing.T, where setting, test func(*testing.T, *loopstd.Net)) {
	where(t, func(t *testing.T, task *loop.Task) error {
		return loopstd.Run(task, func(_ context.Context, n *loopstd.Net) error {
			test(t, n)
			return nil
		})
	})
}

// pair returns the two ends of a TCP connection.
func pair(t *testing.T, n *loopstd.Net) (dialled, accepted net.Conn) {
	ln := testutil.Must(n.Listen("tcp", anyPort))
	defer ln.Close()
	dialled = testutil.Must(n.DialContext(t.Context(), "tcp", ln.Addr().String()))
	accepted = testutil.Must(ln.Accept())
	t.Cleanup(func() {
		dialled.Close()
		accepted.Close()
	})
	return dialled, accepted
}

func clientOn(n *loopstd.Net) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: n.DialContext}}
}

// body returns the body of a response, or else the error's text.
func body(response *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
