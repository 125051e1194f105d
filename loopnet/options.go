package loopnet

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/netopt"
	"github.com/tickloop/tickloop/loop"
)

// An Option configures a dialled connection, a packet socket, or a listener and
// the connections that it accepts. One that does not apply is ignored, except WithTLS.
type Option func(*netopt.Settings)

// An origin is where sockets come from: one call of Dial, Listen or the like. A listener shares its own with its connections.
type origin struct {
	netopt.Settings
	network  *Network
	listener *Listener // nil unless the connections are accepted
	tally    *tally    // the listener's, or nil
	home     *origin   // on another loop, if the connections were sent from there
	dialled  string    // the address that was given to Dial, if any
}

func (n *Network) newOrigin(opts []Option) *origin {
	return &origin{Settings: netopt.New(opts), network: n}
}

// WithTLS runs TLS over a stream. The handshake ends before the Conn is handed
// out. A listener's config needs a certificate. When dialling, a nil config is
// the default one, and an empty ServerName is the address's host.
// Certificates are checked against real time, and renegotiation is refused.
//
// The config's functions, such as GetCertificate, run on the loop and must not block. A listener keeps 4,096
// unfinished handshakes, and beyond that closes the oldest, so that silent clients lock nobody out. It begins
// no more while 1,024 finished ones wait for Accept.
func WithTLS(cfg *tls.Config) Option {
	if cfg == nil {
		cfg = new(tls.Config)
	}
	return func(s *netopt.Settings) { s.TLS = cfg }
}

// WithReusePort sets SO_REUSEPORT, so that several loops can listen on one
// address. Linux spreads the connections among them, and so does FreeBSD, where the
// option is SO_REUSEPORT_LB. On macOS one listener gets them all.
func WithReusePort() Option { return func(s *netopt.Settings) { s.Socket.ReusePort = true } }

// WithControl has fn called on the socket before it is bound or connected, as
// net.Dialer's Control is. A simulated network does not call it.
//
// A positive SO_LINGER would make closing block the loop: use [WithLinger].
func WithControl(fn func(network, address string, c syscall.RawConn) error) Option {
	return func(s *netopt.Settings) { s.Socket.Control = fn }
}

// WithDialTimeout limits a Dial's look-up and connect. By default only the system does.
func WithDialTimeout(d time.Duration) Option {
	misuse.MustBePositive("loopnet: WithDialTimeout", d)
	return func(s *netopt.Settings) { s.DialTimeout = d }
}

// WithHandshakeTimeout limits a TLS handshake. The default is 10 seconds.
func WithHandshakeTimeout(d time.Duration) Option {
	misuse.MustBePositive("loopnet: WithHandshakeTimeout", d)
	return func(s *netopt.Settings) { s.HandshakeTimeout = d }
}

// WithLinger limits how long a closed connection goes on flushing. The default is 30 seconds.
//
// When that time is up the connection is reset. OnClose, or else the error handler, gets a timeout that says
// how many bytes were dropped.
//
// Meanwhile up to 64 MiB of input are discarded. The descriptor is closed once the peer has closed, or has
// everything and is quiet; one that goes on sending gets about 1.5 s more. If a silent peer has yet to
// acknowledge the tail, a closing loop waits about 100 ms and leaves the rest to the kernel.
func WithLinger(d time.Duration) Option {
	misuse.MustBePositive("loopnet: WithLinger", d)
	return func(s *netopt.Settings) { s.Linger = d }
}

// WithMaxConns has a listener accept nothing, as if paused, while n of its connections are open. One counts
// from before its TLS handshake until its descriptor is closed, which is after its flush. By default there is no limit.
func WithMaxConns(n int) Option {
	misuse.MustBePositive("loopnet: WithMaxConns", n)
	return func(s *netopt.Settings) { s.MaxConns = n }
}

// WithHighWater has an accepted connection stop reading while more than n bytes
// are unsent. The default is 256 KiB. A dialled connection always reads, so that
// two ends cannot stall each other.
//
// Read waits at once. OnData still gets input, so that a slow reader's pings are heard, until 4 KiB
// more have been read or the calls that began over the mark have sent 4 KiB. Both counts restart
// under the mark. If such input or an EOF closes the connection, it flushes while the peer keeps reading.
func WithHighWater(n int) Option {
	misuse.MustBePositive("loopnet: WithHighWater", n)
	return func(s *netopt.Settings) { s.HighWater = n }
}

// WithSendLimit resets a connection whose unsent bytes would exceed n, after the kernel
// has taken what it can of the earlier ones. The default is 64 MiB.
func WithSendLimit(n int) Option {
	misuse.MustBePositive("loopnet: WithSendLimit", n)
	return func(s *netopt.Settings) { s.SendLimit = n }
}

// WithTotalSendLimit bounds the sum of Buffered over a listener's connections, including
// closed ones that are still flushing. Past n, the connection with most unsent is reset,
// with an error that matches ErrLimit, until the sum fits. Send fails only if its own
// connection was reset. The default is 1 GiB, or the limit of WithSendLimit if that is larger.
func WithTotalSendLimit(n int) Option {
	misuse.MustBePositive("loopnet: WithTotalSendLimit", n)
	return func(s *netopt.Settings) { s.TotalSendLimit = n }
}

// WithReceiveLimit closes a connection whose OnData leaves more than n bytes
// unconsumed. The default is 16 MiB.
func WithReceiveLimit(n int) Option {
	misuse.MustBePositive("loopnet: WithReceiveLimit", n)
	return func(s *netopt.Settings) { s.ReceiveLimit = n }
}

// WithErrorHandler gives fn, in place of log/slog, the errors that no caller
// receives: a handler's error, a panic in a handler or callback, a failed accept
// or server handshake, a failed dial of Redial,
// and on a connection with no OnClose a broken limit or the loss of bytes that
// Send accepted. Each is a *net.OpError. The function runs on the loop. An error
// that comes from another loop of a pool after this one has closed is logged.
//
// Under looptest and loopsim, a panic that no such function takes fails the test.
func WithErrorHandler(fn func(error)) Option {
	misuse.MustHaveFunc("loopnet: WithErrorHandler", fn != nil)
	return func(s *netopt.Settings) { s.ErrorHandler = fn }
}

// logError is the default error handler. In a test it also passes a panic on, so that the test fails.
func (n *Network) logError(err error) {
	_, panicked := errors.AsType[*loop.PanicError](err)
	if n.inner.Process().Down() && !panicked {
		return // a real process that had crashed would log nothing
	}
	attrs := []any{"error", err}
	if cfg := n.inner.Config(); cfg.Simulation != nil { // the hosts share one log, whose time is real
		attrs = append(attrs, "host", cfg.Name, "at", cfg.Clock.Elapsed())
	}
	slog.Error("loopnet: connection error", attrs...)
	if fail := n.inner.Config().UnhandledPanic; panicked && fail != nil {
		fail(fmt.Errorf("a connection's handler or callback panicked (if that is meant, take it with loopnet.WithErrorHandler): %w", err))
	}
}

// reportSoon keeps the user's handler out of the middle of a state change.
func (o *origin) reportSoon(err error) {
	o.network.loop.CallSoon(func() { o.report(err) })
}

func (o *origin) report(err error) {
	switch {
	case o.ErrorHandler == nil:
		o.network.logError(err)
	case o.home != nil:
		sent := o.home.network.inner.TryNotify(func() { o.ErrorHandler(err) })
		if !sent {
			o.network.logError(err)
		}
	default:
		o.ErrorHandler(err)
	}
}
