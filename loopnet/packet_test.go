package loopnet_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/inflight"
	kernel "github.com/tickloop/tickloop/internal/kernel/network"
	"github.com/tickloop/tickloop/internal/sock"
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

func (r *rig) bindOn(network string) *loopnet.PacketConn {
	if network == "udp" {
		return r.bind()
	}
	return testutil.Must(r.net.ListenPacket(network, r.socketPath(), r.collectErrors()))
}

func (r *rig) dialPacket(to *loopnet.PacketConn) *loopnet.Conn {
	return testutil.Must(r.net.Dial(r.task, to.LocalAddr().Network(), to.LocalAddr().String(), r.collectErrors()))
}

func writerTo(from *loopnet.PacketConn, to net.Addr) func([]byte) (int, error) {
	return func(p []byte) (int, error) { return from.WriteTo(p, to) }
}

// A datagramPath connects two sockets. It returns the sender's blocking call, and calls got for each arrival.
type datagramPath func(r *rig, network string, got func()) (write func([]byte) (int, error))

func (r *rig) readForever(read func([]byte) error, got func()) {
	r.start(func(*loop.Task) error {
		for p := make([]byte, 1); read(p) == nil; {
			got()
		}
		return nil
	})
}

var datagramPaths = map[string]datagramPath{
	"WriteTo to OnPacket": func(r *rig, network string, got func()) func([]byte) (int, error) {
		to := r.bindOn(network)
		to.OnPacket(func([]byte, net.Addr) { got() })
		return writerTo(r.bindOn(network), to.LocalAddr())
	},
	"Write to ReadFrom": func(r *rig, network string, got func()) func([]byte) (int, error) {
		to := r.bindOn(network)
		r.readForever(func(p []byte) error { _, _, err := to.ReadFrom(p); return err }, got)
		return r.dialPacket(to).Write
	},
	"WriteTo to OnData": func(r *rig, _ string, got func()) func([]byte) (int, error) {
		from := r.bind() // a dialled Unix socket has no address to send to
		to := r.dialPacket(from)
		to.OnData(func(data []byte) int {
			got()
			return len(data)
		})
		return writerTo(from, to.LocalAddr())
	},
	"WriteTo to Read": func(r *rig, _ string, got func()) func([]byte) (int, error) {
		from := r.bind()
		to := r.dialPacket(from)
		r.readForever(func(p []byte) error { return testutil.Second(to.Read(p)) }, got)
		return writerTo(from, to.LocalAddr())
	},
}

func TestDatagramsToASocketOfTheSameLoopAllArrive(t *testing.T) {
	total := testutil.Scaled(1000, 400)
	for name, connect := range datagramPaths {
		for _, c := range []struct {
			network       string
			size, senders int
		}{{"udp", 1, 1}, {"udp", 1400, 1}, {"udp", 9000, 1}, {"udp", 100, 10}, {"unixgram", 1400, 1}} {
			t.Run(fmt.Sprint(name, c), func(t *testing.T) {
				onKernel(t, tcp, func(r *rig) {
					arrived, start := 0, r.loop.Now()
					var took time.Duration
					write := connect(r, c.network, func() { arrived, took = arrived+1, r.loop.Since(start) })
					for range c.senders {
						r.loop.Go(func(*loop.Task) (err error) {
							for i := 0; i < total/c.senders && err == nil; i++ {
								_, err = write([]byte(noise[:c.size]))
							}
							return err
						})
					}
					r.sleep(time.Minute)
					testutil.Equal(t, arrived, total)
					testutil.Equal(t, took, 0)
				})
			})
		}
	}
}

func TestCallbackKeepsUpWithATaskThatUsesSendTo(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		from, to, arrived := r.bind(), r.bind(), 0
		to.OnPacket(func([]byte, net.Addr) { arrived++ })
		for range 1000 {
			r.check(from.SendTo(nil, to.LocalAddr()))
			r.check(r.task.Checkpoint())
		}
		r.rest()
		testutil.Equal(t, arrived, 1000)
	})
}

// A noBufferStack fails sends with ENOBUFS while refuse says so, though its sockets
// stay writable. That is how the BSDs treat a Unix datagram for a full receiver.
type noBufferStack struct {
	sock.Stack
	refuse func() bool
}

func (s noBufferStack) Dial(network string, remote net.Addr, opts sock.Options) (sock.Stream, error) {
	stream, err := s.Stack.Dial(network, remote, opts)
	return faultyStream{stream, func(op string, size int) (int, error) {
		if op == "write" && s.refuse() {
			return 0, syscall.ENOBUFS
		}
		return size, nil
	}}, err
}

func (s noBufferStack) ListenPacket(network, address string, opts sock.Options) (sock.Packet, error) {
	p, err := s.Stack.ListenPacket(network, address, opts)
	return noBufferPacket{p, s.refuse}, err
}

type noBufferPacket struct {
	sock.Packet
	refuse func() bool
}

func (p noBufferPacket) WriteTo(b []byte, to net.Addr) error {
	if p.refuse() {
		return syscall.ENOBUFS
	}
	return p.Packet.WriteTo(b, to)
}

func TestENOBUFSFromAUnixReceiverMeansNoRoom(t *testing.T) {
	full, tries := false, 0
	stack := func(l *loop.Loop) sock.Stack {
		return noBufferStack{inflight.Count(l, kernel.New(l)), func() bool {
			tries++
			return full && tries < 1000 // the bound ends a spin
		}}
	}
	onStack(t, tcp, stack, func(r *rig) {
		to, from := r.bindOn("unixgram"), r.bindOn("unixgram")
		dialled := r.dialPacket(to)
		for _, write := range []func([]byte) (int, error){dialled.Write, writerTo(from, to.LocalAddr())} {
			full, tries = true, 0
			testutil.ErrorIs(t, dialled.Send(nil), syscall.EAGAIN)
			testutil.ErrorIs(t, from.SendTo(nil, to.LocalAddr()), syscall.EAGAIN)
			writeOne := func() error { return testutil.Second(write([]byte("x"))) }
			testutil.Equal(t, r.task.Timeout(time.Second, writeOne), loop.ErrElapsed)

			start := r.loop.Now()
			r.loop.CallLater(time.Second, func() { full = false })
			r.check(writeOne())
			testutil.Equal(t, r.loop.Since(start).Truncate(200*time.Millisecond), time.Second)
			r.atMost("sends", tries, 50)
			r.check(readPacket(to))
		}
		full = true
		testutil.ErrorIs(t, testutil.Second(r.dialPacket(r.bind()).Write(nil)), syscall.ENOBUFS) // for UDP it stays an error
	})
}
