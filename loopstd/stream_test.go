package loopstd_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopstd"
	"github.com/tickloop/tickloop/looptest"
)

func wantOpError(t *testing.T, err error, op string, cause error) {
	t.Helper()
	testutil.ErrorIs(t, err, cause)
	if e, ok := err.(*net.OpError); !ok || e.Op != op {
		t.Errorf("got %#v, want a *net.OpError of %q", err, op)
	}
}

func TestStreamErrors(t *testing.T) {
	withNet(t, everywhere, func(t *testing.T, n *loopstd.Net) {
		a, _ := pair(t, n)
		p := make([]byte, 1)
		testutil.Check(t, a.SetDeadline(time.Now().Add(-time.Second)))
		wantOpError(t, testutil.Second(a.Read(p)), "read", os.ErrDeadlineExceeded)
		wantOpError(t, testutil.Second(a.Write(p)), "write", os.ErrDeadlineExceeded)
		testutil.Check(t, a.Close())
		wantOpError(t, testutil.Second(a.Read(p)), "read", net.ErrClosed)
		wantOpError(t, testutil.Second(a.Write(p)), "write", net.ErrClosed)
		wantOpError(t, a.SetDeadline(time.Time{}), "set", net.ErrClosed)
		wantOpError(t, a.Close(), "close", net.ErrClosed)
	})
}

func TestListenAndDialErrors(t *testing.T) {
	withNet(t, everywhere, func(t *testing.T, n *loopstd.Net) {
		ln := testutil.Must(n.Listen("tcp", anyPort))
		address := ln.Addr().String()
		wantOpError(t, testutil.Second(n.Listen("tcp", address)), "listen", syscall.EADDRINUSE)
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		wantOpError(t, testutil.Second(n.DialContext(cancelled, "tcp", address)), "dial", context.Canceled)

		testutil.Check(t, ln.Close())
		wantOpError(t, testutil.Second(ln.Accept()), "accept", net.ErrClosed)
		wantOpError(t, testutil.Second(n.DialContext(t.Context(), "tcp", address)), "dial", syscall.ECONNREFUSED)
		testutil.Must(n.Listen("tcp", address)).Close()
		testutil.Must(n.Listen("tcp", address))
		_, unknown := errors.AsType[net.UnknownNetworkError](testutil.Second(n.Listen("smoke", address)))
		testutil.Equal(t, unknown, true)
	})
}

func TestCloseWrite(t *testing.T) {
	withNet(t, everywhere, func(t *testing.T, n *loopstd.Net) {
		a, b := pair(t, n)
		request, reply := bytes.Repeat([]byte("ask"), 1<<20), []byte("answer")
		go func() {
			testutil.Must(a.Write(request))
			testutil.Check(t, a.(interface{ CloseWrite() error }).CloseWrite())
		}()
		testutil.Equal(t, bytes.Equal(testutil.Must(io.ReadAll(b)), request), true)
		wantOpError(t, testutil.Second(a.Write(reply)), "write", syscall.EPIPE)
		testutil.Must(b.Write(reply))
		b.Close()
		testutil.Equal(t, string(testutil.Must(io.ReadAll(a))), "answer")
		testutil.Check(t, a.Close())
	})
}

func TestAConnectionThatIsNeverAcceptedIsReset(t *testing.T) {
	withNet(t, onVirtualTime, func(t *testing.T, n *loopstd.Net) {
		ln := testutil.Must(n.Listen("tcp", anyPort))
		conn := testutil.Must(n.DialContext(t.Context(), "tcp", ln.Addr().String()))
		defer conn.Close()
		time.Sleep(time.Second)
		ln.Close()
		wantOpError(t, testutil.Second(conn.Read(make([]byte, 1))), "read", syscall.ECONNRESET)
	})
}

func TestWritingToAClosedPeerFails(t *testing.T) {
	withNet(t, onVirtualTime, func(t *testing.T, n *loopstd.Net) {
		a, b := pair(t, n)
		b.Close()
		var err error
		for i := 0; i < 5 && err == nil; i++ {
			time.Sleep(time.Second)
			_, err = a.Write([]byte("x"))
		}
		wantOpError(t, err, "write", syscall.EPIPE)
	})
}

func TestDeadlinesAreExactAndFollowAChange(t *testing.T) {
	withNet(t, onVirtualTime, func(t *testing.T, n *loopstd.Net) {
		a, _ := pair(t, n)
		start := time.Now()
		testutil.Check(t, a.SetReadDeadline(start.Add(time.Minute)))
		time.AfterFunc(time.Second, func() { testutil.Check(t, a.SetReadDeadline(start.Add(time.Hour))) })
		testutil.ErrorIs(t, testutil.Second(a.Read(make([]byte, 1))), os.ErrDeadlineExceeded)
		testutil.Equal(t, time.Since(start), time.Hour)

		testutil.Check(t, a.SetReadDeadline(time.Time{}))
		time.AfterFunc(time.Hour, func() { a.Close() })
		testutil.ErrorIs(t, testutil.Second(a.Read(make([]byte, 1))), net.ErrClosed)
		testutil.Equal(t, time.Since(start), 2*time.Hour)
	})
}

func TestWriteTakes16MiBAndThenWaits(t *testing.T) {
	withNet(t, inWorld, func(t *testing.T, n *loopstd.Net) {
		a, b := pair(t, n)
		start, data := time.Now(), make([]byte, 16<<20)
		testutil.Check(t, a.SetWriteDeadline(start.Add(time.Minute)))
		written := testutil.Must(a.Write(data))
		testutil.Equal(t, time.Since(start), 0)
		more, err := a.Write(data)
		testutil.ErrorIs(t, err, os.ErrDeadlineExceeded)
		testutil.Equal(t, time.Since(start), time.Minute)

		a.Close()
		time.Sleep(time.Minute) // a slow reader still gets all that Write took
		testutil.Equal(t, testutil.Must(io.Copy(io.Discard, b)), int64(written+more))
	})
}

func TestALargeTransferOnRealSocketsTakesNoTime(t *testing.T) {
	withNet(t, inBubble, func(t *testing.T, n *loopstd.Net) {
		a, b := pair(t, n)
		start, data := time.Now(), make([]byte, 8<<20)
		testutil.Must(a.Write(data))
		testutil.Must(io.ReadFull(b, data))
		testutil.Equal(t, time.Since(start), 0)
	})
}

func TestBytesThatAStuckPeerNeverTakesFailNoTest(t *testing.T) {
	stuck := testutil.Must(net.Listen("tcp", anyPort))
	defer stuck.Close()
	looptest.Bubble(t, func(t *testing.T, task *loop.Task) error {
		defer task.Loop().Hold("connecting to a peer outside")()
		return loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
			conn := testutil.Must(n.DialContext(ctx, "tcp", stuck.Addr().String()))
			testutil.Must(conn.Write(make([]byte, 16<<20)))
			return conn.Close()
		})
	})
}

func TestAListenerHoldsManyConnectionsUntilTheyAreAccepted(t *testing.T) {
	const conns = 200
	withNet(t, inWorld, func(t *testing.T, n *loopstd.Net) {
		ln := testutil.Must(n.Listen("tcp", anyPort))
		var dials sync.WaitGroup
		for range conns {
			dials.Go(func() { testutil.Must(n.DialContext(t.Context(), "tcp", ln.Addr().String())).Close() })
		}
		dials.Wait()
		time.Sleep(time.Second)
		for range conns {
			testutil.Must(ln.Accept()).Close()
		}
	})
}
