package loopnet_test

import (
	"io"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const readIdle, readIdleAtMost = 8 * time.Second, 9 * time.Second

func consumeAll(data []byte) int { return len(data) }

// staysOpen checks that a connection outlasts several of its timeouts.
func (r *rig) staysOpen(closed *loop.Future[struct{}]) {
	r.Helper()
	r.sleep(readIdle * 5 / 2)
	if closed.Ready() {
		r.Fatalf("closed: %v", r.await(closed))
	}
}

func TestReadIdleTimeoutCountsInputAlone(t *testing.T) {
	onStreams(t, func(r *rig) {
		for _, take := range []func(*loopnet.Conn){
			func(c *loopnet.Conn) { c.OnData(consumeAll) },
			func(c *loopnet.Conn) { c.OnData(func([]byte) int { return 0 }) },
			func(c *loopnet.Conn) {
				r.start(func(*loop.Task) error {
					testutil.ErrorIs(r, testutil.Second(io.ReadAll(c)), loopnet.ErrIdle)
					return nil
				})
			},
		} {
			a, b := r.pair()
			a.OnData(consumeAll) // or the beats would fill a small buffer
			take(b)
			b.SetReadIdleTimeout(readIdle)
			b.SetIdleTimeout(2 * time.Second)
			b.CallEvery(time.Second, loop.Skip, func() { r.send(b, "beat") })
			closed := r.closeOf(b)
			for range 3 {
				r.sleep(readIdle - time.Second)
				r.send(a, "ping")
			}
			r.closesIdleAfter(closed, readIdle, readIdleAtMost)
		}
	})
}

func TestIdleTimeoutsAreTurnedOffOneByOne(t *testing.T) {
	setters := []func(*loopnet.Conn, time.Duration){(*loopnet.Conn).SetIdleTimeout, (*loopnet.Conn).SetReadIdleTimeout}
	inWorld(t, tcp, func(r *rig) {
		for first := range setters {
			for off := range setters {
				_, b := r.pair()
				setters[first](b, time.Second)
				setters[1-first](b, time.Second)
				setters[1-off](b, readIdle)
				setters[off](b, 0)
				r.closesIdleAfter(r.closeOf(b), readIdle, readIdleAtMost)
			}
		}
	})
}

func TestReadIdleTimeStartsAgainAfterThisEndHeldTheInput(t *testing.T) {
	for name, hold := range map[string]func(r *rig, peer, c *loopnet.Conn) (release func()){
		"pause": func(_ *rig, _, c *loopnet.Conn) func() {
			c.OnData(consumeAll)
			c.PauseReading()
			return c.ResumeReading
		},
		"pause with a full socket": func(r *rig, _, c *loopnet.Conn) func() {
			c.OnData(consumeAll)
			c.PauseReading()
			r.send(c, noise[:flood])
			return c.ResumeReading
		},
		"no OnData": func(r *rig, peer, c *loopnet.Conn) func() {
			r.send(peer, "x")
			return func() { c.OnData(consumeAll) }
		},
		"no Read": func(r *rig, peer, c *loopnet.Conn) func() {
			r.send(peer, "xy")
			r.expect(c, "x")
			return func() { r.expect(c, "y") }
		},
		"high water": func(r *rig, peer, c *loopnet.Conn) func() {
			c.OnData(consumeAll)
			r.send(c, noise[:flood])
			peer.CallLater(time.Second, func() { r.send(peer, noise[:32<<10]) })
			return func() { peer.OnData(consumeAll) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStreams(t, func(r *rig) {
				for _, held := range []time.Duration{readIdle / 2, 3 * readIdle} {
					a, b := r.pair()
					b.SetReadIdleTimeout(readIdle)
					release := hold(r, a, b)
					closed := r.closeOf(b)
					r.sleep(held)
					release()
					r.closesIdleAfter(closed, readIdle, readIdleAtMost)
				}
			})
		})
	}
}

func TestReadIdleTimeoutEndsAtEOF(t *testing.T) {
	onStreams(t, func(r *rig) {
		for _, prepare := range []func(peer, c *loopnet.Conn){
			func(_, c *loopnet.Conn) { c.OnEOF(func() {}) },
			func(peer, c *loopnet.Conn) { // no Read finds the EOF
				r.send(peer, "x")
				r.expect(c, "x")
			},
			func(peer, c *loopnet.Conn) { // the high-water mark hides it
				r.send(c, noise[:flood])
				c.OnData(func(data []byte) int {
					r.send(c, noise[:8<<10])
					return len(data)
				})
				r.send(peer, "x")
			},
		} {
			a, b := r.pair()
			b.SetReadIdleTimeout(readIdle)
			prepare(a, b)
			closed := r.closeOf(b)
			r.rest()
			r.check(a.CloseWrite())
			r.staysOpen(closed)
			b.Abort()
		}
	})
}
