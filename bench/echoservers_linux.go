package main

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// Each server sends its address to the parent, and runs until the process ends.
// The client finds any failure to echo.

const echoBufferSize = 1024

// runCallbacks runs a new loop on which setUp has registered callbacks.
func (w *worker) runCallbacks(setUp func(*loop.Loop)) {
	l := testutil.Must(loop.New())
	setUp(l)
	w.check(l.Run(context.Background()))
}

func (w *worker) listen(l *loop.Loop, opts ...loopnet.Option) *loopnet.Listener {
	ln := testutil.Must(loopnet.New(l).Listen("tcp", loopback, opts...))
	w.send(ln.Addr().String())
	return ln
}

func (w *worker) listenNet() net.Listener {
	ln := testutil.Must(net.Listen("tcp", loopback))
	w.send(ln.Addr().String())
	return ln
}

// serveGoroutines is Listener.Serve for package net.
func serveGoroutines(ln net.Listener, handle func(net.Conn)) {
	for {
		c := testutil.Must(ln.Accept())
		go func() {
			defer c.Close()
			handle(c)
		}()
	}
}

// An echoService has a method for each implementation of a TCP echo server.
type echoService struct {
	bufferSize int  // for each goroutine or task
	once       bool // the server closes the connection after its first reply
	tls        bool
}

var smallEcho = echoService{bufferSize: echoBufferSize}

func serverTLS() *tls.Config {
	config, _ := testcert.Configs("127.0.0.1")
	return config
}

func (s echoService) listen(w *worker, l *loop.Loop) *loopnet.Listener {
	if s.tls {
		return w.listen(l, loopnet.WithTLS(serverTLS()))
	}
	return w.listen(l)
}

func (s echoService) callbacks(w *worker) {
	w.runCallbacks(func(l *loop.Loop) {
		s.listen(w, l).OnAccept(func(c *loopnet.Conn) {
			if s.once {
				c.OnData(func(data []byte) int {
					_ = c.Send(data)
					c.Close()
					return len(data)
				})
				return
			}
			c.OnData(func(data []byte) int {
				_ = c.Send(data)
				return len(data)
			})
		})
	})
}

func (s echoService) tasks(w *worker) {
	w.onLoop(func(t *loop.Task, l *loop.Loop) {
		w.check(s.listen(w, l).Serve(t, func(_ *loop.Task, c *loopnet.Conn) error {
			s.echoBlocking(c)
			return nil
		}))
	})
}

func (s echoService) net(w *worker) {
	ln := w.listenNet()
	if s.tls {
		ln = tls.NewListener(ln, serverTLS())
	}
	serveGoroutines(ln, s.echoBlocking)
}

// echoBlocking avoids io.Copy, which would give package net a 32 KiB buffer or a pipe to splice through.
func (s echoService) echoBlocking(c net.Conn) {
	buf := make([]byte, s.bufferSize)
	for {
		n, err := c.Read(buf)
		if err == nil {
			_, err = c.Write(buf[:n])
		}
		if err != nil || s.once {
			return
		}
	}
}

func (s echoService) gnet(w *worker) {
	handler := &gnetEcho{w: w}
	if s.once {
		handler.afterReply = gnet.Close
	}
	w.check(gnet.Run(handler, "tcp://"+loopback))
}

type gnetEcho struct {
	gnet.BuiltinEventEngine
	w          *worker
	afterReply gnet.Action
}

func (e *gnetEcho) OnBoot(engine gnet.Engine) gnet.Action {
	e.w.send(boundAddress(testutil.Must(engine.Dup())))
	return gnet.None
}

func (e *gnetEcho) OnTraffic(c gnet.Conn) gnet.Action {
	data, _ := c.Next(-1)
	_, _ = c.Write(data)
	return e.afterReply
}

// serveEpoll is the floor: two system calls for an echo, and no buffering of output.
func serveEpoll(w *worker) {
	e, listener := testutil.Must(newEpoll()), testutil.Must(newSocket())
	w.check(unix.Bind(listener, sockaddr(netip.MustParseAddrPort(loopback))))
	w.check(unix.Listen(listener, unix.SOMAXCONN))
	w.check(e.add(listener, listener))
	w.send(boundAddress(listener))
	buf := make([]byte, echoBufferSize)
	for {
		for _, event := range testutil.Must(e.wait(-1)) {
			if fd := int(event.Fd); fd == listener {
				conn, _, err := unix.Accept(listener)
				w.check(err)
				w.check(e.add(conn, conn))
			} else if n, _ := transfer(unix.SYS_RECVFROM, fd, buf); n == 0 || sendAll(fd, buf[:n]) != nil {
				w.check(unix.Close(fd))
			}
		}
	}
}

func boundAddress(fd int) netip.AddrPort {
	addr := testutil.Must(unix.Getsockname(fd)).(*unix.SockaddrInet4)
	return netip.AddrPortFrom(netip.AddrFrom4(addr.Addr), uint16(addr.Port))
}
