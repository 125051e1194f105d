package loopnet_test

import (
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// queueClients dials from tasks, since a handshake waits for the listener.
func (r *rig) queueClients(ln *loopnet.Listener, n int) {
	for range n {
		r.start(func(*loop.Task) error {
			r.dial(ln).OnData(func(data []byte) int { return len(data) })
			return nil
		})
	}
	r.rest()
}

// wantIdle lets a second pass, which must take no more turns than the sleep itself does.
func (r *rig) wantIdle() {
	r.Helper()
	before := r.loop.Stats().Turns
	r.rest()
	if turns := r.loop.Stats().Turns - before; turns > 5 {
		r.Errorf("the loop made %d turns with nothing to do", turns)
	}
}

// inBothAcceptStyles runs test on each stream. The function that it gets starts to collect ln's connections.
func inBothAcceptStyles(t *testing.T, test func(r *rig, collect func(ln *loopnet.Listener, into *[]*loopnet.Conn))) {
	t.Run("OnAccept", func(t *testing.T) {
		onStreams(t, func(r *rig) {
			test(r, func(ln *loopnet.Listener, into *[]*loopnet.Conn) {
				ln.OnAccept(func(c *loopnet.Conn) { *into = append(*into, c) })
			})
		})
	})
	t.Run("Accept", func(t *testing.T) {
		onStreams(t, func(r *rig) {
			test(r, func(ln *loopnet.Listener, into *[]*loopnet.Conn) {
				r.start(func(*loop.Task) error {
					for c, err := ln.AcceptConn(); err == nil; c, err = ln.AcceptConn() {
						*into = append(*into, c)
					}
					return nil
				})
			})
		})
	})
}

func TestListenerAtMaxConnsIsIdleAndRecovers(t *testing.T) {
	inBothAcceptStyles(t, func(r *rig, collect func(*loopnet.Listener, *[]*loopnet.Conn)) {
		var conns []*loopnet.Conn
		ln := r.listen(loopnet.WithMaxConns(2))
		collect(ln, &conns)
		r.queueClients(ln, 5)
		for closed := range 3 {
			r.wantIdle()
			testutil.Equal(r, len(conns), 2+closed)
			testutil.Equal(r, ln.Stats().Accepted, uint64(2+closed))
			r.check(conns[closed].Close())
			r.rest()
		}
		testutil.Equal(r, len(conns), 5)
		testutil.Equal(r, ln.Stats().Open, 2)
	})
}

func TestConnectionCountsTowardsMaxConnsWhileItFlushes(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		ln := r.listen(loopnet.WithMaxConns(1))
		slow, server := r.dial(ln), testutil.Must(ln.AcceptConn())
		r.dial(ln)
		r.send(server, r.excess())
		r.check(server.Close())
		accept := func() error { return testutil.Second(ln.Accept()) }
		testutil.Equal(r, r.task.Timeout(time.Second, accept), loop.ErrElapsed)
		r.expectAll(slow, r.excess())
		r.check(accept())
	})
}

func TestPausedListenerIsIdleUntilResume(t *testing.T) {
	inBothAcceptStyles(t, func(r *rig, collect func(*loopnet.Listener, *[]*loopnet.Conn)) {
		var conns []*loopnet.Conn
		ln := r.listen(loopnet.WithMaxConns(2))
		collect(ln, &conns)
		r.rest()
		ln.Pause()
		ln.Pause()
		r.queueClients(ln, 3)
		r.wantIdle()
		testutil.Equal(r, ln.Stats().Accepted, 0)
		ln.Resume()
		r.rest()
		testutil.Equal(r, len(conns), 2) // Resume does not lift the limit

		ln.Pause()
		conns[0].Abort()
		r.rest()
		testutil.Equal(r, len(conns), 2) // nor does room end a pause
		ln.Resume()
		r.rest()
		testutil.Equal(r, len(conns), 3)

		r.check(ln.Close())
		ln.Pause()
		ln.Resume()
		testutil.ErrorIs(r, testutil.Second(ln.Accept()), net.ErrClosed)
	})
}

func TestPauseInOnAcceptStopsABurst(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		ln := r.listen()
		r.queueClients(ln, 3)
		ln.OnAccept(func(*loopnet.Conn) { ln.Pause() })
		r.rest()
		testutil.Equal(r, ln.Stats().Accepted, 1)
	})
}

func TestPauseLetsABegunHandshakeFinish(t *testing.T) {
	onBoth(t, tlsTCP, func(r *rig) {
		ln := r.listen()
		ln.OnAccept(echo)
		client := r.dialPlain(ln)
		r.rest()
		ln.Pause()
		r.check(client.StartTLSClient(r.task, clientTLS))
		r.send(client, "hello")
		r.expect(client, "hello")
	})
}

func TestMaxConnsMustBePositive(t *testing.T) {
	testutil.Panics(t, "WithMaxConns", func() { loopnet.WithMaxConns(0) })
}

func TestListenerWithNoDescriptorsIsIdleAndRecovers(t *testing.T) {
	onRealTime(t, tcp, func(r *rig) {
		ln := r.listen()
		r.dial(ln)
		restore := r.exhaustDescriptors()
		defer restore()
		ln.OnAccept(echo)
		start, before := time.Now(), r.loop.Stats().Turns
		r.sleep(300 * time.Millisecond)
		turns := r.loop.Stats().Turns - before
		restore()
		if turns > 50 { // each retry takes a few, and their intervals double
			r.Errorf("the loop made %d turns in %v", turns, time.Since(start))
		}
		testutil.ErrorIs(r, r.errors[0], syscall.EMFILE)
		c := r.dial(ln)
		r.send(c, "recovered")
		r.expect(c, "recovered")
	})
}
