package loopnet_test

import (
	"context"
	"net"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestByteLeftAfterALargeFrameKeepsASmallBuffer(t *testing.T) {
	for _, frame := range []int{3 << 20, 200 << 10} {
		onKernel(t, tcp, func(r *rig) {
			const conns = 8
			dialled, served := r.clients(r.listen(), conns)
			before := testutil.UnpooledHeap()
			for i, c := range served {
				c.OnData(func(data []byte) int { return len(data) / (frame + 1) * frame })
				r.send(dialled[i], noise[:frame+1])
				r.rest()
			}
			r.atMost("bytes kept", int(testutil.UnpooledHeap()-before), 1<<20) // the loop's spare buffers
			for _, c := range served {
				c.OnData(nil)
				r.expect(c, noise[frame:frame+1])
			}
		})
	}
}

func TestUnsentTailOfALargeSendKeepsASmallBuffer(t *testing.T) {
	onKernel(t, transport{network: "unix"}, func(r *rig) {
		a, b := r.pair(loopnet.WithSendLimit(flood))
		before := testutil.UnpooledHeap()
		r.send(a, noise)
		for taken := 0; a.Buffered() > 512<<10; taken += 32 << 10 {
			r.expect(b, noise[taken:taken+32<<10])
		}
		testutil.Equal(r, a.Buffered() > 0, true)
		r.atMost("bytes kept", int(testutil.UnpooledHeap()-before), 3<<20)
	})
}

func TestTurnThatAnswersEveryConnectionLeavesLittleMemory(t *testing.T) {
	const conns = 2000
	mostEach := 100 // an idle connection takes 300 B, and must stay under 400
	if testutil.Kernel != "linux" {
		mostEach += 64 - 12 // the poller keeps room for the events, and a kevent is larger than epoll's
	}
	onKernel(t, tcp, func(r *rig) {
		ln := r.listen()
		clients := make([]net.Conn, conns)
		for i := range clients {
			clients[i] = testutil.Must(net.Dial("tcp", ln.Addr().String()))
			defer clients[i].Close()
			echo(testutil.Must(ln.AcceptConn()))
		}
		before := testutil.UnpooledHeap()
		for _, c := range clients {
			testutil.Must(c.Write([]byte("x")))
		}
		r.offLoop(func() {
			for _, c := range clients {
				r.expect(c, "x")
			}
		})
		if each := int(testutil.UnpooledHeap()-before) / conns; each > mostEach {
			r.Errorf("each connection keeps %d B more than before, want at most %d", each, mostEach)
		}
	})
}

func TestIdleCallbackConnectionTakesUnder400Bytes(t *testing.T) {
	const conns = 1000
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		r := newRig(t, task, tcp)
		ln := r.listen()
		serve := func() {
			client := testutil.Must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)) // it takes none of the heap
			defer func() { r.check(syscall.Close(client)) }()
			r.check(syscall.Connect(client, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: ln.Addr().(*net.TCPAddr).Port}))
			c := testutil.Must(ln.AcceptConn())
			c.OnData(func(data []byte) int { return len(data) })
			c.OnEOF(func() {}) // so that it stays open
		}
		serve()
		before := testutil.UnpooledHeap()
		for range conns {
			serve()
		}
		r.atMost("bytes for each connection", int(testutil.UnpooledHeap()-before)/conns, 399)
		return nil
	}))
}
