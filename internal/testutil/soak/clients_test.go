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

// A visit is one connection. The client sends its stream and then an EOF, and reads
// the echo to its end. If the stream calls for a reset, the client reads only the
// start of the echo, which shows that the server knows what is coming.
type visit struct {
	server
	stream []byte
	pause  time.Duration // before the client reads at all, which makes it a slow reader
	echo   receiver
}

func (v *visit) resets() bool { return v.stream[0] >= firstReset }

// clients returns a workload for each kind of client and each server.
func (s *soak) clients() (workloads []workload) {
	for _, srv := range s.servers {
		for name, client := range map[string]func(*visit) error{
			"package net": visitFromGoroutines, "task": s.visitFromTasks, "callback": s.visitFromCallbacks,
		} {
			workloads = append(workloads, func(random *rand.Rand) error {
				if err := s.visit(planVisit(srv, random), client); err != nil {
					return fmt.Errorf("%s client of the %s: %w", name, srv.name, err)
				}
				return nil
			})
		}
	}
	return workloads
}

func planVisit(srv server, random *rand.Rand) *visit {
	v, first, size := &visit{server: srv}, byte(random.Uint32()), 1+random.IntN(1<<random.IntN(16))
	if random.IntN(8) == 0 {
		v.pause, size = 20*time.Millisecond, longestStream
	}
	v.stream = newStream(first, size)
	return v
}

func (s *soak) visit(v *visit, client func(*visit) error) error {
	s.books.owe(v.connections(), 1)
	if !v.resets() {
		s.books.owe(v.bytes(), len(v.stream))
	}
	if err := client(v); err != nil {
		return err
	}
	if v.echo.first != v.stream[0] || !v.resets() && v.echo.received != len(v.stream) {
		return fmt.Errorf("got %d bytes of stream %d, want %d of stream %d", v.echo.received, v.echo.first, len(v.stream), v.stream[0])
	}
	return nil
}

type halfCloser interface {
	io.ReadWriter
	CloseWrite() error
}

// send is for the clients that block, as is receive.
func (v *visit) send(c halfCloser) error {
	_, err := c.Write(v.stream)
	switch {
	case v.resets():
		return nil // the reset may cut the write short
	case err != nil:
		return err
	}
	return c.CloseWrite()
}

func (v *visit) receive(c io.Reader, reset func()) error {
	if v.resets() {
		defer reset()
		return testutil.Second(io.CopyN(&v.echo, c, 1))
	}
	return testutil.Second(io.Copy(&v.echo, c))
}

func visitFromGoroutines(v *visit) error {
	raw, err := net.Dial("tcp", v.address)
	if err != nil {
		return err
	}
	defer raw.Close()
	tcp := raw.(*net.TCPConn)
	if err := tcp.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	var c halfCloser = tcp
	if v.tls != nil {
		c = tls.Client(tcp, v.tls)
	}
	sent := make(chan error)
	go func() { sent <- v.send(c) }()
	time.Sleep(v.pause)
	return errors.Join(v.receive(c, func() {
		_ = tcp.SetLinger(0) // without it the close is still a reset, if input is unread
		raw.Close()
	}), <-sent)
}

func (v *visit) dialOptions() []loopnet.Option {
	if v.tls == nil {
		return nil
	}
	return []loopnet.Option{loopnet.WithTLS(v.tls), loopnet.WithHandshakeTimeout(patience)}
}

func (s *soak) visitFromTasks(v *visit) error {
	return s.onLoop(func(t *loop.Task) error {
		c, err := s.network.Dial(t, "tcp", v.address, v.dialOptions()...)
		if err != nil {
			return err
		}
		defer c.Close()
		return t.Group(func(g *loop.Group) error {
			g.Go(func(*loop.Task) error { return v.send(c) })
			if err := t.Sleep(v.pause); err != nil {
				return err
			}
			return v.receive(c, c.Abort)
		})
	})
}

func (s *soak) visitFromCallbacks(v *visit) error {
	const account = "callback clients closed"
	s.books.owe(account, 1)
	return s.onLoop(func(t *loop.Task) error {
		c, err := s.network.DialAsync("tcp", v.address, v.dialOptions()...).Await(t)
		if err != nil {
			return err
		}
		closed, settle := loop.NewPromise[struct{}](s.loop)
		c.OnClose(func(err error) {
			s.books.pay(account, 1)
			if v.resets() && errors.Is(err, syscall.ECONNABORTED) {
				err = nil
			}
			settle(struct{}{}, err)
		})
		c.OnData(func(data []byte) int {
			if s.fail(testutil.Second(v.echo.Write(data))); v.resets() {
				c.Abort()
			}
			return len(data)
		})
		c.PauseReading()
		s.loop.CallLater(v.pause, c.ResumeReading)
		if s.fail(c.Send(v.stream)); !v.resets() {
			s.fail(c.CloseWrite())
		}
		return testutil.Second(closed.Await(t))
	})
}
