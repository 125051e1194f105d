package loopnet_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestListenErrors(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		_, err := r.net.Listen("tcp", r.listen().Addr().String())
		testutil.ErrorIs(r, err, syscall.EADDRINUSE)
		testutil.Equal(r, err.(*net.OpError).Op, "listen")
		testutil.ErrorIs(r, testutil.Second(r.net.Listen("carrier pigeon", "")), net.UnknownNetworkError("carrier pigeon"))
		testutil.Contains(r, testutil.Second(r.net.Listen("tcp", "127.0.0.1")), "missing port")
		testutil.Contains(r, testutil.Second(r.net.Listen("tcp", r.address, loopnet.WithTLS(nil))), "no certificate")
	})
}

func TestAcceptIsInterrupted(t *testing.T) {
	onStreams(t, func(r *rig) {
		ln := r.listen()
		accept := func() error { return testutil.Second(ln.Accept()) }
		testutil.Equal(r, r.task.Timeout(time.Second, accept), loop.ErrElapsed)
		r.check(ln.SetDeadline(r.loop.Now().Add(time.Second)))
		testutil.ErrorIs(r, accept(), os.ErrDeadlineExceeded)
		r.check(ln.SetDeadline(time.Time{}))
		r.loop.CallLater(time.Second, func() { r.check(ln.Close()) })
		testutil.ErrorIs(r, accept(), net.ErrClosed)
		testutil.ErrorIs(r, ln.Close(), net.ErrClosed)
	})
}

func TestConnectionThatTiesWithATimeoutIsNotLost(t *testing.T) {
	onStreams(t, func(r *rig) {
		ln := r.listen()
		for _, dialFirst := range []bool{true, false} {
			r.loop.Go(func(*loop.Task) error {
				r.sleep(time.Second)
				return r.dial(ln).Send([]byte("here"))
			})
			if dialFirst {
				r.check(r.task.Settle())
			}
			var c *loopnet.Conn
			if r.task.Timeout(time.Second, func() (err error) { c, err = ln.AcceptConn(); return err }) != nil {
				c = testutil.Must(ln.AcceptConn())
			}
			r.expect(c, "here")
		}
	})
}

// obey does what the client's first line says.
func obey(t *loop.Task, c *loopnet.Conn) error {
	switch line, _ := bufio.NewReader(c).ReadString('\n'); line {
	case "fail\n":
		return errors.New("told to fail")
	case "panic\n":
		panic("told to panic")
	case "sleep\n":
		if err := t.Sleep(time.Hour); err != nil {
			return err
		}
	}
	return c.Send([]byte("done"))
}

func (r *rig) order(ln *loopnet.Listener, line string) *loopnet.Conn {
	c := r.dial(ln)
	r.send(c, line+"\n")
	return c
}

func TestServeOutlivesItsHandlers(t *testing.T) {
	onStreams(t, func(r *rig) {
		ln := r.listen()
		serving := r.start(func(t *loop.Task) error { return ln.Serve(t, obey) })
		for _, order := range []string{"fail", "panic"} {
			if victim := r.order(ln, order); r.tls {
				r.expectCutShort(victim, "")
			} else {
				r.expectAll(victim, "")
			}
		}
		sleeper := r.order(ln, "sleep")
		r.rest()
		testutil.Contains(r, r.errors, "told to fail", "told to panic", "loopnet_test.obey")

		r.check(ln.Close())
		r.rest()
		testutil.Equal(r, serving.Ready(), false)
		r.expectAll(sleeper, "done")
		r.check(r.await(serving))
	})
}

func TestCancelledServeEndsEverything(t *testing.T) {
	onStreams(t, func(r *rig) {
		ln := r.listen()
		serving := r.start(func(t *loop.Task) error { return ln.Serve(t, obey) })
		sleeper := r.order(ln, "sleep")
		r.rest()
		serving.Cancel()
		testutil.Equal(r, r.await(serving), context.Canceled)
		r.expectAll(sleeper, "")
		testutil.ErrorIs(r, ln.Close(), net.ErrClosed)
		testutil.Equal(r, len(r.errors), 0)
	})
}

func TestErrorsAreLoggedByDefault(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	onKernel(t, tcp, func(r *rig) {
		ln := testutil.Must(r.net.Listen("tcp", r.address))
		r.start(func(t *loop.Task) error { return ln.Serve(t, obey) })
		r.expectAll(r.order(ln, "fail"), "")
		r.rest()
	})
	testutil.Contains(t, &logged, "ERROR", "told to fail")
}

func TestDrain(t *testing.T) {
	onStreams(t, func(r *rig) {
		ln := r.listen()
		ln.OnAccept(echo)
		polite, stubborn := r.dial(ln), r.dial(ln)
		r.rest()
		r.loop.CallLater(time.Second, func() { r.check(polite.Close()) })
		testutil.Equal(r, r.task.Timeout(time.Minute, func() error { return ln.Drain(r.task) }), loop.ErrElapsed)
		testutil.Equal(r, readError(stubborn), io.EOF)
		r.check(ln.Drain(r.task))
	})
}

func TestListenerBacksOffWhenDescriptorsRunOut(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		ln := r.listen()
		clients := []*loopnet.Conn{r.dial(ln), r.dial(ln)}
		restore := r.exhaustDescriptors()
		defer restore()

		ln.OnAccept(echo)
		r.sleep(10 * time.Second)
		restore()
		if len(r.errors) == 0 || len(r.errors) > 20 {
			t.Fatalf("%d reports in 10 s", len(r.errors))
		}
		testutil.ErrorIs(t, r.errors[0], syscall.EMFILE)
		c := r.dial(ln) // some systems drop the clients that they could not hand over
		r.send(c, "recovered")
		r.expect(c, "recovered")
		r.check(errors.Join(clients[0].Close(), clients[1].Close()))
	})
}

func (r *rig) exhaustDescriptors() (restore func()) {
	var limit unix.Rlimit
	r.check(unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	lowered := limit
	setLimit(&lowered.Cur, r.lowestFreeDescriptor())
	r.check(unix.Setrlimit(unix.RLIMIT_NOFILE, &lowered))
	return func() { r.check(unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }
}

func (r *rig) lowestFreeDescriptor() int {
	fd := testutil.Must(unix.Dup(2))
	r.check(unix.Close(fd))
	return fd
}

// setLimit bridges the systems' types.
func setLimit[T int64 | uint64](limit *T, n int) { *limit = T(n) }

func TestUnixListenerRemovesItsFile(t *testing.T) {
	onKernel(t, streams[1], func(r *rig) {
		ln := r.listen()
		testutil.Must(os.Stat(ln.Addr().String()))
		r.check(ln.Close())
		testutil.ErrorIs(t, testutil.Second(os.Stat(ln.Addr().String())), os.ErrNotExist)
	})
}

func TestReusePort(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		first := r.listen(loopnet.WithReusePort())
		second := testutil.Must(r.net.Listen("tcp", first.Addr().String(), loopnet.WithReusePort()))
		testutil.Equal(t, second.Addr().String(), first.Addr().String())
	})
}

func TestReusePortIsIgnoredOnUnixSockets(t *testing.T) {
	onKernel(t, transport{network: "unix"}, func(r *rig) {
		a, b := r.pair(loopnet.WithReusePort(), loopnet.WithControl(func(_, _ string, c syscall.RawConn) error {
			return c.Control(func(fd uintptr) {
				testutil.Equal(t, testutil.Must(unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT)), 0)
			})
		}))
		r.send(a, "x")
		r.expect(b, "x")
	})
}

func TestUnixListenerLeavesItsSuccessorsFile(t *testing.T) {
	onKernel(t, streams[1], func(r *rig) {
		old := r.listen()
		r.check(os.Remove(old.Addr().String()))
		successor := testutil.Must(r.net.Listen("unix", old.Addr().String()))
		r.check(old.Close())
		r.dial(successor)
	})
}

func TestUnixListenerFindsItsFileAfterAChangeOfDirectory(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	t.Chdir(first)
	onKernel(t, streams[1], func(r *rig) {
		ln := testutil.Must(r.net.Listen("unix", "s"))
		t.Chdir(second)
		r.check(os.WriteFile("s", nil, 0o600))
		r.check(ln.Close())
	})
	testutil.Equal(t, len(testutil.Must(os.ReadDir(first))), 0)
	testutil.Equal(t, len(testutil.Must(os.ReadDir(second))), 1)
}

func TestClientsQueuedBeforeFileListenerGetTheDefaults(t *testing.T) {
	outside := testutil.Must(net.Listen("tcp", "127.0.0.1:0")) // which sets no options on a listener
	defer outside.Close()
	f := testutil.Must(outside.(*net.TCPListener).File())
	defer f.Close()
	onKernel(t, tcp, func(r *rig) {
		dial := func() { testutil.Must(r.net.Dial(r.task, "tcp", outside.Addr().String())) }
		dial()
		dial()
		ln := testutil.Must(r.net.FileListener(f))
		accept := func() {
			fd := r.lowestFreeDescriptor()
			testutil.Must(ln.Accept())
			testutil.Equal(t, testutil.Must(unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY)) != 0, true)
			testutil.Equal(t, testutil.Must(unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE)) != 0, true)
		}
		accept()
		accept()
		testutil.Equal(t, r.task.Timeout(0, func() error { return testutil.Second(ln.Accept()) }), loop.ErrElapsed)
		dial()
		accept()
	})
}
