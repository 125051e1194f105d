package loopnet_test

import (
	"context"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// dropPackets has c's socket ignore all that reaches it, as if its machine had died.
func (r *rig) dropPackets(c *loopnet.Conn) {
	r.check(testutil.Must(c.SyscallConn()).Control(func(fd uintptr) {
		none := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
		r.check(unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &none))
	}))
}

func TestHeartbeatsThatTheKernelRetransmitsAreIdle(t *testing.T) {
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		r := newRig(t, task, tcp)
		a, b := r.pair(loopnet.WithLinger(time.Millisecond))
		r.dropPackets(a)
		const interval = 50 * time.Millisecond
		start := r.loop.Now()
		_, err := loop.WaitFor(task, 30*time.Second, r.beatUntilIdle(b, interval))
		testutil.ErrorIs(t, err, loopnet.ErrIdle)
		testutil.Equal(t, r.loop.Since(start) >= 3*interval, true)
		return nil
	}))
}

func TestCopyToASlowUnixReaderIsNotIdle(t *testing.T) {
	eachCopy(t, func(t *testing.T, copy copyFunc) {
		onKernel(t, streams[1], func(r *rig) {
			const part = 4 << 10
			x, text := r.newRelay(copy), noise[:512<<10]
			x.dst.SetIdleTimeout(10 * time.Second)
			x.sendAll(text)
			r.rest()
			done := x.run(x.src)
			for at := 0; at < len(text); at += part {
				r.rest()
				r.expect(x.out, text[at:at+part])
			}
			r.check(r.await(done))
		})
	})
}
