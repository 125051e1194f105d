package loopstd

import (
	"bytes"
	"net"
	"syscall"
	"time"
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

func isFull(err error) bool { return err == syscall.EAGAIN || err == syscall.ENOBUFS }

func checkDatagramSize(p []byte, to net.Addr) error {
	if to, ok := to.(*net.UDPAddr); ok && (len(p) > maxDatagram6 || len(p) > maxDatagram4 && to.IP.To4() != nil) {
		return syscall.EMSGSIZE
	}
	return nil
}
