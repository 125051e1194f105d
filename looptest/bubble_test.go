package looptest_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/looptest"
)

// listenForEcho leaves the loop waiting on a descriptor.
func listenForEcho(t *testing.T, l *loop.Loop) string {
	ln := testutil.Must(loopnet.New(l).Listen("tcp", "127.0.0.1:0"))
	ln.OnAccept(func(c *loopnet.Conn) {
		c.OnData(func(data []byte) int {
			testutil.Check(t, c.Send(data))
			return len(data)
		})
	})
	return ln.Addr().String()
}

func TestABubbleSharesOneClockWithGoroutines(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, task *loop.Task) error {
		l, start := task.Loop(), time.Now()
		listenForEcho(t, l)
		job := loop.Offload(l, func(context.Context) (int, error) {
			realtime.Sleep(2 * time.Millisecond) // the clock waits for a goroutine that is at work
			time.Sleep(time.Hour)
			return 0, nil
		})
		testutil.Check(t, task.Sleep(time.Minute))
		testutil.Equal(t, time.Since(start), time.Minute)
		testutil.Must(job.Await(task))
		testutil.Equal(t, l.Since(start), time.Hour)
		return nil
	})
}

func TestBytesBetweenTheLoopsSocketsTakeNoTimeInABubble(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, task *loop.Task) error {
		l, start, data := task.Loop(), time.Now(), make([]byte, 8<<20)
		l.CallLater(time.Nanosecond, func() {})
		conn := testutil.Must(loopnet.New(l).Dial(task, "tcp", listenForEcho(t, l)))
		testutil.Check(t, conn.Send(data))
		testutil.Must(io.ReadFull(conn, data))
		testutil.Equal(t, time.Since(start), 0)
		return nil
	})
}

func TestAHoldStopsABubblesClockOnlyWhileADescriptorIsWatched(t *testing.T) {
	outside := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer outside.Close()
	go func() {
		conn := testutil.Must(outside.Accept())
		time.Sleep(20 * time.Millisecond)
		conn.Close()
	}()
	looptest.Bubble(t, func(t *testing.T, task *loop.Task) error {
		defer task.Loop().Hold("a peer outside")()
		testutil.Check(t, task.Sleep(time.Hour))
		return task.Timeout(time.Millisecond, func() error {
			conn := testutil.Must(loopnet.New(task.Loop()).Dial(task, "tcp", outside.Addr().String()))
			return testutil.Second(io.ReadAll(conn))
		})
	})
}

func TestFilesAndChildProcessesTakeNoTimeInABubble(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	looptest.Bubble(t, func(t *testing.T, task *loop.Task) error {
		work := func() {
			start := time.Now()
			task.Loop().CallLater(time.Nanosecond, func() {})
			testutil.Check(t, loopfs.ReplaceFile(task, name, make([]byte, 1<<20), 0o600))
			var output bytes.Buffer
			cat := exec.Command("cat", name)
			cat.Stdout = &output
			testutil.Check(t, loopos.Run(task, cat))
			testutil.Equal(t, output.Len(), 1<<20)
			testutil.Equal(t, time.Since(start), 0)
			testutil.Check(t, task.Sleep(time.Hour))
		}
		work()
		listenForEcho(t, task.Loop())
		work()
		return nil
	})
}

func TestPooledTimersDoNotCrossBubbles(t *testing.T) {
	timers := sync.Pool{New: func() any { return time.NewTimer(time.Hour) }}
	use := func() {
		timer := timers.Get().(*time.Timer)
		timer.Reset(time.Millisecond)
		<-timer.C
		timers.Put(timer)
	}
	for range 3 {
		use()
		looptest.Bubble(t, func(t *testing.T, _ *loop.Task) error {
			start := time.Now()
			use()
			testutil.Equal(t, time.Since(start), time.Millisecond)
			return nil
		})
	}
}

func TestGoroutinesHaveTenMinutesToEndAfterABubble(t *testing.T) {
	ended := false
	looptest.Bubble(t, func(*testing.T, *loop.Task) error {
		time.AfterFunc(10*time.Minute, func() { ended = true })
		return nil
	})
	testutil.Equal(t, ended, true)
}

func TestBubbleSeedsTheLoop(t *testing.T) {
	var drawn []uint64
	for _, opts := range [][]loop.Option{nil, nil, {loop.WithSeed(99)}} {
		looptest.Bubble(t, func(_ *testing.T, task *loop.Task) error {
			drawn = append(drawn, task.Loop().Rand().Uint64())
			return nil
		}, opts...)
	}
	testutil.Equal(t, drawn[0] == drawn[1] && drawn[0] != drawn[2], true)
}

func TestSkipInABubbleSkipsTheTest(t *testing.T) {
	var inner *testing.T
	t.Run("skipped", func(t *testing.T) {
		inner = t
		looptest.Bubble(t, func(t *testing.T, _ *loop.Task) error {
			t.SkipNow()
			return nil
		})
		t.Error("the test went on")
	})
	testutil.Equal(t, inner.Skipped(), true)
}

func TestBubblePanicsOnAClock(t *testing.T) {
	for _, opt := range []loop.Option{loop.WithClock(loop.NewFakeClock()), looptest.NoGrace()} {
		testutil.Panics(t, "WithClock", func() {
			looptest.Bubble(t, func(*testing.T, *loop.Task) error { return nil }, opt)
		})
	}
}
