//go:build !race

package loopsim_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestHeartbeatsOnAStreamAllocateNothing(t *testing.T) {
	w := steadyWorld(func(_ *loop.Task, n *loopnet.Network) error {
		testutil.Must(n.Listen("tcp", ":7")).OnAccept(echoByCallback)
		return nil
	})
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		c, beat, echoed := dial(task, n), []byte("beat"), 0
		c.OnData(func(data []byte) int { echoed += len(data); return len(data) })
		task.Loop().CallEvery(50*ms, loop.Burst, func() { _ = c.Send(beat) })
		sleep(task, time.Second)

		const beats = 10_000
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		sleep(task, beats*50*ms)
		runtime.ReadMemStats(&after)
		if allocs := after.Mallocs - before.Mallocs; allocs > beats/100 || echoed < beats*len(beat) {
			t.Errorf("%d allocations for %d heartbeats, with %d bytes echoed", allocs, beats, echoed)
		}
		return nil
	})
}
