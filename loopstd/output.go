package loopstd

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/loop"
)

const (
	// sendRetry is how long a message waits after its socket had no room for it.
	sendRetry = time.Millisecond
	// The largest UDP payloads.
	maxDatagram4 = 65507
	maxDatagram6 = 65527
)

// A messageOutput holds the messages that goroutines have written and the loop has not sent.
type messageOutput struct {
	retrying bool // only the loop touches it

	queued []message
	unsent int
}

func (out *messageOutput) hasRoom() bool { return out.unsent < maxUnsent }

func (out *messageOutput) push(p []byte, to net.Addr) {
	out.queued = append(out.queued, message{data: bytes.Clone(p), peer: to})
	out.unsent += len(p) + messageOverhead
}

// flush sends messages until the loop's socket has no room. It returns those that failed, with their errors.
func (out *messageOutput) flush(send func(message) error) (failed []message) {
	for len(out.queued) > 0 {
		m := out.queued[0]
		err := cause(send(m))
		if isFull(err) {
			break
		}
		out.queued[0], out.queued = message{}, out.queued[1:]
		out.unsent -= len(m.data) + messageOverhead
		if err != nil {
			failed = append(failed, message{peer: m.peer, err: err})
		}
	}
	return failed
}

// retryLater asks for another exchange with w if flush has left messages.
func (out *messageOutput) retryLater(w *wrapper) {
	if len(out.queued) == 0 || out.retrying {
		return
	}
	out.retrying = true
	w.bridge.loop.CallLater(sendRetry, func() {
		out.retrying = false
		w.noteEvent()
	})
}

// A messageSocket is one of the loop's sockets.
type messageSocket interface {
	LocalAddr() net.Addr
	SetWriteDeadline(time.Time) error
	Close() error
}

// closeAfterSending closes socket once write, which waits for room, has sent the queued messages.
// The peer cannot tell that any are missing, so the loop is told of those that it gives up.
func (out *messageOutput) closeAfterSending(b *bridge, socket messageSocket, write func(message) (int, error)) {
	queued := out.queued
	out.queued, out.unsent = nil, 0
	if len(queued) == 0 {
		_ = socket.Close() // it fails only if it is closed already
		return
	}
	dropped := func(count int, why error) error {
		return fmt.Errorf("loopstd: dropped %d messages that were written to %v before its Close: %w", count, socket.LocalAddr(), why)
	}
	removeHook := b.inner.AtClose(env.SocketsAndChildren, func() error { return dropped(len(queued), loop.ErrClosed) })
	_ = socket.SetWriteDeadline(b.loop.Now().Add(linger)) // if the socket has closed, write says so
	b.loop.Go(func(t *loop.Task) error {
		t.SetName("loopstd: flushing a closed socket")
		return t.Shield(func() error {
			for ; len(queued) > 0; queued = queued[1:] {
				// Any other failure means that the peer has gone, which after Close is nobody's error.
				_, err := write(queued[0])
				if err := cause(err); err == os.ErrDeadlineExceeded {
					b.loop.Report(dropped(len(queued), err))
					break
				} else if err == syscall.EMSGSIZE {
					b.loop.Report(dropped(1, err))
				}
			}
			removeHook()
			_ = socket.Close() // it fails only if it is closed already
			return nil
		})
	})
}

func isFull(err error) bool { return err == syscall.EAGAIN || err == syscall.ENOBUFS }

func checkDatagramSize(p []byte, to net.Addr) error {
	if to, ok := to.(*net.UDPAddr); ok && (len(p) > maxDatagram6 || len(p) > maxDatagram4 && to.IP.To4() != nil) {
		return syscall.EMSGSIZE
	}
	return nil
}
