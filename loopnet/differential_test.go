package loopnet_test

import (
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

// onRealClock runs test on real sockets and real time.
func onRealClock(t *testing.T, tr transport, test func(*rig)) {
	t.Helper()
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		test(newRig(t, task, tr))
		return nil
	}))
}

func TestSecondWriteAfterThePeersCloseFails(t *testing.T) {
	for _, tr := range []transport{tcp, tlsTCP} {
		t.Run(tr.name, func(t *testing.T) {
			onBoth(t, tr, func(r *rig) {
				a, b := r.pair()
				for range 20 { // after some exchanges the kernel delays its acknowledgements
					r.send(a, "ping")
					r.expect(b, "ping")
					r.send(b, "pong")
					r.expect(a, "pong")
				}
				r.send(b, "left unread")
				r.check(b.Close())
				write := func() error {
					r.sleep(200 * time.Millisecond)
					return testutil.Second(io.WriteString(a, "x"))
				}
				r.check(write())
				testutil.ErrorIs(r, write(), syscall.EPIPE)
			})
		})
	}
}
