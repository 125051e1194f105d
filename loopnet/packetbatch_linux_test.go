package loopnet_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// These tests are on real time, since virtual time counts datagrams one by one. Linux
// delivers on loopback within the send, so what a peer has sent arrives as one batch.

// A udpPeer is a socket of package net.
type udpPeer struct {
	*net.UDPConn
	r *rig
}

func (r *rig) udpPeer(address string) udpPeer {
	c, err := net.ListenPacket("udp", address)
	if err != nil {
		r.Skip(err)
	}
	r.Cleanup(func() { c.Close() })
	r.check(c.SetDeadline(time.Now().Add(20 * time.Second)))
	return udpPeer{c.(*net.UDPConn), r}
}

func (p udpPeer) send(to *loopnet.PacketConn, texts ...string) {
	for _, text := range texts {
		testutil.Must(p.WriteTo([]byte(text), to.LocalAddr()))
	}
}

// sendBurst has the kernel cut text into datagrams of the given size.
func (p udpPeer) sendBurst(to *loopnet.PacketConn, text string, size int) {
	raw := testutil.Must(p.SyscallConn())
	if setOption(unix.IPPROTO_UDP, unix.UDP_SEGMENT, size)("", "", raw) != nil {
		p.r.Skip("the kernel has no GSO")
	}
	p.send(to, text)
	p.r.check(setOption(unix.IPPROTO_UDP, unix.UDP_SEGMENT, 0)("", "", raw))
}

func (p udpPeer) expect(texts ...string) {
	p.r.Helper()
	buf := make([]byte, 1<<16)
	for i, want := range texts {
		if got := string(buf[:testutil.Must(p.Read(buf))]); got != want {
			p.r.Fatalf("datagram %d: got %d bytes (%.20q), want %d (%.20q)", i, len(got), got, len(want), want)
		}
	}
}

func setOption(level, option, value int) func(_, _ string, c syscall.RawConn) error {
	return func(_, _ string, c syscall.RawConn) (err error) {
		controlErr := c.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), level, option, value) })
		return errors.Join(controlErr, err)
	}
}

// turnUntil runs the loop until done reports true.
func (r *rig) turnUntil(done func() bool) {
	r.Helper()
	for start := time.Now(); !done(); r.sleep(time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			r.Fatal("the datagrams did not come")
		}
	}
}

func TestBatchesKeepEdgesOrderAndSenders(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			onRealClock(t, tcp, func(r *rig) {
				a, b := r.udpPeer(address), r.udpPeer(address)
				timestamps := loopnet.WithControl(setOption(unix.SOL_SOCKET, unix.SO_TIMESTAMP, 1)) // they come before the burst's size
				pc := testutil.Must(r.net.ListenPacket("udp", address, timestamps, r.collectErrors()))
				var senders []net.Addr
				pc.OnPacket(func(data []byte, from net.Addr) {
					senders = append(senders, from)
					r.check(pc.SendTo(data, from))
					clear(append(data, "overrun"...))
					clear(data)
				})
				mixed := []string{"aaa", "bbb", "cc", "dd", "eee", "", "f", noise[:1472], noise[:1473], "g", noise[:65507], "h"}
				a.send(pc, mixed...)
				b.sendBurst(pc, "111222333x", 3)
				a.sendBurst(pc, strings.Repeat("y", 40), 1)
				b.send(pc, "z")
				var want []string
				for i, n := range []int{len(mixed), 4, 40, 1} {
					want = append(want, slices.Repeat([]string{[]udpPeer{a, b}[i%2].LocalAddr().String()}, n)...)
				}
				r.turnUntil(func() bool { return len(senders) >= len(want) })
				testutil.Equal(t, fmt.Sprint(senders), fmt.Sprint(want))
				a.expect(append(mixed, slices.Repeat([]string{"y"}, 40)...)...)
				b.expect("111", "222", "333", "x", "z")
				testutil.Equal(t, len(r.errors), 0)
			})
		})
	}
}

func TestManyRepliesToOneDatagram(t *testing.T) {
	for name, c := range map[string]struct {
		count, size, growth int
		opts                []loopnet.Option
	}{
		"more than a burst's datagrams": {count: 150, size: 8},
		"more than a burst's bytes":     {count: 50, size: 1400},
		"more than a call's messages":   {count: 70, size: 8, growth: 1},
		"bursts are refused":            {count: 20, size: 8, opts: []loopnet.Option{loopnet.WithControl(setOption(unix.SOL_SOCKET, unix.SO_NO_CHECK, 1))}},
		"errors are queued":             {count: 20, size: 8, opts: []loopnet.Option{loopnet.WithControl(setOption(unix.IPPROTO_IP, unix.IP_RECVERR, 1))}},
	} {
		t.Run(name, func(t *testing.T) {
			onRealClock(t, tcp, func(r *rig) {
				peer, pc := r.udpPeer("127.0.0.1:0"), testutil.Must(r.net.ListenPacket("udp", "127.0.0.1:0", append(c.opts, r.collectErrors())...))
				var sent []string
				pc.OnPacket(func(_ []byte, from net.Addr) {
					for i := range c.count {
						sent = append(sent, noise[i:][:c.size+i*c.growth])
						r.check(pc.SendTo([]byte(sent[i]), from))
					}
				})
				for range 2 {
					sent = nil
					peer.send(pc, "?")
					r.turnUntil(func() bool { return sent != nil })
					peer.expect(sent...)
				}
				testutil.Equal(t, len(r.errors), 0)
			})
		})
	}
}

func TestPauseInMidBatchLosesNothing(t *testing.T) {
	onRealClock(t, tcp, func(r *rig) {
		peer, pc, other := r.udpPeer("127.0.0.1:0"), r.bind(), r.bindEcho()
		var got string
		takeOne := func(data []byte, _ net.Addr) {
			got += string(data) + " "
			pc.OnPacket(nil)
		}
		read := func(*loop.Task) error {
			p := make([]byte, 1)
			n, from, err := pc.ReadFrom(p)
			testutil.Equal(t, fmt.Sprint(from), peer.LocalAddr().String())
			got += string(p[:n]) + " "
			return err
		}
		await := func(want string) { r.turnUntil(func() bool { return got == want }) }
		pc.OnPacket(takeOne)
		peer.sendBurst(pc, "aabbcc", 2)
		peer.send(pc, "dd")
		await("aa ")
		peer.send(other, "overwrites", "the buffers")
		r.sleep(time.Millisecond)
		pc.OnPacket(takeOne)
		await("aa bb ")
		peer.sendBurst(pc, "eeffgg", 2)
		for range 5 {
			r.check(read(r.task))
		}
		testutil.Equal(t, got, "aa bb c d e f g ")

		got = ""
		for range 3 { // the poller has one event for these three
			r.start(read)
		}
		r.sleep(time.Millisecond)
		peer.sendBurst(pc, "hij", 1)
		await("h i j ")
	})
}

func TestUnreadDatagramsBeatTheDeadline(t *testing.T) {
	onRealClock(t, tcp, func(r *rig) {
		peer, pc, got := r.udpPeer("127.0.0.1:0"), r.bind(), ""
		pc.OnPacket(func([]byte, net.Addr) {
			pc.OnPacket(nil)
			r.loop.CallSoon(func() {
				r.check(pc.SetReadDeadline(r.loop.Now()))
				pc.OnPacket(func(data []byte, _ net.Addr) { got += string(data) })
			})
		})
		peer.send(pc, "a", "b", "c")
		r.turnUntil(func() bool { return len(r.errors) > 0 })
		testutil.Equal(t, got, "bc")
		testutil.ErrorIs(t, r.theError(), os.ErrDeadlineExceeded)
	})
}

func TestPanicAndCloseInMidBatchKeepTheReplies(t *testing.T) {
	onRealClock(t, tcp, func(r *rig) {
		peer, pc, calls := r.udpPeer("127.0.0.1:0"), r.bind(), 0
		pc.OnPacket(func(data []byte, from net.Addr) {
			calls++
			r.check(pc.SendTo(data, from))
			switch string(data) {
			case "panic":
				panic("in mid-batch")
			case "close":
				r.check(pc.Close())
				testutil.ErrorIs(t, pc.SendTo(data, from), net.ErrClosed)
			}
		})
		peer.send(pc, "first", "panic", "third", "close", "later")
		r.turnUntil(func() bool { return calls >= 4 && len(r.errors) > 0 })
		peer.expect("first", "panic", "third", "close")
		testutil.Equal(t, calls, 4)
		testutil.Contains(t, r.theError(), "in mid-batch")
	})
}

func TestAdoptedSocketLeavesItsDatagramsToOtherHolders(t *testing.T) {
	onRealClock(t, tcp, func(r *rig) {
		peer, holder := r.udpPeer("127.0.0.1:0"), r.udpPeer("127.0.0.1:0")
		f := testutil.Must(holder.File())
		defer f.Close()
		pc, closed := testutil.Must(r.net.FilePacketConn(f)), false
		pc.OnPacket(func([]byte, net.Addr) { closed = pc.Close() == nil })
		peer.sendBurst(pc, "abc", 1)
		r.turnUntil(func() bool { return closed })
		holder.expect("b", "c")
	})
}

func TestSendToChecksWhatItQueues(t *testing.T) {
	onRealClock(t, tcp, func(r *rig) {
		noBroadcast := loopnet.WithControl(setOption(unix.SOL_SOCKET, unix.SO_BROADCAST, 0))
		peer, pc := r.udpPeer("127.0.0.1:0"), testutil.Must(r.net.ListenPacket("udp", "127.0.0.1:0", noBroadcast, r.collectErrors()))
		forbidden, ipv6, local := r.udpPeer("127.255.255.255:0").LocalAddr(), r.udpPeer("[::1]:0").LocalAddr(), r.bindOn("unixgram").LocalAddr()
		pc.OnPacket(func(data []byte, from net.Addr) {
			testutil.ErrorIs(t, pc.SendTo(make([]byte, 65508), from), syscall.EMSGSIZE)
			testutil.ErrorIs(t, pc.SendTo(data, nil), syscall.EDESTADDRREQ)
			testutil.ErrorIs(t, pc.SendTo(data, &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}), syscall.EINVAL)
			testutil.ErrorIs(t, pc.SendTo(data, ipv6), syscall.EAFNOSUPPORT)
			testutil.ErrorIs(t, pc.SendTo(data, local), syscall.EINVAL)
			for i, to := range []net.Addr{from, forbidden, forbidden, from, forbidden, from} {
				r.check(pc.SendTo(fmt.Append(nil, i), to))
			}
		})
		peer.send(pc, "?")
		r.turnUntil(func() bool { return len(r.errors) > 0 })
		peer.expect("0", "3", "5")
		testutil.Equal(t, len(r.errors), 3)
		for _, err := range r.errors {
			testutil.ErrorIs(t, err, syscall.EACCES)
			testutil.Contains(t, err, "write", forbidden.String())
		}
	})
}

func TestBurstsKeepToTheLimitOfATurn(t *testing.T) {
	onRealClock(t, tcp, func(r *rig) {
		peer, pc := r.udpPeer("127.0.0.1:0"), r.bind()
		if setOption(unix.IPPROTO_UDP, unix.UDP_GRO, 1)("", "", testutil.Must(peer.SyscallConn())) != nil {
			t.Skip("without GRO so many datagrams overflow the socket")
		}
		got, byTurn := "", map[uint64]int{}
		pc.OnPacket(func(data []byte, _ net.Addr) {
			got += string(data)
			byTurn[r.loop.Stats().Turns]++
		})
		const bursts, each = 40, 60
		for i := range bursts {
			peer.sendBurst(pc, noise[i*each:][:each], 1)
		}
		r.turnUntil(func() bool { return len(got) == bursts*each })
		testutil.Equal(t, got, noise[:bursts*each])
		for _, n := range byTurn {
			r.atMost("datagrams in a turn", n, 512)
		}
	})
}

func TestSendToChecksTheFamilyAfterAPause(t *testing.T) {
	onRealClock(t, tcp, func(r *rig) {
		peer, pc := r.udpPeer("127.0.0.1:0"), r.bind()
		peer6, pc6 := r.udpPeer("[::1]:0"), testutil.Must(r.net.ListenPacket("udp", "[::1]:0"))
		calls := 0
		takeOne := func([]byte, net.Addr) {
			calls++
			pc.OnPacket(nil)
			testutil.ErrorIs(t, pc.SendTo([]byte("?"), peer6.LocalAddr()), syscall.EAFNOSUPPORT)
		}
		pc.OnPacket(takeOne)
		peer.send(pc, "a", "b")
		r.turnUntil(func() bool { return calls == 1 })
		pc6.OnPacket(func([]byte, net.Addr) { pc.OnPacket(takeOne) }) // it leaves its buffers to pc
		peer6.send(pc6, "c")
		r.turnUntil(func() bool { return calls == 2 })
	})
}
