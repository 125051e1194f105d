package loopnet_test

import (
	"io"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopnet"
)

// withLoans runs test where buffers are lent. It stops the collections that would free the spares.
func withLoans(t *testing.T, tr transport, test func(*rig)) {
	t.Helper()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	onRealTime(t, tr, test)
}

// expectFrames has c take frames of the given sizes, which together are the start of noise. It answers each with a dot.
func (r *rig) expectFrames(c *loopnet.Conn, sizes ...int) {
	at := 0
	c.OnData(func(data []byte) int {
		if len(sizes) == 0 || len(data) < sizes[0] {
			return 0
		}
		size := sizes[0]
		if string(data[:size]) != noise[at:at+size] {
			r.Errorf("the frame of %d bytes at %d is not what was sent", size, at)
		}
		at, sizes = at+size, sizes[1:]
		r.send(c, ".")
		return size
	})
}

func TestFramesOfManySizesArriveWholeOnConnectionsThatShareSpares(t *testing.T) {
	test := func(r *rig) {
		dialled, served := r.clients(r.listen(), 3)
		for i, c := range served {
			r.expectFrames(c, 1<<20, 1, 300_000, 32<<10, 32<<10-1, 1<<20+1, 70_000)
			r.send(dialled[i], noise[:2<<20+64<<10+370_001])
		}
		for _, c := range dialled {
			r.expect(c, ".......")
		}
	}
	onStreams(t, test)
	for _, tr := range streams {
		withLoans(t, tr, test)
	}
}

func TestLaterLargeFramesAllocateNoBuffers(t *testing.T) {
	const size = 1 << 20
	withLoans(t, tcp, func(r *rig) {
		a, b := r.pair()
		r.expectFrames(b, size, size, size, size, size, size, size, size)
		frames := []byte(noise[:8*size])
		var before, after runtime.MemStats
		for i := range 8 {
			if i == 2 {
				runtime.ReadMemStats(&before)
			}
			testutil.Must(a.Write(frames[i*size:][:size]))
			r.expect(a, ".")
		}
		runtime.ReadMemStats(&after)
		r.atMost("bytes allocated for six frames", int(after.TotalAlloc-before.TotalAlloc), 4*size) // one buffer may yet double
	})
}

func TestStalledFrameGivesBackTheLargeBuffer(t *testing.T) {
	const frame, part = 6 << 20, 100_000
	withLoans(t, tcp, func(r *rig) {
		a, b := r.pair()
		before := testutil.UnpooledHeap()
		r.expectFrames(b, frame, 2*part)
		testutil.Must(io.WriteString(a, noise[:frame+part]))
		r.expect(a, ".")
		for deadline := time.Now().Add(20 * time.Second); testutil.UnpooledHeap()-before > 3<<20; r.sleep(100 * time.Millisecond) {
			if time.Now().After(deadline) {
				r.Fatalf("%d bytes of input keep %d of memory", part, testutil.UnpooledHeap()-before)
			}
		}
		r.send(a, noise[frame+part:frame+2*part])
		r.expect(a, ".")
	})
}

func TestLargeReadsDoNotCarryAFramePastTheReceiveLimit(t *testing.T) {
	const limit = 200_000
	withLoans(t, tcp, func(r *rig) {
		a, b := r.pair()
		r.expectFrames(b, 4<<20)
		r.send(a, noise[:4<<20])
		r.expect(a, ".") // the loop has large spares now

		a, b = r.pair(loopnet.WithReceiveLimit(limit))
		most := 0
		b.OnData(func(data []byte) int {
			most = len(data)
			return 0
		})
		r.send(a, noise[:1<<20])
		testutil.ErrorIs(r, r.await(r.closeOf(b)), loopnet.ErrLimit)
		r.atMost("bytes offered", most, limit+64<<10)
		a.Abort()
	})
}

func TestConsumedLargeFrameIsOverwrittenOnVirtualTime(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		a, b := r.pair()
		var kept []byte
		b.OnData(func(data []byte) int {
			if len(data) < 1<<20 {
				return 0
			}
			kept = data
			return len(data)
		})
		r.send(a, noise[:1<<20])
		r.rest()
		testutil.Contains(r, string(kept[len(kept)-200:]), "STALE")
	})
}
