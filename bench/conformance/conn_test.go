package conformance

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func TestTCP(t *testing.T) { testConn(t, "tcp", "127.0.0.1:0", nil, nil) }

func TestUnix(t *testing.T) { testConn(t, "unix", filepath.Join(t.TempDir(), "s"), nil, nil) }

func TestTLS(t *testing.T) {
	server, client := testcert.Configs("127.0.0.1")
	testConn(t, "tcp", "127.0.0.1:0", []loopnet.Option{loopnet.WithTLS(server)}, []loopnet.Option{loopnet.WithTLS(client)})
}

// testConn runs the suite from both ends, since it asks most of its first
// connection, and only an accepted one stops reading under backpressure.
func testConn(t *testing.T, network, address string, listen, dial []loopnet.Option) {
	for first, name := range []string{"dialled", "accepted"} {
		t.Run(name, func(t *testing.T) {
			nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
				l, stopLoop := startLoop(t)
				ends, err := loop.Submit(t.Context(), l, func(task *loop.Task) ([2]*loopnet.Conn, error) {
					return connect(task, network, address, listen, dial)
				})
				if err != nil {
					stopLoop()
					return nil, nil, nil, err
				}
				c1, c2 = submitted{l, ends[first]}, submitted{l, ends[1-first]}
				return c1, c2, func() {
					c1.Close()
					c2.Close()
					stopLoop()
				}, nil
			})
		})
	}
}

func startLoop(t *testing.T) (l *loop.Loop, stop func()) {
	l = testutil.Must(loop.New())
	var running sync.WaitGroup
	running.Go(func() {
		if err := errors.Join(l.Run(context.Background()), l.Close()); err != nil {
			t.Error(err)
		}
	})
	return l, func() {
		l.Stop()
		running.Wait()
	}
}

// connect returns the dialled end and then the accepted one.
func connect(t *loop.Task, network, address string, listen, dial []loopnet.Option) (ends [2]*loopnet.Conn, err error) {
	n := loopnet.New(t.Loop())
	ln, err := n.Listen(network, address, listen...)
	if err != nil {
		return ends, err
	}
	defer ln.Close()
	ends[0], err = n.Dial(t, network, ln.Addr().String(), dial...)
	if err == nil {
		ends[1], err = ln.AcceptConn()
	}
	return ends, err
}

// submitted is a connection that any goroutine may use: each call is a task on the loop.
type submitted struct {
	loop *loop.Loop
	conn *loopnet.Conn
}

func call[T any](s submitted, fn func() (T, error)) (T, error) {
	return loop.Submit(context.Background(), s.loop, func(*loop.Task) (T, error) { return fn() })
}

func (s submitted) do(fn func() error) error {
	return testutil.Second(call(s, func() (struct{}, error) { return struct{}{}, fn() }))
}

func (s submitted) addr(fn func() net.Addr) net.Addr {
	return testutil.Must(call(s, func() (net.Addr, error) { return fn(), nil }))
}

func (s submitted) Read(p []byte) (int, error) {
	return call(s, func() (int, error) { return s.conn.Read(p) })
}

func (s submitted) Write(p []byte) (int, error) {
	return call(s, func() (int, error) { return s.conn.Write(p) })
}

func (s submitted) Close() error         { return s.do(s.conn.Close) }
func (s submitted) LocalAddr() net.Addr  { return s.addr(s.conn.LocalAddr) }
func (s submitted) RemoteAddr() net.Addr { return s.addr(s.conn.RemoteAddr) }

func (s submitted) SetDeadline(when time.Time) error {
	return s.do(func() error { return s.conn.SetDeadline(when) })
}

func (s submitted) SetReadDeadline(when time.Time) error {
	return s.do(func() error { return s.conn.SetReadDeadline(when) })
}

func (s submitted) SetWriteDeadline(when time.Time) error {
	return s.do(func() error { return s.conn.SetWriteDeadline(when) })
}
