package loopnet_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestCloseWriteDuringStartTLSLetsAnEarlierWriteFinish(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		client, server := r.pair()
		first := r.startWrite(server, overflow)
		r.rest()
		done := r.startServer(server)
		r.rest()
		r.check(server.CloseWrite())
		testutil.Equal(r, server.Send([]byte("too late")) != nil, true)
		r.expect(client, overflow)
		r.startClient(client)
		r.expectAll(client, "")
		r.check(errors.Join(r.await(first), r.await(done)))
	})
}

func TestLateCancellationOfStartTLSIsAnErrorForThePeer(t *testing.T) {
	for _, tr := range streams[:2] {
		for _, closeWrite := range []bool{false, true} {
			onBoth(t, tr, func(r *rig) {
				client, server := r.pair()
				done := r.startServer(server)
				r.rest()
				r.send(server, "queued")
				if closeWrite {
					r.check(server.CloseWrite())
				}
				cfg, wire := clientTLS.Clone(), &tap{Conn: client}
				cfg.ServerName = "localhost"
				cfg.VerifyConnection = func(tls.ConnectionState) error {
					wire.write = func([]byte) {} // the last flight is lost
					return nil
				}
				peer := tls.Client(wire, cfg)
				r.check(peer.Handshake())
				done.Cancel()
				testutil.Equal(r, r.await(done), context.Canceled)
				if got, err := io.ReadAll(peer); len(got) > 0 || err == nil {
					r.Errorf("read %q and error %v, want only an error", got, err)
				}
			})
		}
	}
}
