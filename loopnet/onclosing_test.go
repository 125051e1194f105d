package loopnet_test

import (
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestOnClosingGetsTheCause(t *testing.T) {
	for name, test := range map[string]struct {
		end  func(peer, c *loopnet.Conn)
		want error
	}{
		"Close": {func(_, c *loopnet.Conn) { _ = c.Close() }, net.ErrClosed},
		"Abort": {func(_, c *loopnet.Conn) { c.Abort() }, net.ErrClosed},
		"EOF":   {func(peer, _ *loopnet.Conn) { _ = peer.Close() }, io.EOF},
		"reset": {func(peer, _ *loopnet.Conn) { peer.Abort() }, syscall.ECONNRESET},
		"idle":  {func(_, c *loopnet.Conn) { c.SetIdleTimeout(time.Millisecond) }, loopnet.ErrIdle},
	} {
		t.Run(name, func(t *testing.T) {
			for _, tr := range []transport{tcp, tlsTCP} {
				onBoth(t, tr, func(r *rig) {
					a, b := r.pair()
					var events testutil.Events
					note := func(cause error) {
						testutil.ErrorIs(r, cause, test.want)
						events.Add("closing")
					}
					b.OnClosing(note)
					test.end(a, b)
					events.Add("returned")
					r.rest()
					b.Abort()
					b.OnClose(func(error) { events.Add("closed") })
					b.OnClosing(note)
					events.Add("set late")
					r.rest()
					events.Want(r, "returned", "closing", "set late", "closing", "closed")
				})
			}
		})
	}
}

func TestOnClosingDoesNotWaitForTheFlush(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		var events testutil.Events
		b.OnClose(func(error) { events.Add("closed") })
		b.OnClosing(func(error) { events.Add("closing") })
		r.send(b, noise[:flood])
		r.check(b.Close())
		r.rest()
		events.Want(r, "closing")
		r.expectAll(a, noise[:flood])
		r.rest()
		events.Want(r, "closed")
	})
}

func TestOnClosingTellsOfAClosingLoop(t *testing.T) {
	var causes []error
	t.Run("loops", func(t *testing.T) {
		onBoth(t, tcp, func(r *rig) {
			_, b := r.pair()
			b.OnClosing(func(cause error) { causes = append(causes, cause) })
		})
	})
	testutil.Equal(t, len(causes), 2)
	for _, cause := range causes {
		testutil.Equal(t, cause, loop.ErrClosed)
	}
}
