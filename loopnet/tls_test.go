package loopnet_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func (r *rig) dialPlain(ln *loopnet.Listener) *loopnet.Conn {
	return testutil.Must(r.net.Dial(r.task, "tcp", ln.Addr().String()))
}

func TestClientCertificatesAndALPN(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		server, client := serverTLS.Clone(), clientTLS.Clone()
		server.ClientAuth, server.NextProtos = tls.RequireAndVerifyClientCert, []string{"lease/1"}
		client.Certificates, client.NextProtos, client.MaxVersion = server.Certificates, []string{"h2", "lease/1"}, version
		onBoth(t, tcp, func(r *rig) {
			ln := r.listen(loopnet.WithTLS(server))
			a := r.dial(ln, loopnet.WithTLS(client))
			for _, c := range []*loopnet.Conn{a, testutil.Must(ln.AcceptConn())} {
				state, ok := c.ConnectionState()
				r.events.Add("%t %t %s %d", ok, state.Version == version, state.NegotiatedProtocol, len(state.PeerCertificates))
			}
			r.events.Want(r, "true true lease/1 1", "true true lease/1 1")
			_, ok := r.dialPlain(ln).ConnectionState()
			testutil.Equal(r, ok, false)
		})
	}
}

func TestUntrustedServerFailsBothHandshakes(t *testing.T) {
	onBoth(t, tlsTCP, func(r *rig) {
		ln := r.listen()
		ln.OnAccept(func(*loopnet.Conn) { r.record("accepted") })
		stranger := clientTLS.Clone()
		stranger.ServerName = "other.invalid"
		_, err := r.net.Dial(r.task, "tcp", ln.Addr().String(), loopnet.WithTLS(stranger))
		_, ok := errors.AsType[*tls.CertificateVerificationError](err)
		testutil.Equal(r, ok, true)
		r.rest()
		testutil.Contains(r, r.theError(), "handshake", "bad certificate")
		r.events.Want(r)
	})
}

func TestSlowHandshakeDelaysNobodyAndTimesOut(t *testing.T) {
	onBoth(t, tlsTCP, func(r *rig) {
		ln := r.listen(loopnet.WithHandshakeTimeout(time.Minute))
		start := r.loop.Now()
		slow := r.dialPlain(ln)
		r.send(slow, "\x16\x03")
		r.send(r.dial(ln), "quick")
		r.expect(testutil.Must(ln.AcceptConn()), "quick")
		testutil.Equal(r, r.loop.Since(start) < time.Second, true)
		r.expectAll(slow, "")
		testutil.Equal(r, r.loop.Since(start).Truncate(time.Second), time.Minute)
		r.rest()
		testutil.ErrorIs(r, r.theError(), os.ErrDeadlineExceeded)
	})
}

func TestDialToASilentServer(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		address := r.listen().Addr().String()
		_, err := r.net.Dial(r.task, "tcp", address, loopnet.WithTLS(clientTLS))
		testutil.Contains(r, err, "TLS handshake timeout")
		testutil.Equal(r, err.(net.Error).Timeout(), true)
		_, err = loop.WaitFor(r.task, time.Second, r.net.DialAsync("tcp", address, loopnet.WithTLS(clientTLS)))
		testutil.Equal(r, err, loop.ErrElapsed)
	})
}

// A tap lets a test tamper with the records of a client from crypto/tls.
type tap struct {
	*loopnet.Conn
	write func(record []byte)
}

func (c *tap) Write(p []byte) (int, error) {
	if c.write == nil {
		return c.Conn.Write(p)
	}
	c.write(p)
	return len(p), nil
}

func (r *rig) tappedPair() (client *tls.Conn, wire *tap, server *loopnet.Conn) {
	ln, config := r.listen(), clientTLS.Clone()
	config.ServerName = "localhost"
	wire = &tap{Conn: r.dialPlain(ln)}
	client = tls.Client(wire, config)
	r.check(client.Handshake())
	return client, wire, testutil.Must(ln.AcceptConn())
}

func TestRecordThatArrivesByteByByte(t *testing.T) {
	onKernel(t, tlsTCP, func(r *rig) {
		client, wire, server := r.tappedPair()
		wire.write = func(record []byte) {
			for i := range record {
				testutil.Equal(t, r.task.Timeout(time.Second, func() error { return readError(server) }), loop.ErrElapsed)
				r.check(wire.Send(record[i : i+1]))
			}
		}
		testutil.Must(io.WriteString(client, "whole"))
		r.expect(server, "whole")
	})
}

func TestDamagedRecords(t *testing.T) {
	for want, damage := range map[string]func([]byte) []byte{
		"bad record MAC": func(p []byte) []byte { p[len(p)-1]++; return p },
		"unexpected EOF": func(p []byte) []byte { return p[:len(p)-1] },
	} {
		onKernel(t, tlsTCP, func(r *rig) {
			client, wire, server := r.tappedPair()
			onLines(server, r.record)
			testutil.Must(io.WriteString(client, "good\n"))
			wire.write = func(record []byte) { r.check(errors.Join(wire.Send(damage(record)), wire.CloseWrite())) }
			testutil.Must(io.WriteString(client, "bad\n"))
			testutil.Contains(t, r.await(r.closeOf(server)), want)
			r.events.Want(t, "good")
		})
	}
}

func TestPanicInAHandshakeEndsOneConnection(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		ln := r.listen(loopnet.WithTLS(&tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { panic("boom") }}))
		testutil.ErrorIs(t, testutil.Second(r.net.Dial(r.task, "tcp", ln.Addr().String(), loopnet.WithTLS(clientTLS))), io.EOF)
		r.rest()
		testutil.Contains(t, r.theError(), "boom")
	})
}

func TestHTTPSClientFetchesFromATask(t *testing.T) {
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		ln := newRig(t, task, tlsTCP).listen()
		task.Loop().Go(func(task *loop.Task) error {
			return ln.Serve(task, func(_ *loop.Task, c *loopnet.Conn) error {
				request, err := http.ReadRequest(bufio.NewReader(c))
				if err == nil {
					_, err = fmt.Fprintf(c, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nyou asked for %s", request.URL)
				}
				return err
			})
		})
		url := "https://" + ln.Addr().String() + "/lease"
		body, err := loop.Offload(task.Loop(), func(context.Context) ([]byte, error) {
			response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: clientTLS.Clone()}}).Get(url)
			if err != nil {
				return nil, err
			}
			defer response.Body.Close()
			return io.ReadAll(response.Body)
		}).Await(task)
		testutil.Equal(t, string(body), "you asked for /lease")
		return err
	}))
}

func TestSilentClientsLockNobodyOut(t *testing.T) {
	inWorld(t, tlsTCP, func(r *rig) {
		ln := r.listen(loopnet.WithHandshakeTimeout(time.Hour))
		oldest := r.dialPlain(ln)
		for range 4095 {
			r.dialPlain(ln)
		}
		r.send(r.dial(ln), "in")
		r.expect(testutil.Must(ln.AcceptConn()), "in")
		r.expectAll(oldest, "")
		testutil.ErrorIs(r, r.theError(), loopnet.ErrLimit)
	})
}

func TestBufferedRecordsOfAWriteBreakNoSendLimit(t *testing.T) {
	onBoth(t, tlsTCP, func(r *rig) {
		a, b := r.pair(loopnet.WithSendLimit(100))
		writing := r.start(func(*loop.Task) error { return testutil.Second(io.WriteString(a, noise)) })
		r.rest()
		r.send(b, "meanwhile")
		r.expect(a, "meanwhile")
		r.expect(b, noise)
		r.check(r.await(writing))
	})
}

func TestResetInTheMiddleOfASendKeepsItsErrno(t *testing.T) {
	onBoth(t, tlsTCP, func(r *rig) {
		a, b := r.pair()
		b.Abort()
		r.rest()
		testutil.ErrorIs(r, a.Send([]byte(noise)), syscall.ECONNRESET)
	})
}

func TestSessionsAreResumed(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		onBoth(t, tcp, func(r *rig) {
			server, client := &tls.Config{Certificates: serverTLS.Certificates}, clientTLS.Clone()
			client.ClientSessionCache, client.MaxVersion = tls.NewLRUClientSessionCache(1), version
			ln := r.listen(loopnet.WithTLS(server))
			ln.OnAccept(echo)
			for range 3 {
				c := r.dial(ln, loopnet.WithTLS(client))
				r.send(c, "x")
				r.expect(c, "x")
				state, _ := c.ConnectionState()
				r.events.Add("%t", state.DidResume)
			}
			r.events.Want(r, "false", "true", "true")
		})
	}
}
