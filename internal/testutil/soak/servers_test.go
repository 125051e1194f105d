package soak_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	highWater = 16 << 10
	maxChunk  = 5000
	// maxBuffered is the high-water mark, the Send that passes it, the 4 KiB allowed over it
	// and the Send that uses those up, with room for TLS framing.
	maxBuffered = highWater + maxChunk + 4<<10 + maxChunk + 100
)

// A server echoes, and checks each stream on the way.
type server struct {
	name, address string
	tls           *tls.Config // for its clients
}

func (s *soak) listen() {
	serverTLS, clientTLS := testcert.Configs("127.0.0.1")
	clientTLS.ServerName = "127.0.0.1"
	for _, secure := range []bool{false, true} {
		opts := []loopnet.Option{
			loopnet.WithErrorHandler(s.fail), loopnet.WithHighWater(highWater),
			loopnet.WithControl(smallSendBuffer), loopnet.WithHandshakeTimeout(lostAfter),
		}
		kind, config := "plain", (*tls.Config)(nil)
		if secure {
			kind, config, opts = "TLS", clientTLS, append(opts, loopnet.WithTLS(serverTLS))
		}
		open := func(style string) (*loopnet.Listener, server) {
			ln := testutil.Must(s.network.Listen("tcp", "127.0.0.1:0", opts...))
			srv := server{kind + " " + style + " server", ln.Addr().String(), config}
			s.servers = append(s.servers, srv)
			return ln, srv
		}
		s.serveCallbacks(open("callback"))
		s.serveTasks(open("task"))
		s.serveOnPool(open("pool"))
		s.serveWhileMoving(open("moving"))
		s.serveHTTP(testutil.Must(s.network.Listen("tcp", "127.0.0.1:0", opts...)), config)
	}
}

// smallSendBuffer makes a slow reader hold the server back, where the kernel would take megabytes.
func smallSendBuffer(_, _ string, c syscall.RawConn) (err error) {
	controlErr := c.Control(func(fd uintptr) {
		err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, 64<<10)
	})
	return errors.Join(controlErr, err)
}

// echoFromCallbacks goes on with the stream of which in has the start. It calls afterChunk from OnData.
func (s *soak) echoFromCallbacks(srv server, c *loopnet.Conn, in *receiver, afterChunk func()) {
	c.OnData(func(data []byte) int {
		data = data[:min(len(data), maxChunk)] // leaves some for the next call
		s.fail(testutil.Second(in.Write(data)))
		if err := c.Send(data); in.orderly() {
			s.fail(err)
		}
		if c.Buffered() > maxBuffered {
			s.t.Errorf("%s holds %d unsent bytes, want %d at most", srv.name, c.Buffered(), maxBuffered)
		}
		afterChunk()
		return len(data)
	})
	c.OnClose(func(err error) { s.ended(srv, in, err) })
}

func (s *soak) echoFromTask(srv server, c *loopnet.Conn) error {
	var in receiver
	_, err := io.Copy(c, io.TeeReader(c, &in))
	s.ended(srv, &in, err)
	return nil
}

func (s *soak) serveCallbacks(ln *loopnet.Listener, srv server) {
	ln.OnAccept(func(c *loopnet.Conn) { s.echoFromCallbacks(srv, c, &receiver{}, func() {}) })
}

func (s *soak) serveTasks(ln *loopnet.Listener, srv server) {
	s.loop.Go(func(t *loop.Task) error {
		return ln.Serve(t, func(_ *loop.Task, c *loopnet.Conn) error { return s.echoFromTask(srv, c) })
	})
}

// ended counts a connection that a server has finished with.
func (s *soak) ended(srv server, in *receiver, err error) {
	s.counters.observe(srv.connections(), 1)
	if in.orderly() {
		s.counters.observe(srv.bytes(), in.received)
	}
	if err != nil && (in.orderly() || !isReset(err)) {
		s.fail(fmt.Errorf("%s, after %d bytes: %w", srv.name, in.received, err))
	}
}

func isReset(err error) bool {
	// A write that meets the reset takes the error, and leaves TLS an EOF in mid-record.
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, io.ErrUnexpectedEOF)
}

func (srv server) connections() string { return "connections to the " + srv.name }
func (srv server) bytes() string       { return "bytes to the " + srv.name + ", without those reset" }
