package loopnet_test

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestWriteToWaitsForAFullUnixReceiver(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		from := testutil.Must(r.net.ListenPacket("unixgram", r.socketPath()))
		to := testutil.Must(r.net.ListenPacket("unixgram", r.socketPath()))
		for !errors.Is(from.SendTo([]byte("x"), to.LocalAddr()), syscall.EAGAIN) {
			r.check(r.task.Checkpoint())
		}
		start := r.loop.Now()
		r.loop.CallLater(time.Minute, func() { to.OnPacket(func([]byte, net.Addr) {}) })
		testutil.Equal(t, testutil.Must(from.WriteTo([]byte("x"), to.LocalAddr())), 1)
		testutil.Equal(t, r.loop.Since(start).Truncate(time.Second), time.Minute)
	})
}

func TestUnixPackets(t *testing.T) {
	onKernel(t, transport{network: "unixpacket"}, func(r *rig) {
		a, b := r.pair()
		r.send(a, "one")
		r.send(a, "two")
		r.check(a.Close())
		p := make([]byte, 10)
		testutil.Equal(t, string(p[:testutil.Must(b.Read(p))]), "one")
		testutil.Equal(t, string(p[:testutil.Must(b.Read(p))]), "two")
		testutil.Equal(t, readError(b), io.EOF)
	})
}
