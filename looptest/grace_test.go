package looptest_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looptest"
	"github.com/tickloop/tickloop/poller"
)

type logRecorder struct {
	testing.TB
	lines []string
}

func (r *logRecorder) Logf(format string, args ...any) {
	r.lines = append(r.lines, fmt.Sprintf(format, args...))
}

func TestNeedlessGraceIsLoggedOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("it spends seconds in grace periods")
	}
	listen := func(task *loop.Task, network, address string) net.Addr {
		ln := testutil.Must(loopnet.New(task.Loop()).Listen(network, address))
		ln.OnAccept(func(*loopnet.Conn) {})
		return ln.Addr()
	}
	dial := func(task *loop.Task, to net.Addr) *loopnet.Conn {
		return testutil.Must(loopnet.New(task.Loop()).Dial(task, to.Network(), to.String()))
	}
	for name, c := range map[string]struct {
		connect func(*testing.T, *loop.Task)
		lines   int
	}{
		"own TCP": {func(_ *testing.T, task *loop.Task) { dial(task, listen(task, "tcp", "127.0.0.1:0")) }, 1},
		"own Unix": {func(t *testing.T, task *loop.Task) {
			dir := testutil.Must(os.MkdirTemp("", "")) //nolint:usetesting // TempDir can be too long for a socket
			t.Cleanup(func() { testutil.Check(t, os.RemoveAll(dir)) })
			dial(task, listen(task, "unix", filepath.Join(dir, "s")))
		}, 1},
		"own UDP": {func(t *testing.T, task *loop.Task) {
			pc := testutil.Must(loopnet.New(task.Loop()).ListenPacket("udp", "127.0.0.1:0"))
			pc.OnPacket(func([]byte, net.Addr) {})
			testutil.Check(t, dial(task, pc.LocalAddr()).Send([]byte("x")))
		}, 1},
		"outside client": {func(t *testing.T, task *loop.Task) {
			c := testutil.Must(net.Dial("tcp", listen(task, "tcp", "127.0.0.1:0").String()))
			t.Cleanup(func() { testutil.Check(t, c.Close()) })
		}, 0},
		"outside UDP": {func(t *testing.T, task *loop.Task) {
			pc := testutil.Must(net.ListenPacket("udp", "127.0.0.1:0"))
			t.Cleanup(func() { testutil.Check(t, pc.Close()) })
			testutil.Check(t, dial(task, pc.LocalAddr()).Send([]byte("x")))
		}, 0},
		"watch": {func(t *testing.T, task *loop.Task) {
			fd, _ := testutil.SocketPair(t)
			testutil.Must(task.Loop().Watch(fd, poller.Read, func(poller.Interest) {}))
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			log := &logRecorder{TB: t}
			for range 3 { // none of the loops takes a second by itself
				looptest.Run(log, func(task *loop.Task) error {
					c.connect(t, task)
					for range 55 {
						testutil.Check(t, task.Sleep(time.Second))
					}
					return nil
				})
			}
			testutil.Equal(t, len(log.lines), c.lines)
			for _, line := range log.lines {
				testutil.Contains(t, line, "NoGrace")
			}
		})
	}
}
