package main

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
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

// atTheLimit calls test with the last connection that the API at addr has room for.
func atTheLimit(t *testing.T, addr string, test func(t *testing.T, task *loop.Task, last *loopnet.Conn, dial func() *loopnet.Conn)) {
	w := loopsim.New(1)
	w.Bubble(t, func(t *testing.T) {
		newCluster(w, ":80")
		w.SetLatency(time.Microsecond, time.Microsecond) // all must connect before the first times out
		testutil.Check(t, w.Run(func(task *loop.Task, network *loopnet.Network) error {
			testutil.Check(t, task.Sleep(requestTimeout))
			dial := func() *loopnet.Conn { return testutil.Must(network.Dial(task, "tcp", addr)) }
			for range maxClientConns - 1 {
				dial()
			}
			test(t, task, dial(), dial)
			return nil
		}))
	})
}

func TestLineClientsPastTheLimitWait(t *testing.T) {
	atTheLimit(t, "n1:6000", func(t *testing.T, task *loop.Task, last *loopnet.Conn, dial func() *loopnet.Conn) {
		extra := dial()
		for _, c := range []*loopnet.Conn{last, extra} {
			testutil.Check(t, c.Send([]byte("nonsense\n")))
		}
		testutil.Check(t, task.Sleep(tickInterval))
		testutil.Equal(t, last.Ready(), true)
		testutil.Equal(t, extra.Ready(), false)
		last.Close()
		testutil.Contains(t, testutil.Must(bufio.NewReader(extra).ReadString('\n')), `"code":"invalid"`)
	})
}

func TestHTTPClientsPastTheLimitAreClosed(t *testing.T) {
	atTheLimit(t, "n1:80", func(t *testing.T, task *loop.Task, last *loopnet.Conn, dial func() *loopnet.Conn) {
		staysOpen := func(c *loopnet.Conn) bool { return task.Sleep(tickInterval) == nil && !c.Ready() }
		testutil.Equal(t, staysOpen(last), true)
		testutil.Equal(t, staysOpen(dial()), false)
		last.Close()
		testutil.Check(t, task.Sleep(tickInterval))
		testutil.Equal(t, staysOpen(dial()), true)
	})
}

// askLoneNode sends lines to a cluster of one node, and returns its replies and the size of its log.
func askLoneNode(t *testing.T, lines ...string) (replies []string, logSize int64) {
	w := loopsim.New(1)
	testutil.Check(t, w.Run(func(task *loop.Task, network *loopnet.Network) error {
		n := newNode(config{id: 1, peers: []string{":7000"}, dir: "data", clientAddr: ":6000", snapshotEvery: 1000, log: w.Logger("client")})
		task.Loop().Go(func(task *loop.Task) error { return n.serve(task, network) })
		testutil.Check(t, task.Sleep(requestTimeout))
		c := testutil.Must(network.Dial(task, "tcp", "127.0.0.1:6000"))
		testutil.Check(t, c.Send([]byte(strings.Join(lines, "\n")+"\n")))
		testutil.Check(t, c.CloseWrite())
		text, err := io.ReadAll(c)
		replies = strings.Split(strings.TrimSpace(string(text)), "\n")
		testutil.Check(t, task.Sleep(requestTimeout))
		logSize = testutil.Must(loopfs.Stat(task, "data/log")).Size()
		return err
	}))
	testutil.Equal(t, len(replies), len(lines))
	return replies, logSize
}

func put(key, value string) string {
	return fmt.Sprintf(`{"op":"put","key":"%s","value":"%s"}`, key, value)
}

func TestBadTextAndLongLinesAreInvalid(t *testing.T) {
	bad := []string{
		put("\xff", "v"), put("k", "\xfe"), put(`\ud800`, "v"), put(`\udc00\ud800`, "v"), put("k", `\ud800x`),
		put("k", strings.Repeat("x", 1<<20)), strings.Repeat(" ", 1<<20) + put("k", "v"),
	}
	good := []string{put(`\ud83d\ude00`, `\\ud800`), put("\ufffd", `\ufffd`), put("k", strings.Repeat(`\u0000`, maxValueSize))}
	replies, _ := askLoneNode(t, append(bad, good...)...)
	for i, reply := range replies {
		if i < len(bad) {
			testutil.Contains(t, reply, `"code":"invalid"`)
		} else {
			testutil.Equal(t, reply, `{"code":"ok"}`)
		}
	}
}

func TestLargeWritesCompactTheLog(t *testing.T) {
	lines := make([]string, compactionSize/maxValueSize+10)
	for i := range lines {
		lines[i] = put("k", strings.Repeat("x", maxValueSize))
	}
	if _, size := askLoneNode(t, lines...); size > compactionSize/2 {
		t.Errorf("the log of one value has %d bytes", size)
	}
}
