package loopnet_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// onHeldSockets gives test a connected socket, as a file that stays open, and its peer.
func onHeldSockets(t *testing.T, test func(r *rig, held *os.File, peer net.Conn)) {
	for _, tr := range []transport{tcp, {name: "unix", network: "unix"}} {
		t.Run(tr.name, func(t *testing.T) {
			onRealTime(t, tr, func(r *rig) {
				if r.address == "" {
					r.address = r.socketPath()
				}
				ln := testutil.Must(net.Listen(r.network, r.address))
				dialled := testutil.Must(net.Dial(r.network, ln.Addr().String()))
				peer := testutil.Must(ln.Accept())
				held := testutil.Must(dialled.(interface{ File() (*os.File, error) }).File())
				r.check(errors.Join(ln.Close(), dialled.Close()))
				defer held.Close()
				defer peer.Close()
				test(r, held, peer)
			})
		})
	}
}

// onRealTime is onKernel for a test whose peers are outside the loop.
func onRealTime(t *testing.T, tr transport, test func(*rig)) {
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		test(newRig(t, task, tr))
		return nil
	}))
}

// offLoop runs fn on a helper, and waits for it.
func (r *rig) offLoop(fn func()) {
	r.check(r.await(loop.Offload(r.loop, func(context.Context) (struct{}, error) {
		fn()
		return struct{}{}, nil
	})))
}

func (r *rig) control(f *os.File, fn func(fd int)) {
	r.check(testutil.Must(f.SyscallConn()).Control(func(fd uintptr) { fn(int(fd)) }))
}

func (r *rig) makeBlocking(f *os.File) {
	r.control(f, func(fd int) { r.check(unix.SetNonblock(fd, false)) })
}

func (r *rig) isBlocking(f *os.File) (blocking bool) {
	r.control(f, func(fd int) {
		blocking = testutil.Must(unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0))&unix.O_NONBLOCK == 0
	})
	return blocking
}

// expectToWait fails unless wait is still waiting, with the loop turning, after a short time.
func (r *rig) expectToWait(wait func() error) {
	r.Helper()
	testutil.ErrorIs(r, r.task.Timeout(30*time.Millisecond, wait), loop.ErrElapsed)
}

func TestCloseLeavesASocketToItsOtherHolder(t *testing.T) {
	onHeldSockets(t, func(r *rig, held *os.File, peer net.Conn) {
		first, second := testutil.Must(r.net.FileConn(held)), r.adopt(held)
		testutil.Must(io.WriteString(peer, "input"))
		r.send(first, overflow)
		closed := r.closeOf(first)
		first.PauseReading()
		r.check(first.Close())
		r.offLoop(func() { r.expect(peer, overflow) })
		r.check(r.await(closed))

		r.expect(second, "input")
		testutil.Must(io.WriteString(second, "more"))
		r.check(second.Close())
		r.offLoop(func() { r.expectAll(peer, "more") })
	})
}

func TestCloseWriteEndsASharedSocketForAll(t *testing.T) {
	onHeldSockets(t, func(r *rig, held *os.File, peer net.Conn) {
		c := testutil.Must(r.net.FileConn(held))
		r.send(c, "all")
		r.check(errors.Join(c.CloseWrite(), c.Close()))
		r.offLoop(func() { r.expectAll(peer, "all") })
	})
}

// writesThatWait returns calls that end up waiting to write to c, whose peer does not read.
func (r *rig) writesThatWait(c *loopnet.Conn) []func() error {
	path := filepath.Join(r.TempDir(), "file")
	r.check(os.WriteFile(path, []byte(noise), 0o600))
	return []func() error{
		func() error {
			f := testutil.Must(os.Open(path))
			defer f.Close()
			return testutil.Second(loopnet.Copy(c, f))
		},
		func() error {
			in, src := r.pair()
			r.send(in, noise)
			defer in.Abort()
			return testutil.Second(loopnet.Copy(c, src))
		},
		func() error { return testutil.Second(io.WriteString(c, noise)) },
	}
}

func TestSocketThatAnotherHolderMadeBlockingDoesNotBlockTheLoop(t *testing.T) {
	for i := range 3 {
		onHeldSockets(t, func(r *rig, held *os.File, _ net.Conn) {
			c := testutil.Must(r.net.FileConn(held))
			defer c.Abort()
			r.makeBlocking(held)
			r.expectToWait(func() error { return readError(c) })
			r.makeBlocking(held)
			r.expectToWait(r.writesThatWait(c)[i])
		})
	}
}

func TestPipeThatAnotherHolderMadeBlockingDoesNotBlockTheLoop(t *testing.T) {
	for i := range 3 {
		onRealTime(t, tcp, func(r *rig) {
			readEnd, writeEnd, err := os.Pipe()
			r.check(err)
			defer readEnd.Close()
			defer writeEnd.Close()
			reader, writer := testutil.Must(r.net.FileConn(readEnd)), testutil.Must(r.net.FileConn(writeEnd))
			r.makeBlocking(readEnd)
			r.expectToWait(func() error { return readError(reader) })
			r.makeBlocking(writeEnd)
			r.expectToWait(r.writesThatWait(writer)[i])
		})
	}
}

func TestListenerThatAnotherHolderMadeBlockingDoesNotBlockTheLoop(t *testing.T) {
	onRealTime(t, tcp, func(r *rig) {
		outside := testutil.Must(net.Listen("tcp", "127.0.0.1:0")).(*net.TCPListener)
		held := testutil.Must(outside.File())
		defer held.Close()
		r.check(outside.Close())
		ln := testutil.Must(r.net.FileListener(held))
		r.makeBlocking(held)
		r.expectToWait(func() error { return testutil.Second(ln.AcceptConn()) })
		ln.OnAccept(echo)
		r.makeBlocking(held)
		c := r.dial(ln)
		r.send(c, "served")
		r.expect(c, "served")
	})
}

func TestAdoptedPipeGetsItsModeBack(t *testing.T) {
	for _, blocking := range []bool{true, false} {
		onKernel(t, tcp, func(r *rig) {
			var fds [2]int
			r.check(errors.Join(syscall.Pipe(fds[:]), syscall.SetNonblock(fds[1], !blocking)))
			defer func() { r.check(syscall.Close(fds[0])) }()
			held := os.NewFile(uintptr(fds[1]), "pipe")
			defer held.Close()
			first, second := testutil.Must(r.net.FileConn(held)), testutil.Must(r.net.FileConn(held))
			r.check(first.Close())
			r.expectToWait(func() error { return testutil.Second(io.WriteString(second, noise)) })
			second.Abort()
			testutil.Equal(t, r.isBlocking(held), blocking)
		})
	}
}
