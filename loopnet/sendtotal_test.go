package loopnet_test

import (
	"io"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// clients connects n clients to ln, and returns both ends of each.
func (r *rig) clients(ln *loopnet.Listener, n int) (dialled, accepted []*loopnet.Conn) {
	for range n {
		dialled = append(dialled, r.dial(ln))
		accepted = append(accepted, testutil.Must(ln.AcceptConn()))
	}
	return dialled, accepted
}

// fillSocket sends until the kernel takes no more, and leaves at most 128 KiB unsent.
func (r *rig) fillSocket(c *loopnet.Conn) {
	for chunk := []byte(noise[:64<<10]); c.Buffered() == 0; r.rest() {
		r.check(c.Send(chunk))
	}
}

func TestTotalSendLimitResetsTheConnectionWithMostUnsent(t *testing.T) {
	onSomeStreams(t, func(r *rig) {
		const unit = 512 << 10
		dialled, served := r.clients(r.listen(loopnet.WithTotalSendLimit(10*unit)), 3)
		for i, units := range []int{2, 5, 1} {
			r.fillSocket(served[i])
			r.send(served[i], noise[:units*unit])
		}
		r.check(served[1].Close()) // it counts while it flushes
		flushed := r.closeOf(served[1])

		r.send(served[2], noise[:2*unit])
		testutil.Equal(r, served[1].Buffered(), 0)
		testutil.ErrorIs(r, r.await(flushed), loopnet.ErrLimit)

		err := served[2].Send([]byte(noise[:5*unit]))
		testutil.ErrorIs(r, err, loopnet.ErrLimit)
		testutil.Contains(r, err, "total send limit", "5242880 bytes")

		r.send(served[0], noise[:7*unit]) // what the others held is free again
		r.check(served[0].Close())
		testutil.Equal(r, strings.HasSuffix(string(testutil.Must(io.ReadAll(dialled[0]))), noise[:7*unit]), true)
		testutil.ErrorIs(r, r.theError(), loopnet.ErrLimit)
	})
}

func TestTotalSendLimitSparesBytesThatTheKernelWouldTake(t *testing.T) {
	onStreams(t, func(r *rig) {
		dialled, served := r.clients(r.listen(loopnet.WithTotalSendLimit(5000)), 8)
		for _, c := range served {
			r.send(c, noise[:4000])
		}
		for _, c := range dialled {
			r.expect(c, noise[:4000])
		}
	})
}

func TestTotalSendLimitIsSeparateForEachListener(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		limit := loopnet.WithTotalSendLimit(1 << 20)
		for range 2 {
			dialled, accepted := r.pair(limit)
			r.fillSocket(accepted)
			r.send(accepted, noise[:800<<10])
			r.send(dialled, overflow)
		}
	})
}

func TestTotalSendLimitCountsTheRecordsOfAWrite(t *testing.T) {
	inWorld(t, tlsTCP, func(r *rig) {
		_, b := r.pair(loopnet.WithTotalSendLimit(100))
		writing := r.start(func(*loop.Task) error { return testutil.Second(io.WriteString(b, noise)) })
		testutil.ErrorIs(r, r.await(writing), loopnet.ErrLimit)
	})
}
