package soak_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// An exchange is one connection. The client sends its stream and then an EOF, and reads
// the echo to its end. If the stream calls for a reset, the client reads only the
// start of the echo, which shows that the server knows what is coming.
type exchange struct {
	server
	stream []byte
	pause  time.Duration // before the client reads at all, which makes it a slow reader
	echo   receiver
}

func (x *exchange) resets() bool { return x.stream[0] >= firstReset }

// clients returns a workload for each kind of client and each server.
func (s *soak) clients() (workloads []workload) {
	for _, srv := range s.servers {
		for name, client := range map[string]func(*exchange) error{
			"package net": exchangeFromGoroutines, "task": s.exchangeFromTasks, "callback": s.exchangeFromCallbacks,
		} {
			workloads = append(workloads, func(random *rand.Rand) error {
				if err := s.exchange(planExchange(srv, random), client); err != nil {
					return fmt.Errorf("%s client of the %s: %w", name, srv.name, err)
				}
				return nil
			})
		}
	}
	return workloads
}

func planExchange(srv server, random *rand.Rand) *exchange {
	x, first, size := &exchange{server: srv}, byte(random.Uint32()), 1+random.IntN(1<<random.IntN(16))
	if random.IntN(8) == 0 {
		x.pause, size = 20*time.Millisecond, longestStream
	}
	x.stream = newStream(first, size)
	return x
}

func (s *soak) exchange(x *exchange, client func(*exchange) error) error {
	s.counters.expect(x.connections(), 1)
	if !x.resets() {
		s.counters.expect(x.bytes(), len(x.stream))
	}
	if err := client(x); err != nil {
		return err
	}
	if x.echo.first != x.stream[0] || !x.resets() && x.echo.received != len(x.stream) {
		return fmt.Errorf("got %d bytes of stream %d, want %d of stream %d", x.echo.received, x.echo.first, len(x.stream), x.stream[0])
	}
	return nil
}

type halfCloser interface {
	io.ReadWriter
	CloseWrite() error
}

// send is for the clients that block, as is receive.
func (x *exchange) send(c halfCloser) error {
	_, err := c.Write(x.stream)
	switch {
	case x.resets():
		return nil // the reset may cut the write short
	case err != nil:
		return err
	}
	return c.CloseWrite()
}

func (x *exchange) receive(c io.Reader, reset func()) error {
	if x.resets() {
		defer reset()
		return testutil.Second(io.CopyN(&x.echo, c, 1))
	}
	return testutil.Second(io.Copy(&x.echo, c))
}

func exchangeFromGoroutines(x *exchange) error {
	raw, err := net.Dial("tcp", x.address)
	if err != nil {
		return err
	}
	defer raw.Close()
	tcp := raw.(*net.TCPConn)
	if err := tcp.SetDeadline(time.Now().Add(lostAfter)); err != nil {
		return err
	}
	var c halfCloser = tcp
	if x.tls != nil {
		c = tls.Client(tcp, x.tls)
	}
	sent := make(chan error)
	go func() { sent <- x.send(c) }()
	time.Sleep(x.pause)
	return errors.Join(x.receive(c, func() {
		_ = tcp.SetLinger(0) // without it the close is still a reset, if input is unread
		raw.Close()
	}), <-sent)
}

func (x *exchange) dialOptions() []loopnet.Option {
	if x.tls == nil {
		return nil
	}
	return []loopnet.Option{loopnet.WithTLS(x.tls), loopnet.WithHandshakeTimeout(lostAfter)}
}

func (s *soak) exchangeFromTasks(x *exchange) error {
	return s.onLoop(func(t *loop.Task) error {
		c, err := s.network.Dial(t, "tcp", x.address, x.dialOptions()...)
		if err != nil {
			return err
		}
		defer c.Close()
		return t.Group(func(g *loop.Group) error {
			g.Go(func(*loop.Task) error { return x.send(c) })
			if err := t.Sleep(x.pause); err != nil {
				return err
			}
			return x.receive(c, c.Abort)
		})
	})
}

func (s *soak) exchangeFromCallbacks(x *exchange) error {
	const counter = "callback clients closed"
	s.counters.expect(counter, 1)
	return s.onLoop(func(t *loop.Task) error {
		c, err := s.network.DialAsync("tcp", x.address, x.dialOptions()...).Await(t)
		if err != nil {
			return err
		}
		closed, settle := loop.NewPromise[struct{}](s.loop)
		c.OnClose(func(err error) {
			s.counters.observe(counter, 1)
			if x.resets() && errors.Is(err, syscall.ECONNABORTED) {
				err = nil
			}
			settle(struct{}{}, err)
		})
		c.OnData(func(data []byte) int {
			s.fail(testutil.Second(x.echo.Write(data)))
			if x.resets() {
				c.Abort()
			}
			return len(data)
		})
		c.PauseReading()
		s.loop.CallLater(x.pause, c.ResumeReading)
		s.fail(c.Send(x.stream))
		if !x.resets() {
			s.fail(c.CloseWrite())
		}
		return testutil.Second(closed.Await(t))
	})
}
