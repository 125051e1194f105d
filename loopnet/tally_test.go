package loopnet_test

import (
	"io"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestListenerStatsFollowAConnection(t *testing.T) {
	onStreams(t, func(r *rig) {
		ln := r.listen()
		client, server := r.dial(ln), testutil.Must(ln.AcceptConn())
		r.send(client, "hello")
		r.expect(server, "hello")
		reply := r.excess()
		r.send(server, reply)
		r.rest()
		s := ln.Stats()
		if s.Open != 1 || s.Unsent == 0 || s.Unsent != server.Buffered() {
			r.Errorf("got %+v with one connection that has %d bytes unsent", s, server.Buffered())
		}
		r.check(server.Close())
		r.check(ln.Close())
		r.expectAll(client, reply)
		r.check(client.Close())
		r.rest()

		want := loopnet.ListenerStats{Accepted: 1, BytesIn: 5, BytesOut: uint64(len(reply))}
		testutil.OnGoroutine(func() { s = ln.Stats() })
		if r.tls {
			if s.BytesIn <= want.BytesIn || s.BytesOut <= want.BytesOut {
				r.Errorf("got %+v, which leaves out the overhead of TLS", s)
			}
			want.BytesIn, want.BytesOut = s.BytesIn, s.BytesOut
		}
		testutil.Equal(r, s, want)
	})
}

func TestListenerStatsCountWhatCopyMoves(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		ln, text := r.listen(), strings.Repeat("x", 300_000)
		client, server := r.dial(ln), testutil.Must(ln.AcceptConn())
		r.start(func(*loop.Task) error {
			defer server.Close()
			return testutil.Second(loopnet.Copy(server, server))
		})
		r.send(client, text)
		r.check(client.CloseWrite())
		r.expectAll(client, text)
		r.rest()
		testutil.Equal(r, ln.Stats(), loopnet.ListenerStats{Accepted: 1, BytesIn: 300_000, BytesOut: 300_000})
	})
}

func TestListenerStatsCountHandshakesHoweverTheyEnd(t *testing.T) {
	onBoth(t, tlsTCP, func(r *rig) {
		ln := r.listen()
		wantCounts := func(open, handshaking int) {
			r.Helper()
			r.rest()
			s := ln.Stats()
			testutil.Equal(r, [2]int{s.Open, s.Handshaking}, [2]int{open, handshaking})
		}
		ln.OnAccept(echo)
		r.dial(ln)
		garbled := r.dialPlain(ln)
		r.dialPlain(ln)
		wantCounts(3, 2)
		r.send(garbled, "this is not a hello")
		_, _ = io.Copy(io.Discard, garbled) // until the server hangs up, in whichever way
		wantCounts(2, 1)
		r.check(ln.Close())
		wantCounts(1, 0)
	})
}
