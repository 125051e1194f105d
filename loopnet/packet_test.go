package loopnet_test

import (
	"errors"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func (r *rig) bind() *loopnet.PacketConn {
	return testutil.Must(r.net.ListenPacket("udp", "127.0.0.1:0", r.collectErrors()))
}

func (r *rig) dialUDP(to net.Addr) *loopnet.Conn {
	return testutil.Must(r.net.Dial(r.task, "udp", to.String(), r.collectErrors()))
}

func (r *rig) bindEcho() *loopnet.PacketConn {
	pc := r.bind()
	pc.OnPacket(func(data []byte, from net.Addr) { r.check(pc.SendTo(data, from)) })
	return pc
}

func TestDatagramsKeepTheirEdges(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		server, bound := r.bindEcho(), r.bind()
		dialled := r.dialUDP(server.LocalAddr())
		p := make([]byte, 4)
		for sent, want := range map[string]string{"": "", "abc": "abc", "truncated": "trun"} {
			testutil.Equal(r, testutil.Must(bound.WriteTo([]byte(sent), server.LocalAddr())), len(sent))
			n, from, err := bound.ReadFrom(p)
			r.check(err)
			testutil.Equal(r, string(p[:n]), want)
			testutil.Equal(r, from.(*net.UDPAddr).String(), server.LocalAddr().String())

			testutil.Must(dialled.Write([]byte(sent)))
			testutil.Must(r.task.Select(dialled))
			testutil.Equal(r, string(p[:testutil.Must(dialled.Read(p))]), want)
		}
	})
}

func TestDialledDatagramsInCallbackStyle(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		c := r.dialUDP(r.bindEcho().LocalAddr())
		c.OnData(func(data []byte) int {
			r.record(string(data))
			return 0
		})
		for _, text := range []string{"a", "", "b"} {
			r.send(c, text)
			r.rest()
		}
		r.events.Want(r, "a", "", "b")
	})
}

func TestFailedSendLeavesTheSocketAlive(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		server, bound := r.bindEcho(), r.bind()
		dialled, tooBig := r.dialUDP(server.LocalAddr()), make([]byte, 70_000)
		testutil.ErrorIs(r, bound.SendTo(tooBig, server.LocalAddr()), syscall.EMSGSIZE)
		testutil.ErrorIs(r, bound.SendTo(nil, nil), syscall.EDESTADDRREQ)
		testutil.ErrorIs(r, dialled.Send(tooBig), syscall.EMSGSIZE)
		r.check(bound.SendTo([]byte("ok"), server.LocalAddr()))
		n, _, err := bound.ReadFrom(tooBig)
		testutil.Equal(r, n, 2)
		r.check(err)
		r.send(dialled, "ok")
		r.expect(dialled, "ok")
	})
}

func TestRefusedDatagramDoesNotCloseTheSocket(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		absent := r.bind()
		c := r.dialUDP(absent.LocalAddr())
		r.check(absent.Close())
		r.send(c, "x")
		testutil.ErrorIs(r, readError(c), syscall.ECONNREFUSED)

		back := testutil.Must(r.net.ListenPacket("udp", absent.LocalAddr().String()))
		r.check(back.SendTo([]byte("back"), c.LocalAddr()))
		r.expect(c, "back")
	})
}

func TestReadFromIsInterrupted(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		pc := r.bind()
		read := func() error { _, _, err := pc.ReadFrom(make([]byte, 1)); return err }
		testutil.Equal(r, r.task.Timeout(time.Second, read), loop.ErrElapsed)
		r.check(pc.SetDeadline(r.loop.Now().Add(time.Second)))
		testutil.ErrorIs(r, read(), os.ErrDeadlineExceeded)
		testutil.ErrorIs(r, testutil.Second(pc.WriteTo(nil, pc.LocalAddr())), os.ErrDeadlineExceeded)
		r.check(pc.SetDeadline(time.Time{}))
		r.loop.CallLater(time.Second, func() { r.check(pc.Close()) })
		testutil.ErrorIs(r, read(), net.ErrClosed)
		testutil.ErrorIs(r, pc.SendTo(nil, pc.LocalAddr()), net.ErrClosed)
	})
}

func TestPanicCostsOneDatagram(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		pc := r.bind()
		pc.OnPacket(func(data []byte, _ net.Addr) { r.record(string(data[0])) })
		r.check(errors.Join(pc.SendTo(nil, pc.LocalAddr()), pc.SendTo([]byte("x"), pc.LocalAddr())))
		r.rest()
		r.events.Want(r, "x")
		testutil.Contains(r, r.theError(), "index out of range")
	})
}

func TestMalformedDestinationIsRefused(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		pc := testutil.Must(r.net.ListenPacket("udp", "127.0.0.1:0"))
		pc.OnPacket(func(_ []byte, from net.Addr) { r.Errorf("a datagram came from %v", from) })
		self := pc.LocalAddr().(*net.UDPAddr)
		for to, want := range map[net.Addr]error{
			(*net.UDPAddr)(nil):  syscall.EDESTADDRREQ,
			(*net.UnixAddr)(nil): syscall.EDESTADDRREQ,
			&net.UDPAddr{IP: self.IP, Port: self.Port + 1<<16}:     syscall.EINVAL,
			&net.UDPAddr{IP: self.IP, Port: self.Port - 1<<16}:     syscall.EINVAL,
			&net.UDPAddr{IP: net.IP("127.0.0.1"), Port: self.Port}: syscall.EINVAL,
			&net.TCPAddr{IP: self.IP, Port: self.Port}:             syscall.EINVAL,
		} {
			testutil.ErrorIs(r, pc.SendTo([]byte("x"), to), want)
		}
		r.rest()
	})
}
