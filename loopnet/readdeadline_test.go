package loopnet_test

import (
	"net"
	"os"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopnet"
)

func TestReadDeadlineClosesAConnectionWithOnData(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		var deadline time.Time
		extend := func(string) {
			deadline = r.loop.Now().Add(time.Minute)
			r.check(b.SetReadDeadline(deadline))
		}
		extend("") // before there is an OnData
		onLines(b, extend)
		closed := r.closeOf(b)
		for range 3 {
			r.sleep(50 * time.Second)
			r.send(a, "ping\n")
		}
		testutil.ErrorIs(r, r.await(closed), os.ErrDeadlineExceeded)
		testutil.Equal(r, r.loop.Now(), deadline)
	})
}

func TestReadDeadlineClosesNothingOnceItNoLongerApplies(t *testing.T) {
	onStreams(t, func(r *rig) {
		dialled, served := r.clients(r.listen(), 3)
		for _, c := range served {
			echo(c)
			c.OnEOF(func() {})
			r.check(c.SetReadDeadline(r.loop.Now().Add(time.Minute)))
		}
		r.check(served[0].SetReadDeadline(time.Time{}))
		served[1].OnData(nil)
		r.check(dialled[2].CloseWrite())
		r.sleep(time.Hour)
		for _, c := range served {
			r.send(c, "open")
		}
	})
}

func TestReadDeadlineClosesASocketWithOnPacket(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		pc := testutil.Must(r.net.ListenPacket("udp", r.address, r.collectErrors()))
		extend := func([]byte, net.Addr) { r.check(pc.SetReadDeadline(r.loop.Now().Add(time.Minute))) }
		extend(nil, nil)
		pc.OnPacket(extend)
		for range 3 {
			r.sleep(50 * time.Second)
			r.check(pc.SendTo([]byte("ping"), pc.LocalAddr()))
		}
		r.sleep(59 * time.Second)
		testutil.Equal(r, len(r.errors), 0)
		r.sleep(2 * time.Second)
		testutil.ErrorIs(r, r.theError(), os.ErrDeadlineExceeded)
		testutil.ErrorIs(r, pc.SendTo([]byte("ping"), pc.LocalAddr()), net.ErrClosed)
	})
}

func TestReadDeadlineClosesNoPacketSocketOnceItNoLongerApplies(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		for _, lift := range []func(*loopnet.PacketConn){
			func(pc *loopnet.PacketConn) { r.check(pc.SetReadDeadline(time.Time{})) },
			func(pc *loopnet.PacketConn) { pc.OnPacket(nil) },
			func(pc *loopnet.PacketConn) { r.check(pc.Close()) },
		} {
			pc := testutil.Must(r.net.ListenPacket("udp", r.address, r.collectErrors()))
			pc.OnPacket(func([]byte, net.Addr) {})
			r.check(pc.SetReadDeadline(r.loop.Now().Add(time.Minute)))
			lift(pc)
		}
		r.sleep(time.Hour)
		testutil.Equal(r, len(r.errors), 0)
	})
}
