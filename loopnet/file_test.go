package loopnet_test

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopnet"
)

// fileOf returns a duplicate of one of package net's sockets, which it closes.
func (r *rig) fileOf(socket any) *os.File {
	s := socket.(interface {
		File() (*os.File, error)
		Close() error
	})
	f := testutil.Must(s.File())
	r.check(s.Close())
	r.Cleanup(func() { testutil.Check(r, f.Close()) })
	return f
}

func TestSuccessorGetsTheClientsThatWereQueued(t *testing.T) {
	for _, tr := range streams {
		t.Run(tr.name, func(t *testing.T) {
			onKernel(t, tr, func(r *rig) {
				old := r.listen()
				old.Pause()
				r.queueClients(old, 3)
				f := testutil.Must(old.File())
				defer f.Close()
				r.check(old.Drain(r.task))
				testutil.ErrorIs(r, testutil.Second(old.File()), net.ErrClosed)
				if r.network == "unix" {
					r.check(testutil.Second(os.Stat(old.Addr().String())))
				}

				opts := []loopnet.Option{loopnet.WithMaxConns(2)}
				if r.tls {
					opts = append(opts, loopnet.WithTLS(serverTLS))
				}
				successor := testutil.Must(r.net.FileListener(f, opts...))
				first := testutil.Must(successor.AcceptConn())
				_, secured := first.ConnectionState()
				testutil.Equal(r, secured, r.tls)
				successor.OnAccept(echo)
				r.rest()
				testutil.Equal(r, successor.Stats().Accepted, 2)
				r.check(first.Close())
				r.rest()
				testutil.Equal(r, successor.Stats().Accepted, 3)
			})
		})
	}
}

func TestListenerFileStaysNonBlockingAndIsNotInheritedByAccident(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		f := testutil.Must(r.listen().File())
		defer f.Close()
		cmd := exec.Command("true")
		cmd.ExtraFiles = []*os.File{f}
		r.check(cmd.Run())
		testutil.Equal(r, testutil.Must(unix.FcntlInt(f.Fd(), unix.F_GETFL, 0))&unix.O_NONBLOCK, unix.O_NONBLOCK)
		testutil.Equal(r, testutil.Must(unix.FcntlInt(f.Fd(), unix.F_GETFD, 0)), unix.FD_CLOEXEC)
	})
}

func TestHolderOfTheFileCannotMakeAcceptBlock(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		ln := r.listen()
		f := testutil.Must(ln.File())
		defer f.Close()
		r.check(unix.SetNonblock(int(f.Fd()), false))
		r.check(ln.SetDeadline(r.loop.Now().Add(time.Second)))
		testutil.ErrorIs(r, testutil.Second(ln.Accept()), os.ErrDeadlineExceeded)
	})
}

func TestFilePacketConn(t *testing.T) {
	for _, network := range []string{"udp", "unixgram"} {
		t.Run(network, func(t *testing.T) {
			onKernel(t, tcp, func(r *rig) {
				address := func() string {
					if network == "udp" {
						return "127.0.0.1:0"
					}
					return r.socketPath()
				}
				f := r.fileOf(testutil.Must(net.ListenPacket(network, address())))
				pc := testutil.Must(r.net.FilePacketConn(f))
				peer := testutil.Must(r.net.ListenPacket(network, address()))
				buf := make([]byte, 16)
				for _, ends := range [][2]*loopnet.PacketConn{{peer, pc}, {pc, peer}} {
					r.check(ends[0].SendTo([]byte("hello"), ends[1].LocalAddr()))
					n, from, err := ends[1].ReadFrom(buf)
					r.check(err)
					testutil.Equal(r, string(buf[:n]), "hello")
					testutil.Equal(r, from.String(), ends[0].LocalAddr().String())
				}

				r.check(unix.SetNonblock(int(f.Fd()), false))
				r.check(pc.SetDeadline(r.loop.Now().Add(time.Second)))
				_, _, err := pc.ReadFrom(buf)
				testutil.ErrorIs(r, err, os.ErrDeadlineExceeded)
			})
		})
	}
}

func TestFileConnTakesOptions(t *testing.T) {
	onHeldSockets(t, func(r *rig, held *os.File, _ net.Conn) {
		testutil.Contains(r, testutil.Second(r.net.FileConn(held, loopnet.WithTLS(serverTLS))), "WithTLS")
		c := testutil.Must(r.net.FileConn(held, loopnet.WithSendLimit(4), r.collectErrors()))
		testutil.ErrorIs(r, c.Send([]byte("hello")), loopnet.ErrLimit)
	})
}

func TestAdoptingRefusesWhatCannotWork(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		stream := r.fileOf(testutil.Must(net.Listen("tcp", r.address)))
		datagram := r.fileOf(testutil.Must(net.ListenPacket("udp", r.address)))
		before := testutil.OpenDescriptors()
		testutil.Contains(r, testutil.Second(r.net.FileListener(stream, loopnet.WithTLS(nil))), "no certificate")
		testutil.Contains(r, testutil.Second(r.net.FilePacketConn(stream)), "not a datagram socket")
		testutil.Contains(r, testutil.Second(r.net.FilePacketConn(datagram, loopnet.WithTLS(serverTLS))), "WithTLS")
		testutil.ErrorIs(r, testutil.Second(r.net.FilePacketConn(nil)), os.ErrInvalid)
		testutil.Equal(r, testutil.OpenDescriptors(), before)
	})
}

func TestWorldHasNoFilesForSockets(t *testing.T) {
	inWorld(t, tcp, func(r *rig) {
		testutil.ErrorIs(r, testutil.Second(r.listen().File()), errors.ErrUnsupported)
		testutil.ErrorIs(r, testutil.Second(r.net.FilePacketConn(os.Stdin)), errors.ErrUnsupported)
	})
}
