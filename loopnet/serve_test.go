package loopnet_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestHandlerThatFailsIsCutShort(t *testing.T) {
	failure := errors.New("the query failed")
	for name, c := range map[string]struct {
		end func(*loopnet.Conn) error
		cut bool
	}{
		"error":                      {func(*loopnet.Conn) error { return failure }, true},
		"wrapped EOF":                {func(*loopnet.Conn) error { return fmt.Errorf("query: %w", io.EOF) }, true},
		"another one's cancellation": {func(*loopnet.Conn) error { return context.Canceled }, true},
		"EOF":                        {func(*loopnet.Conn) error { return io.EOF }, false},
		"after CloseWrite":           {func(c *loopnet.Conn) error { return errors.Join(c.CloseWrite(), failure) }, false},
	} {
		for _, tr := range []transport{tcp, tlsTCP, tlsUnix} {
			t.Run(name+"/"+tr.name, func(t *testing.T) {
				onBoth(t, tr, func(r *rig) {
					ln := r.listen()
					r.start(func(t *loop.Task) error {
						return ln.Serve(t, func(t *loop.Task, conn *loopnet.Conn) error {
							defer conn.Close()
							r.check(t.Sleep(time.Second))
							testutil.Must(io.WriteString(conn, "row 1\n"))
							return c.end(conn)
						})
					})
					if client := r.dial(ln); c.cut {
						r.expectCutShort(client, "row 1\n")
					} else {
						r.expectAll(client, "row 1\n")
					}
					r.rest()
				})
			})
		}
	}
}

// drainDuringHandshake starts a Drain, with a client that has connected and not sent its hello yet.
func (r *rig) drainDuringHandshake(ln *loopnet.Listener) (*loopnet.Conn, *loop.Future[struct{}]) {
	client := r.dialPlain(ln)
	r.rest()
	drained := r.start(ln.Drain)
	r.rest()
	testutil.Equal(r, drained.Ready(), false)
	return client, drained
}

func TestDrainServesHandshakesThatHaveBegun(t *testing.T) {
	for name, serve := range map[string]func(*rig, *loopnet.Listener) *loop.Future[struct{}]{
		"OnAccept": func(r *rig, ln *loopnet.Listener) *loop.Future[struct{}] {
			ln.OnAccept(echo)
			return r.start(func(*loop.Task) error { return nil })
		},
		"Serve": func(r *rig, ln *loopnet.Listener) *loop.Future[struct{}] {
			return r.start(func(t *loop.Task) error {
				return ln.Serve(t, func(_ *loop.Task, c *loopnet.Conn) error { return testutil.Second(io.Copy(c, c)) })
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, tlsTCP, func(r *rig) {
				ln := r.listen()
				serving := serve(r, ln)
				r.dialPlain(ln) // its handshake times out
				client, drained := r.drainDuringHandshake(ln)
				if _, err := r.net.Dial(r.task, "tcp", ln.Addr().String()); err == nil {
					r.Error("the listener still takes clients")
				}
				r.startClient(client)
				r.send(client, "served")
				r.check(client.CloseWrite())
				r.expectAll(client, "served")
				r.check(errors.Join(r.await(drained), r.await(serving)))
			})
		})
	}
}

func TestCancelledDrainClosesHandshakes(t *testing.T) {
	onBoth(t, tlsTCP, func(r *rig) {
		ln := r.listen()
		ln.OnAccept(echo)
		client, drained := r.drainDuringHandshake(ln)
		drained.Cancel()
		testutil.Equal(r, r.await(drained), context.Canceled)
		r.expectAll(client, "")
		testutil.Equal(r, len(r.errors), 0)
	})
}

func TestDrainDoesNotWaitForConnectionsThatNobodyAccepts(t *testing.T) {
	onBoth(t, tlsTCP, func(r *rig) {
		client, drained := r.drainDuringHandshake(r.listen())
		r.startClient(client)
		r.check(r.await(drained))
		r.expectAll(client, "")
	})
}
