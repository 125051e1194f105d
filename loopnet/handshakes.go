package loopnet

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

const (
	// maxHandshakes bounds a listener's unfinished handshakes. One more ends the
	// oldest, so that silent clients cannot lock the others out.
	maxHandshakes = 4096
	// With maxSecured connections waiting for Accept, the listener starts no more handshakes.
	maxSecured = 1024
)

// handshakes holds a TLS listener's connections until they are handed out. Each handshake runs on a task of its own.
type handshakes struct {
	pending container.List[*Conn]
	done    container.Queue[*Conn]
}

func checkServerTLS(network string, cfg *tls.Config) error {
	switch {
	case cfg == nil:
		return nil
	case len(cfg.Certificates) == 0 && cfg.GetCertificate == nil && cfg.GetConfigForClient == nil:
		return errors.New("the TLS config has no certificate")
	default:
		return checkStream(network)
	}
}

func checkStream(network string) error {
	switch network {
	case "udp", "udp4", "udp6", "unixgram", "unixpacket":
		return fmt.Errorf("TLS needs a stream, and %q carries messages", network)
	}
	return nil
}

func (h *handshakes) hasRoom() bool { return h.done.Len() < maxSecured }

func (h *handshakes) abandon() {
	for h.pending.Len() > 0 {
		h.dropOldest()
	}
	for h.done.Len() > 0 {
		h.done.Pop().beginClose(nil)
	}
}

// dropOldest closes the connection, which ends its task.
func (h *handshakes) dropOldest() *Conn {
	oldest := h.pending.Front()
	h.pending.Remove(oldest)
	oldest.Value.beginClose(nil)
	return oldest.Value
}

func (ln *Listener) startHandshake(c *Conn) {
	h := &ln.handshakes
	if h.pending.Len() == maxHandshakes {
		err := fmt.Errorf("handshake %w: more than %d unfinished", ErrLimit, maxHandshakes)
		ln.origin.reportSoon(h.dropOldest().opError("handshake", err))
	}
	node := h.pending.Add(c)
	loop.Spawn(c.loop(), func(t *loop.Task) (secured bool, err error) {
		err = c.handshake(t, tls.Server, ln.origin.TLS)
		if t.IsCancellation(err) {
			return false, nil
		}
		return err == nil, err
	}).OnDone(func(secured bool, err error) {
		switch {
		case !h.pending.Remove(node): // it was dropped
		case secured:
			h.done.Push(c)
			ln.acceptors.wakeOne()
			ln.offerSecured()
			ln.watch()
		case err != nil:
			c.reportAndClose("handshake", err)
		}
	})
}

func (ln *Listener) nextSecured() *Conn {
	if ln.handshakes.done.Len() == 0 {
		return nil
	}
	c := ln.handshakes.done.Pop()
	ln.watch()
	return c
}

func (ln *Listener) offerSecured() {
	for ln.onAccept != nil && ln.handshakes.done.Len() > 0 {
		ln.offer(ln.handshakes.done.Pop())
	}
	ln.watch()
}
