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
	"net/smtp"
	"os"
	"strings"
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
		testutil.ErrorIs(r, a.Send([]byte(noise)), r.writeAfterReset())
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

func (r *rig) startServer(c *loopnet.Conn) *loop.Future[struct{}] {
	return r.start(func(t *loop.Task) error { return c.StartTLSServer(t, serverTLS) })
}

func (r *rig) startClient(c *loopnet.Conn) {
	r.Helper()
	r.check(c.StartTLSClient(r.task, clientTLS))
}

func (r *rig) startWrite(c *loopnet.Conn, text string) *loop.Future[struct{}] {
	return r.start(func(*loop.Task) error { return testutil.Second(io.WriteString(c, text)) })
}

func hasTLS(c *loopnet.Conn) bool {
	_, ok := c.ConnectionState()
	return ok
}

func TestStartTLSWithNetSMTP(t *testing.T) {
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		r := newRig(t, task, tcp)
		ln, sent := r.listen(), make(chan error, 1)
		go func() {
			cfg := clientTLS.Clone()
			cfg.ServerName = "localhost"
			client := testutil.Must(smtp.Dial(ln.Addr().String()))
			sent <- errors.Join(client.StartTLS(cfg), client.Mail("a@example.com"), client.Quit())
		}()
		c := testutil.Must(ln.AcceptConn())
		r.send(c, "220 ready\r\n")
		for in, verb := bufio.NewReader(c), ""; verb != "QUIT"; {
			verb = strings.Fields(testutil.Must(in.ReadString('\n')))[0]
			r.events.Add("%s %v", verb, hasTLS(c))
			switch verb {
			case "STARTTLS":
				r.check(startTLS(task, c, in, serverTLS))
			case "QUIT":
				testutil.Must(io.WriteString(c, "221 bye\r\n"))
			default:
				r.send(c, "250 ok\r\n")
			}
		}
		r.events.Want(t, "EHLO false", "STARTTLS false", "EHLO true", "MAIL true", "QUIT true")
		r.check(c.Close())
		return <-sent
	}))
}

func TestStartTLSGivesWhatWasReadAheadToTheHandshake(t *testing.T) {
	t.Run("a hello", func(t *testing.T) {
		onBoth(t, tcp, func(r *rig) {
			client, server := r.pair()
			r.send(client, "STARTTLS")
			done := r.start(func(t *loop.Task) error { return client.StartTLSClient(t, clientTLS) })
			r.rest()
			testutil.Must(r.task.Select(server))
			r.expect(server, "STARTTLS")
			r.check(server.StartTLSServer(r.task, serverTLS))
			r.check(r.await(done))
		})
	})
	t.Run("injected plaintext", func(t *testing.T) {
		onBoth(t, tcp, func(r *rig) {
			client, server := r.pair()
			r.send(client, "STARTTLS"+"RSET now")
			testutil.Must(r.task.Select(server))
			r.expect(server, "STARTTLS")
			_, refused := errors.AsType[tls.RecordHeaderError](server.StartTLSServer(r.task, serverTLS))
			testutil.Equal(r, refused, true)
			testutil.ErrorIs(r, readError(server), net.ErrClosed)
		})
	})
}

func TestStartTLSDividesTheOutput(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		client, server := r.pair()
		first := r.startWrite(server, noise[:flood/2])
		r.rest()
		testutil.Equal(r, first.Ready(), false)
		r.send(server, "clear")
		done := r.startServer(server)
		r.rest()
		r.send(server, "sent,")
		last := r.startWrite(server, "written")
		server.OnDrain(func() { r.events.Add("drained, TLS %v", hasTLS(server)) })
		r.expect(client, noise[:flood/2]+"clear")
		r.rest()
		testutil.Equal(r, server.Buffered(), len("sent,"))
		r.startClient(client)
		r.expect(client, "sent,written")
		r.check(errors.Join(r.await(first), r.await(done), r.await(last)))
		r.events.Want(r, "drained, TLS true")
	})
}

func TestReadsWaitForStartTLS(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		client, server := r.pair()
		read := func(*loop.Task) error {
			r.expect(server, "ab")
			return nil
		}
		early := r.start(read)
		r.rest()
		r.startServer(server)
		late := r.start(read)
		r.rest()
		r.startClient(client)
		r.send(client, "abab")
		r.check(errors.Join(r.await(early), r.await(late)))
	})
}

func TestDeadlinesEndOnlyTheCallsThatWaitForStartTLS(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		client, server := r.pair()
		done := r.startServer(server)
		r.rest()
		r.check(server.SetDeadline(r.loop.Now().Add(time.Second)))
		write := r.startWrite(server, "late")
		testutil.ErrorIs(r, readError(server), os.ErrDeadlineExceeded)
		testutil.ErrorIs(r, r.await(write), os.ErrDeadlineExceeded)
		r.startClient(client)
		r.check(r.await(done))
	})
}

func TestStartTLSInCallbackStyle(t *testing.T) {
	for name, pause := range map[string]bool{"reading": false, "paused": true} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, tcp, func(r *rig) {
				client, server := r.pair()
				server.OnData(func(data []byte) int {
					r.events.Add("%s %v", data, hasTLS(server))
					if !hasTLS(server) {
						if pause {
							server.PauseReading()
						}
						r.send(server, "go")
						r.startServer(server)
					}
					return len(data)
				})
				r.send(client, "STARTTLS")
				r.expect(client, "go")
				r.startClient(client)
				r.send(client, "secret")
				r.rest()
				if pause {
					testutil.Equal(r, len(r.events), 1)
					server.ResumeReading()
					r.rest()
				}
				r.events.Want(r, "STARTTLS false", "secret true")
			})
		})
	}
}

func TestCloseWriteDuringStartTLS(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		client, server := r.pair()
		r.startServer(server)
		r.rest()
		r.send(server, "all")
		r.check(server.CloseWrite())
		r.startClient(client)
		r.expectAll(client, "all")
	})
}

func TestCloseWriteThatCutsAWriteShortEndsStartTLS(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		client, server := r.pair()
		done := r.startServer(server)
		write := r.startWrite(server, "secret")
		r.rest()
		began := r.loop.Now()
		r.check(server.CloseWrite())
		testutil.ErrorIs(r, r.await(done), syscall.EPIPE)
		testutil.ErrorIs(r, r.await(write), syscall.EPIPE)
		testutil.Equal(r, r.loop.Now(), began)
		testutil.ErrorIs(r, readError(client), syscall.ECONNRESET)
	})
}

func TestCloseAfterCloseWriteDuringStartTLS(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		client, server := r.pair()
		done := r.startServer(server)
		r.rest()
		r.check(errors.Join(server.CloseWrite(), server.Close()))
		testutil.ErrorIs(r, r.await(done), net.ErrClosed)
		r.check(client.SetReadDeadline(r.loop.Now().Add(time.Second)))
		r.expectAll(client, "")
	})
}

func TestStartTLSFailsIfItsLastStepClosesTheConnection(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		client, server := r.pair()
		r.start(func(t *loop.Task) error { return client.StartTLSClient(t, clientTLS) })
		cfg := serverTLS.Clone()
		cfg.ClientAuth, cfg.SessionTicketsDisabled = tls.RequestClientCert, true
		cfg.VerifyConnection = func(tls.ConnectionState) error { return server.Close() }
		testutil.ErrorIs(r, server.StartTLSServer(r.task, cfg), net.ErrClosed)
	})
}

func TestFailedStartTLSClosesAndSendsNothingInTheClear(t *testing.T) {
	type ends struct {
		client, server *loopnet.Conn
		handshake      *loop.Future[struct{}]
	}
	for name, c := range map[string]struct {
		fail func(ends)
		want error
		took time.Duration
	}{
		"timeout":   {func(ends) {}, os.ErrDeadlineExceeded, 5 * time.Second},
		"cancelled": {func(e ends) { e.handshake.Cancel() }, context.Canceled, time.Second},
		"closed":    {func(e ends) { _ = e.server.Close() }, net.ErrClosed, time.Second},
		"EOF":       {func(e ends) { _ = e.client.CloseWrite() }, io.EOF, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, tcp, func(r *rig) {
				client, server := r.pair(loopnet.WithHandshakeTimeout(5 * time.Second))
				began, closed, handshake := r.loop.Now(), r.closeOf(server), r.startServer(server)
				read := r.start(func(*loop.Task) error { return readError(server) })
				r.rest()
				r.send(server, "secret")
				c.fail(ends{client, server, handshake})
				testutil.ErrorIs(r, r.await(handshake), c.want)
				testutil.Equal(r, r.loop.Now().Sub(began).Round(time.Second), c.took)
				testutil.ErrorIs(r, r.await(read), net.ErrClosed)
				testutil.Equal(r, r.await(closed) != nil, true)
				r.expectAll(client, "")
			})
		})
	}
}

func TestHandshakeTimeoutCoversTheFlush(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		client, server := r.pair()
		began, write := r.loop.Now(), r.startWrite(server, noise)
		testutil.ErrorIs(t, r.await(r.startServer(server)), os.ErrDeadlineExceeded)
		testutil.Equal(t, r.loop.Now().Sub(began), 10*time.Second)
		testutil.ErrorIs(t, r.await(write), net.ErrClosed)
		client.Abort()
	})
}

func TestStartTLSConfigs(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		ln := r.listen()
		_, port, _ := net.SplitHostPort(ln.Addr().String())
		client := testutil.Must(r.net.Dial(r.task, "tcp4", "localhost:"+port))
		r.startServer(testutil.Must(ln.AcceptConn()))
		r.startClient(client)
		state, _ := client.ConnectionState()
		testutil.Equal(t, state.ServerName, "localhost")
		testutil.Equal(t, clientTLS.ServerName, "")

		dialled, accepted := r.pair() // the roles need not follow who dialled
		r.startServer(dialled)
		r.startClient(accepted)

		client, server := r.pair()
		done := r.startServer(server)
		testutil.Contains(t, client.StartTLSClient(r.task, nil), "certificate")
		testutil.Contains(t, r.await(done), "bad certificate")

		_, server = r.pair()
		testutil.Contains(t, server.StartTLSServer(r.task, nil), "no certificate")
		testutil.ErrorIs(t, readError(server), net.ErrClosed)
	})
}

func TestMisplacedStartTLSClosesNothing(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		client, server := r.pair()
		r.startServer(server)
		r.rest()
		testutil.Contains(r, server.StartTLSServer(r.task, serverTLS), "is starting")
		testutil.Panics(r, "StartTLSClient", func() { _ = client.StartTLSClient(nil, clientTLS) })
		r.startClient(client)
		testutil.Contains(r, client.StartTLSClient(r.task, clientTLS), "already has TLS")
		r.send(client, "fine")
		r.expect(server, "fine")

		packets := testutil.Must(r.net.ListenPacket("udp", "127.0.0.1:0"))
		messages := testutil.Must(r.net.Dial(r.task, "udp", packets.LocalAddr().String()))
		testutil.Contains(r, messages.StartTLSClient(r.task, clientTLS), "carries messages")
		r.send(messages, "fine")
	})
}

func TestStartTLSUnderARunningCopy(t *testing.T) {
	onRelay(t, func(x *relay) {
		x.run(x.src)
		x.send(x.in, "clear")
		x.expect(x.out, "clear")
		x.startServer(x.dst)
		x.rest()
		x.send(x.in, "one,")
		x.rest()
		x.startClient(x.out)
		x.startServer(x.src)
		x.startClient(x.in)
		x.sendAll("two")
		x.expectAll(x.out, "one,two")
	})
}

func TestStartTLSTakesTheHelloFromAStalledCopy(t *testing.T) {
	onRelay(t, func(x *relay) {
		chunk := bulk[:32<<10]
		x.shrinkSendBuffer()
		x.send(x.dst, bulk)
		x.send(x.in, chunk)
		x.start(func(t *loop.Task) error { return x.in.StartTLSClient(t, clientTLS) })
		x.rest()
		x.run(x.src)
		x.rest()
		x.check(x.src.StartTLSServer(x.task, serverTLS))
		x.sendAll("protected")
		x.expectAll(x.out, bulk+chunk+"protected")
	})
}
