package loopnet_test

import (
	"io"
	"net"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// sendSmall sends text in pieces of 32 bytes, and calls after with the result of each until one fails.
func sendSmall(c *loopnet.Conn, text string, after func()) error {
	for ; text != ""; text = text[min(32, len(text)):] {
		if err := c.Send([]byte(text[:min(32, len(text))])); err != nil {
			return err
		}
		after()
	}
	return nil
}

// barelyFillSocket sends until the kernel takes no more, and returns what it sent. Under 1,000 bytes stay in c.
func (r *rig) barelyFillSocket(c *loopnet.Conn) string {
	sent := 0
	for c.Buffered() == 0 {
		for ; c.Buffered() == 0; r.check(r.task.Yield()) {
			r.send(c, noise[sent:sent+900])
			sent += 900
		}
		r.rest()
	}
	return noise[:sent]
}

func TestEachSmallSendShowsInStatsAtOnce(t *testing.T) {
	onStreams(t, func(r *rig) {
		ln := r.listen()
		a, b := r.dial(ln), testutil.Must(ln.AcceptConn())
		r.check(sendSmall(b, noise[:200_001], func() {
			if unsent := ln.Stats().Unsent; unsent != b.Buffered() {
				r.Fatalf("Unsent is %d, and Buffered %d", unsent, b.Buffered())
			}
		}))
		r.expect(a, noise[:200_001])
		testutil.Equal(r, ln.Stats().Unsent, 0)
	})
}

func TestSmallSendsStopAtTheSendLimits(t *testing.T) {
	const limit, recordOverhead = 3000, 22
	for _, option := range []loopnet.Option{loopnet.WithSendLimit(limit), loopnet.WithTotalSendLimit(limit)} {
		for _, tr := range []transport{tcp, tlsTCP} {
			inWorld(t, tr, func(r *rig) {
				_, b := r.pair(option)
				r.barelyFillSocket(b)
				most := 0
				err := sendSmall(b, noise[:2*limit], func() { most = max(most, b.Buffered()) })
				testutil.ErrorIs(r, err, loopnet.ErrLimit)
				if most > limit || most <= limit-32-recordOverhead {
					r.Errorf("%s: at most %d bytes were unsent, with a limit of %d", tr.name, most, limit)
				}
			})
		}
	}
}

func TestSmallSendsStopTheInputAtTheHighWaterMark(t *testing.T) {
	for _, tr := range []transport{tcp, tlsTCP} {
		inWorld(t, tr, func(r *rig) {
			a, b := r.pair(loopnet.WithHighWater(3000))
			sent := r.barelyFillSocket(b)
			r.check(sendSmall(b, noise[:3008], func() {}))
			r.send(a, "x")
			read := r.start(func(*loop.Task) error { return readError(b) })
			r.rest()
			testutil.Equal(r, read.Ready(), false)
			r.expect(a, sent+noise[:3008])
			r.check(r.await(read))
		})
	}
}

func TestTotalSendLimitFindsTheLargestAmongSmallSenders(t *testing.T) {
	for _, tr := range []transport{tcp, tlsTCP} {
		inWorld(t, tr, func(r *rig) {
			_, served := r.clients(r.listen(loopnet.WithTotalSendLimit(20_000)), 3)
			for _, c := range served {
				r.barelyFillSocket(c)
			}
			r.send(served[1], noise[:2000])
			testutil.ErrorIs(r, sendSmall(served[0], noise[:20_000], func() {}), loopnet.ErrLimit) // which ranks the others
			r.check(sendSmall(served[2], noise[:11_000], func() {}))
			r.check(sendSmall(served[1], noise[:7500], func() {}))
			testutil.ErrorIs(r, served[2].Send([]byte("x")), loopnet.ErrLimit)
		})
	}
}

func TestSendFailsAfterAnEndInTheSameTurn(t *testing.T) {
	ends := map[error]func(*loopnet.Conn) error{syscall.EPIPE: (*loopnet.Conn).CloseWrite, net.ErrClosed: (*loopnet.Conn).Close}
	for want, end := range ends {
		onStreams(t, func(r *rig) {
			a, b := r.pair()
			r.check(sendSmall(b, noise[:100], func() {}))
			r.check(end(b))
			testutil.ErrorIs(r, b.Send([]byte("late")), want)
			r.expectAll(a, noise[:100])
		})
	}
}

func TestSmallSendsKeepTheirPlaceAmongLargeOnesAndWrites(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		reader := r.task.Loop().Go(func(*loop.Task) error { // on the BSDs, Write waits for it
			r.expect(a, noise[:20_300])
			return nil
		})
		r.check(sendSmall(b, noise[:100], func() {}))
		r.send(b, noise[100:20_000])
		r.check(sendSmall(b, noise[20_000:20_100], func() {}))
		testutil.Must(io.WriteString(b, noise[20_100:20_200]))
		r.check(sendSmall(b, noise[20_200:20_300], func() {}))
		testutil.Must(reader.Await(r.task))
	})
}

func TestSendsOfOneTurnShareATLSRecord(t *testing.T) {
	onBoth(t, tlsTCP, func(r *rig) {
		ln := r.listen()
		a, b := r.dial(ln), testutil.Must(ln.AcceptConn())
		r.rest()
		before, drains := ln.Stats().BytesOut, 0
		b.OnDrain(func() { drains++ })
		r.check(sendSmall(b, noise[:512], func() {}))
		r.expect(a, noise[:512])
		testutil.Equal(r, ln.Stats().BytesOut-before, 512+22)
		testutil.Equal(r, drains, 1)
	})
}

func TestDamagedRecordLosesNoSendThatSucceeded(t *testing.T) {
	onKernel(t, tlsTCP, func(r *rig) {
		client, wire, server := r.tappedPair()
		wire.write = func(record []byte) {
			record[len(record)-1]++
			r.check(wire.Send(record))
		}
		testutil.Must(io.WriteString(client, "bad"))
		r.rest()
		r.send(server, "before")
		testutil.Equal(r, server.Ready(), true) // it reads in the turn of the Send
		testutil.Contains(r, server.Send([]byte("after")), "bad record MAC")
		r.expect(client, "before")
	})
}
