package loopnet_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopnet"
)

func TestPingsAreHeardOverTheHighWaterMark(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		pings := 0
		onLines(b, func(string) {
			pings++
			r.send(b, "pong\n")
		})
		r.send(b, overflow)
		for i := range 20 {
			r.send(a, "ping\n")
			r.rest()
			testutil.Equal(r, pings, i+1)
		}
		r.expect(a, overflow+strings.Repeat("pong\n", 20))
	})
}

func TestAllowanceOverTheHighWaterMarkIsBoundedAndRestarts(t *testing.T) {
	for _, tr := range streams[:2] {
		onBoth(t, tr, func(r *rig) {
			a, b := r.pair()
			got := collect(b)
			for range 2 {
				got.Reset()
				floods := 0
				for ; b.Buffered() < 1<<20; floods++ { // the kernel's buffers may have grown to take a whole one
					r.send(b, noise)
					r.rest()
				}
				r.send(a, noise[:6000])
				r.rest()
				testutil.Equal(r, got.Len(), 4<<10)
				for range floods {
					r.expect(a, noise)
				}
				r.rest()
				testutil.Equal(r, got.Len(), 6000)
			}
		})
	}
}

func TestEOFOverTheHighWaterMarkFlushesWhileThePeerReads(t *testing.T) {
	onStreams(t, func(r *rig) {
		for _, reads := range []bool{true, false} {
			a, b := r.pair(loopnet.WithLinger(10 * time.Second))
			echo(b)
			closed := r.closeOf(b)
			r.send(b, noise)
			r.check(a.CloseWrite())
			if !reads {
				testutil.ErrorIs(r, r.await(closed), os.ErrDeadlineExceeded)
				continue
			}
			const part = 1 << 20
			for at := 0; at < len(noise); at += part {
				r.sleep(4 * time.Second)
				r.expect(a, noise[at:at+part])
			}
			r.expectAll(a, "")
			r.check(r.await(closed))
		}
	})
}
