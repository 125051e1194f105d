package main

import (
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsync"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// A fixture is a proxy with one connection through it.
type fixture struct {
	client, backend *loopnet.Conn
	quit            loopsync.Event
	served          *loop.Future[struct{}]
}

func withProxy(t *testing.T, test func(*loop.Task, *fixture)) {
	serverTLS, clientTLS := testcert.Configs("127.0.0.1")
	looptest.Run(t, func(task *loop.Task) error {
		n, f := loopnet.New(task.Loop()), new(fixture)
		backend := testutil.Must(n.Listen("tcp", "127.0.0.1:0"))
		front := testutil.Must(n.Listen("tcp", "127.0.0.1:0", loopnet.WithTLS(serverTLS), loopnet.WithErrorHandler(func(err error) { t.Log(err) })))
		f.served = task.Loop().Go(func(task *loop.Task) error {
			return proxy{n, backend.Addr().String()}.serve(task, front, &f.quit)
		})
		f.client = testutil.Must(n.Dial(task, "tcp", front.Addr().String(), loopnet.WithTLS(clientTLS)))
		f.backend = testutil.Must(backend.AcceptConn())
		test(task, f)
		return nil
	}, loop.WithClock(loop.NewFakeClock(loop.Autojump(), loop.Grace(0))))
}

func sendAll(t *testing.T, from, to *loopnet.Conn, text string) {
	t.Helper()
	testutil.Check(t, from.Send([]byte(text)))
	testutil.Check(t, from.CloseWrite())
	testutil.Equal(t, string(testutil.Must(io.ReadAll(to))) == text, true)
}

func TestOpenConnectionFinishesDuringTheDrain(t *testing.T) {
	withProxy(t, func(task *loop.Task, f *fixture) {
		f.quit.Set()
		testutil.Check(t, task.Sleep(10*time.Second))
		sendAll(t, f.client, f.backend, "request")
		sendAll(t, f.backend, f.client, strings.Repeat("reply", 200_000))
		testutil.Must(f.served.Await(task))
		testutil.Equal(t, task.Loop().Clock().Elapsed(), 10*time.Second)
	})
}

func TestDrainResetsWhatOutlastsIt(t *testing.T) {
	withProxy(t, func(task *loop.Task, f *fixture) {
		f.quit.Set()
		testutil.Must(f.served.Await(task))
		testutil.Equal(t, task.Loop().Clock().Elapsed(), drainTime)
		testutil.ErrorIs(t, testutil.Second(io.ReadAll(f.client)), syscall.ECONNRESET)
		testutil.ErrorIs(t, testutil.Second(io.ReadAll(f.backend)), syscall.ECONNRESET)
	})
}

func TestClientThatDoesNotReadHoldsTheBackendBack(t *testing.T) {
	withProxy(t, func(task *loop.Task, f *fixture) {
		err := task.Timeout(time.Minute, func() error { return testutil.Second(f.backend.Write(make([]byte, 128<<20))) })
		testutil.ErrorIs(t, err, loop.ErrElapsed)
	})
}

func TestResetIsPassedOn(t *testing.T) {
	withProxy(t, func(_ *loop.Task, f *fixture) {
		f.backend.Abort()
		testutil.ErrorIs(t, testutil.Second(io.ReadAll(f.client)), syscall.ECONNRESET)
	})
}
