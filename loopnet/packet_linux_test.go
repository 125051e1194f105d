package loopnet_test

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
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

func TestQueuedICMPErrorLeavesTheLoopIdle(t *testing.T) {
	receiveErrors := loopnet.WithControl(func(_, _ string, c syscall.RawConn) error {
		return c.Control(func(fd uintptr) {
			testutil.Check(t, syscall.SetsockoptInt(int(fd), syscall.IPPROTO_IP, syscall.IP_RECVERR, 1))
		})
	})
	bind := func(r *rig, absent net.Addr) *loopnet.PacketConn {
		pc := testutil.Must(r.net.ListenPacket("udp", "127.0.0.1:0", receiveErrors, r.collectErrors()))
		r.check(pc.SendTo([]byte("x"), absent))
		return pc
	}
	dial := func(r *rig, absent net.Addr) *loopnet.Conn {
		c := testutil.Must(r.net.Dial(r.task, "udp", absent.String(), receiveErrors, r.collectErrors()))
		r.send(c, "x")
		return c
	}
	keepReading := func(r *rig, read func() error) {
		r.start(func(*loop.Task) error {
			r.errors = append(r.errors, read())
			return read()
		})
	}
	for name, provoke := range map[string]func(r *rig, absent net.Addr){
		"OnPacket": func(r *rig, absent net.Addr) { bind(r, absent).OnPacket(func([]byte, net.Addr) {}) },
		"OnData":   func(r *rig, absent net.Addr) { echo(dial(r, absent)) },
		"ReadFrom": func(r *rig, absent net.Addr) {
			pc := bind(r, absent)
			keepReading(r, func() error { _, _, err := pc.ReadFrom(make([]byte, 1)); return err })
		},
		"Read": func(r *rig, absent net.Addr) {
			c := dial(r, absent)
			keepReading(r, func() error { return readError(c) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			onRealClock(t, tcp, func(r *rig) { // a loop that spins would stop a fake clock, and hang the test
				absent := r.bind()
				r.check(absent.Close())
				provoke(r, absent.LocalAddr())
				for len(r.errors) == 0 {
					r.sleep(time.Millisecond)
				}
				before := r.loop.Stats().Turns
				r.sleep(20 * time.Millisecond)
				if turns := r.loop.Stats().Turns - before; turns > 20 {
					t.Errorf("an idle loop made %d turns", turns)
				}
				testutil.ErrorIs(t, r.theError(), syscall.ECONNREFUSED)
			})
		})
	}
}
