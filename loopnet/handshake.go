package loopnet

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

var (
	errHasTLS   = errors.New("the connection already has TLS, or is starting it")
	errMessages = errors.New("TLS needs a stream, and the connection carries messages")
)

// StartTLSServer runs the server's side of a TLS handshake on a connection that began in the
// clear, as after SMTP's STARTTLS. The config means what it does for [WithTLS], and afterwards
// the connection is like one that was made with that option.
//
// It first lets the Writes that were called before it finish, and flushes what is unsent, in the
// clear. Bytes that the connection had read ahead go to the handshake, so none can be taken for
// protected data. Those in the caller's own bufio.Reader are out of its reach: refuse to start
// if its Buffered is not zero.
//
// Meanwhile other tasks' Reads and Writes wait, OnData is not called, and what Send accepts goes
// out protected. Neither a pause nor the read and write deadlines affect the handshake.
// [WithHandshakeTimeout] bounds the whole call, and a failure or a cancellation closes the connection.
//
// On a connection that has TLS or carries messages, it fails and closes nothing.
func (c *Conn) StartTLSServer(t *loop.Task, cfg *tls.Config) error {
	c.origin.network.inner.MustBeOnLoop()
	if err := c.checkStartTLS(t, "StartTLSServer"); err != nil {
		return err
	}
	if err := c.opError("handshake", checkServerTLS("tcp", cmp.Or(cfg, new(tls.Config)))); err != nil {
		c.beginClose(err)
		return err
	}
	return c.opError("handshake", c.handshake(t, serverSide, cfg))
}

// StartTLSClient is [Conn.StartTLSServer] for the client's side. A nil config is the default
// one. An empty ServerName is the host that was dialled, or else the peer's IP address.
func (c *Conn) StartTLSClient(t *loop.Task, cfg *tls.Config) error {
	c.origin.network.inner.MustBeOnLoop()
	if err := c.checkStartTLS(t, "StartTLSClient"); err != nil {
		return err
	}
	address := c.origin.dialled
	if peer := sock.AddrPort(c.RemoteAddr()); address == "" && peer.IsValid() {
		address = peer.String()
	}
	return c.opError("handshake", c.handshake(t, clientSide, clientConfig(cmp.Or(cfg, new(tls.Config)), address)))
}

// checkStartTLS does not yield, as other waits do first, since another task could then read the peer's hello.
func (c *Conn) checkStartTLS(t *loop.Task, caller string) error {
	switch {
	case t == nil || t != c.loop().Current():
		panic("loopnet: " + caller + ": the task is not the one that is running on the connection's loop")
	case c.phase != open:
		return c.opError("handshake", c.closedError())
	case c.tls != nil || c.startingTLS():
		return c.opError("handshake", errHasTLS)
	case c.kind == sock.Messages:
		return c.opError("handshake", errMessages)
	}
	return nil
}

// clientConfig returns a copy of cfg for a connection to address.
func clientConfig(cfg *tls.Config, address string) *tls.Config {
	cfg = cfg.Clone()
	cfg.Renegotiation = tls.RenegotiateNever // a renegotiation would suspend inside crypto/tls, which holds locks
	if cfg.ServerName == "" {
		cfg.ServerName, _, _ = net.SplitHostPort(address) // a Unix address has no host
	}
	return cfg
}

// withFixedRecordSize returns a copy of cfg for a simulation. The sizes of dynamic
// records depend on the size of the handshake, which varies from run to run.
func withFixedRecordSize(cfg *tls.Config) *tls.Config {
	// A config makes its session ticket keys when it first needs them. If each
	// copy made its own, no connection could resume another's session.
	_, _ = cfg.DecryptTicket(nil, tls.ConnectionState{})
	fixed := cfg.Clone()
	fixed.DynamicRecordSizingDisabled = true
	return fixed
}

func (c *Conn) startingTLS() bool { return c.tlsStart != notStarting }

// handshake puts TLS on the connection, or else closes it.
func (c *Conn) handshake(t *loop.Task, side tlsSide, cfg *tls.Config) (err error) {
	s := &session{conn: c, handshaker: t}
	c.tlsStart = awaitingWrites
	c.unsplice()
	defer func() {
		if c.tls == nil {
			c.beginClose(c.opError("handshake", err)) // in order, so that an alert arrives
		}
		if c.tlsStart > awaitingWrites {
			c.waits.writer.unlock()
		}
		c.tlsStart = notStarting
		if c.tls != nil {
			c.resumeWithTLS()
		}
	}()
	err = t.Timeout(c.origin.HandshakeTimeout, func() error {
		if err := c.finishPlaintext(t); err != nil {
			return err
		}
		if err := c.awaitSystemRoots(t, side, cfg); err != nil {
			return err
		}
		if replayed, ok := c.stream.(sock.Replayed); ok {
			cfg = withFixedRecordSize(cfg)
			if cfg.Time == nil {
				cfg.Time = c.origin.network.inner.Config().TLSTime
			}
			replayed.Handshaking(true)
			defer replayed.Handshaking(false)
		}
		c.tlsStart, s.engine = handshaking, side.newEngine(s, cfg)
		return s.engine.Handshake()
	})
	switch {
	case err == loop.ErrElapsed:
		return errHandshake
	case err == nil && c.phase != open:
		return c.closedError()
	case err == nil:
		s.handshaker, c.tls = nil, s
	}
	return err
}

// finishPlaintext takes the write lock, and waits until all that must go out in the clear has.
func (c *Conn) finishPlaintext(t *loop.Task) error {
	c.watch()
	if locked, err := c.ensureWaits().writer.lock(t, new(waitQueue)); !locked { // a queue with no deadline
		return err
	}
	c.tlsStart = flushingPlaintext
	if c.waits.eofAfterWrites {
		c.waits.eofAfterWrites = false
		_ = c.CloseWrite() // it fails only if the connection has closed, which is returned below
	}
	c.writeBuffered()
	for c.out != nil && c.phase == open {
		if err := c.awaitHandshakeEvent(t); err != nil {
			return err
		}
		c.writeBuffered()
	}
	if c.phase == open && c.writeState == eofPostponed {
		return nil
	}
	return c.sendable()
}

// awaitHandshakeEvent suspends the handshake until there is input or room, or the connection has ended.
func (c *Conn) awaitHandshakeEvent(t *loop.Task) error {
	c.watch()
	if c.phase != open {
		return nil
	}
	return c.waits.writer.park(t)
}

// awaitFlight takes all that the peer has sent. If the engine's own read sizes
// decided that, the lengths of signatures would steer a simulation's schedule.
func (s *session) awaitFlight() error {
	c := s.conn
	if err := s.handshaker.CheckpointFor(nil); err != nil {
		return err
	}
	for c.phase == open {
		if !c.hasInput() && c.socketInput != drained {
			c.fill()
		}
		if c.in != nil {
			s.ciphertext = bytes.Clone(c.in.bytes())
			c.buffers().release(&c.in)
			return nil
		}
		if err := c.takeReadError(); err != syscall.EAGAIN {
			if errno, ok := err.(syscall.Errno); ok {
				return os.NewSyscallError("read", errno)
			}
			return err
		}
		if err := c.awaitHandshakeEvent(s.handshaker); err != nil {
			return err
		}
	}
	return c.closedError()
}

// resumeWithTLS lets all that waited for the handshake go on.
func (c *Conn) resumeWithTLS() {
	c.decrypt(c.tls.ciphertext, nil) // what came with the last flight
	c.tls.sendPostponed()
	if c.writeState == eofPostponed {
		c.writeState = writable
		c.endOutput()
		c.flushSoon()
	}
	if c.consumer() != nobody || c.awaitsEnd() {
		c.restartInput()
	}
	c.watch()
}

// postponeEOF is CloseWrite while TLS is starting. An incomplete stream cannot go on to a handshake.
func (c *Conn) postponeEOF() {
	if c.writeState == cutShort {
		c.beginClose(c.opError("handshake", syscall.EPIPE))
	} else {
		c.writeState = max(c.writeState, eofPostponed)
	}
}

// abandonTLS follows a close while TLS was starting. What Send accepted
// meanwhile must not go out in the clear, so it is dropped, and both OnClose and the peer get an error.
func (c *Conn) abandonTLS() {
	dropped := c.dropPostponed()
	if dropped > 0 && c.ending.cause == nil {
		c.ending.cause = c.opError("close", fmt.Errorf("closed during the TLS handshake with %d bytes unsent", dropped))
		if c.onClose == nil {
			c.origin.reportSoon(c.ending.cause)
		}
	}
	if c.writeState == eofPostponed {
		c.writeState = writable
	}
	if !c.ensureWaits().sentFlight { // the peer's handshake cannot succeed
		return
	}
	if dropped > 0 {
		c.markCutShort()
	}
	if c.writeState == cutShort && c.phase == flushing {
		c.queue([]byte{applicationDataRecord}) // as in endStream, since the peer's handshake may be over
	}
}

// checkServerTLS returns the reason why a server on network cannot use cfg, which is nil for plain text.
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
