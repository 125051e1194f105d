package loopnet_test

import (
	"io"
	"net"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestSendCopiesAndOnDrainFollows(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		a.OnDrain(func() { r.events.Add("drained to %d", a.Buffered()) })
		p := []byte(noise)
		r.check(a.Send(p))
		clear(p)
		r.rest()
		r.events.Want(r)
		testutil.Equal(r, a.Buffered() > 0, true)
		r.expect(b, noise)
		r.rest()
		r.events.Want(r, "drained to 0")
	})
}

func TestOnDrainPacesAProducer(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		const part = 100_000
		left := noise[:50*part]
		more := func() {
			r.send(a, left[:part])
			if len(left) == part {
				r.check(a.Close())
			}
			left = left[part:]
		}
		a.OnDrain(more)
		more()
		r.expectAll(b, noise[:50*part])
	})
}

func TestClientThatNeverReadsCostsBoundedMemory(t *testing.T) {
	onStreams(t, func(r *rig) {
		ln := r.listen()
		var served []*loopnet.Conn
		ln.OnAccept(func(c *loopnet.Conn) {
			served = append(served, c)
			echo(c)
		})
		deaf := r.dial(ln)
		r.loop.Go(func(*loop.Task) error {
			_, _ = io.WriteString(deaf, noise+noise) // cancelled, if the test fails
			return deaf.CloseWrite()
		})
		r.rest()
		if held := served[0].Buffered(); held == 0 || held > 512<<10 {
			r.Errorf("the server holds %d bytes", held)
		}
		other := r.dial(ln)
		r.send(other, "served")
		r.expect(other, "served")
		r.expectAll(deaf, noise+noise)
	})
}

func TestHighWaterStopsPipelinedRequests(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair(loopnet.WithHighWater(1000))
		onLines(b, func(line string) {
			r.record(line)
			r.send(b, noise)
		})
		r.send(a, "1\n2\n")
		r.rest()
		r.events.Want(r, "1")
		r.expect(a, noise)
		r.expect(a, noise)
		r.events.Want(r, "2")
	})
}

func TestTwoFloodingEndsDoNotStall(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		r.send(a, noise)
		r.send(b, noise)
		r.expect(a, noise)
		r.expect(b, noise)
	})
}

func TestSendLimit(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, _ := r.pair(loopnet.WithSendLimit(1 << 20))
		var err error
		for err == nil {
			err = a.Send([]byte(noise[:100_000]))
			if a.Buffered() > 1<<20+1000 {
				r.Fatalf("%d bytes are buffered", a.Buffered())
			}
		}
		testutil.ErrorIs(r, err, loopnet.ErrLimit)
		testutil.Contains(r, err, "send limit", "1048576 bytes")
		testutil.ErrorIs(r, a.Send(nil), net.ErrClosed)
		r.rest()
		testutil.ErrorIs(r, r.theError(), loopnet.ErrLimit)
		testutil.ErrorIs(r, r.await(r.closeOf(a)), loopnet.ErrLimit)
	})
}

func TestOptionsRefuseNonsense(t *testing.T) {
	testutil.Panics(t, "WithHighWater", func() { loopnet.WithHighWater(0) })
	testutil.Panics(t, "WithDialTimeout", func() { loopnet.WithDialTimeout(-1) })
	testutil.Panics(t, "nil function", func() { loopnet.WithErrorHandler(nil) })
}
