package loopnet_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// In each case an accepted connection has taken more than its peer, which never reads, has room for.
func TestDroppedOutputIsReported(t *testing.T) {
	type ends struct {
		*rig
		ln         *loopnet.Listener
		conn, peer *loopnet.Conn
	}
	limit := len(overflow) + 1<<20
	for name, c := range map[string]struct {
		drop   func(ends)
		option loopnet.Option
		want   error // nil for any
		logged bool  // with no OnClose, the error handler gets it
	}{
		"Close": {drop: func(e ends) { e.check(e.conn.Close()) }, want: os.ErrDeadlineExceeded, logged: true},
		"Abort": {drop: func(e ends) { e.conn.Abort() }, want: syscall.ECONNABORTED},
		"Drain": {drop: func(e ends) {
			testutil.Equal(e, e.task.Timeout(time.Second, func() error { return e.ln.Drain(e.task) }), loop.ErrElapsed)
		}, want: os.ErrDeadlineExceeded, logged: true},
		"SetIdleTimeout":  {drop: func(e ends) { e.conn.SetIdleTimeout(time.Minute) }, want: loopnet.ErrIdle, logged: true},
		"SetReadDeadline": {drop: func(e ends) { e.check(e.conn.SetReadDeadline(e.loop.Now())) }, want: os.ErrDeadlineExceeded, logged: true},
		"WithSendLimit": {drop: func(e ends) { testutil.ErrorIs(e, e.conn.Send([]byte(overflow)), loopnet.ErrLimit) },
			option: loopnet.WithSendLimit(limit), want: loopnet.ErrLimit, logged: true},
		"WithTotalSendLimit": {drop: func(e ends) { testutil.ErrorIs(e, e.conn.Send([]byte(overflow)), loopnet.ErrLimit) },
			option: loopnet.WithTotalSendLimit(limit), want: loopnet.ErrLimit, logged: true},
		"the peer's EOF": {drop: func(e ends) { e.check(e.peer.CloseWrite()) }, want: os.ErrDeadlineExceeded, logged: true},
		"Close, and the peer's reset": {drop: func(e ends) {
			e.check(e.conn.Close())
			e.peer.Abort()
		}, logged: true},
		"CloseWrite, and the peer's reset": {drop: func(e ends) {
			e.check(e.conn.CloseWrite())
			e.peer.Abort()
		}, logged: true},
	} {
		t.Run(name, func(t *testing.T) {
			for _, hasOnClose := range []bool{true, false} {
				onBoth(t, tcp, func(r *rig) {
					var opts []loopnet.Option
					if c.option != nil {
						opts = append(opts, c.option)
					}
					e := ends{rig: r, ln: r.listen(opts...)}
					e.peer, e.conn = r.dial(e.ln), testutil.Must(e.ln.AcceptConn())
					echo(e.conn)
					if hasOnClose {
						e.conn.OnClose(func(err error) { r.errors = append(r.errors, err) })
					}
					r.send(e.conn, overflow)
					r.rest()
					c.drop(e)
					r.sleep(time.Hour)
					if !hasOnClose && !c.logged {
						testutil.Equal(r, len(r.errors), 0)
					} else if err := r.theError(); err == nil || c.want != nil && !errors.Is(err, c.want) {
						r.Errorf("got %v, want %v", err, c.want)
					}
				})
			}
		})
	}
}

func TestInterruptedWriteAndCopyReportTheirCounts(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		for _, copy := range []bool{false, true} {
			x := r.newRelay(loopnet.Copy)
			r.check(x.dst.SetWriteDeadline(r.loop.Now().Add(time.Minute)))
			var n int64
			var err error
			if copy {
				x.sendAll(overflow)
				n, err = loopnet.Copy(x.dst, x.src)
				x.in.Abort()
			} else {
				var written int
				written, err = io.WriteString(x.dst, overflow)
				n = int64(written)
			}
			testutil.ErrorIs(r, err, os.ErrDeadlineExceeded)
			r.check(x.dst.Close())
			r.expectCutShort(x.out, overflow[:n])
		}
	})
}

func TestBytesThatAFailedStartTLSDropsAreReported(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		_, server := r.pair()
		done := r.startServer(server)
		r.rest()
		r.send(server, "queued")
		r.check(server.Close())
		testutil.Equal(r, r.await(done) != nil, true)
		r.rest()
		testutil.Contains(r, r.theError(), "6 bytes unsent")
	})
}

func TestBytesThatClosingTheLoopDropsAreReported(t *testing.T) {
	err := loop.Run(context.Background(), func(task *loop.Task) error {
		r := newRig(t, task, tcp)
		ln := r.listen()
		peer := testutil.Must(net.Dial("tcp", ln.Addr().String()))
		t.Cleanup(func() { testutil.Check(t, peer.Close()) })
		r.send(testutil.Must(ln.AcceptConn()), noise)
		return nil
	}, loop.WithCloseTimeout(10*time.Millisecond))
	testutil.Contains(t, err, "bytes unsent")
}

func TestDroppedInputIsReported(t *testing.T) {
	for want, drop := range map[error]func(r *rig, peer, conn *loopnet.Conn){
		io.ErrUnexpectedEOF:    func(r *rig, peer, _ *loopnet.Conn) { r.check(peer.Close()) },
		loopnet.ErrLimit:       func(r *rig, peer, _ *loopnet.Conn) { r.send(peer, noise[:100]) },
		loopnet.ErrIdle:        func(_ *rig, _, conn *loopnet.Conn) { conn.SetIdleTimeout(time.Minute) },
		os.ErrDeadlineExceeded: func(r *rig, _, conn *loopnet.Conn) { r.check(conn.SetReadDeadline(r.loop.Now())) },
	} {
		t.Run(want.Error(), func(t *testing.T) {
			onStreams(t, func(r *rig) {
				peer, conn := r.pair(loopnet.WithReceiveLimit(100))
				conn.OnData(func([]byte) int { return 0 })
				closed := r.closeOf(conn)
				r.send(peer, "half a frame")
				r.rest()
				drop(r, peer, conn)
				testutil.ErrorIs(r, r.await(closed), want)
			})
		})
	}
}

func TestEachUnixDatagramArrivesOrItsSendFails(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		to, from := r.bindOn("unixgram"), r.bindOn("unixgram")
		taken, arrived := 0, 0
		to.OnPacket(func([]byte, net.Addr) { arrived++ })
		for _, send := range []func([]byte) error{r.dialPacket(to).Send, func(p []byte) error { return from.SendTo(p, to.LocalAddr()) }} {
			for {
				if err := send(make([]byte, 1000)); err != nil {
					testutil.ErrorIs(r, err, syscall.EAGAIN)
					break
				}
				taken++
			}
			r.rest()
			testutil.Equal(r, arrived, taken)
		}
	})
}
