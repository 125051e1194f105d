package main

import (
	"context"
	"io"
	"net"
	"net/netip"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// Each server sends its address to the parent, and runs until the process ends.
// The client finds any failure to echo.

const echoBufferSize = 1024

func serveCallbacks(w *worker) {
	l := testutil.Must(loop.New())
	ln := testutil.Must(loopnet.New(l).Listen("tcp", loopback))
	ln.OnAccept(func(c *loopnet.Conn) {
		c.OnData(func(data []byte) int {
			_ = c.Send(data)
			return len(data)
		})
	})
	w.send(ln.Addr().String())
	w.check(l.Run(context.Background()))
}

func serveTasks(w *worker) {
	w.onLoop(func(t *loop.Task, l *loop.Loop) {
		ln := testutil.Must(loopnet.New(l).Listen("tcp", loopback))
		w.send(ln.Addr().String())
		w.check(ln.Serve(t, func(_ *loop.Task, c *loopnet.Conn) error {
			echoBlocking(c)
			return nil
		}))
	})
}

func serveNet(w *worker) {
	ln := testutil.Must(net.Listen("tcp", loopback))
	w.send(ln.Addr().String())
	for {
		c := testutil.Must(ln.Accept())
		go func() {
			defer c.Close()
			echoBlocking(c)
		}()
	}
}

// echoBlocking avoids io.Copy, which would give package net a 32 KiB buffer or a pipe to splice through.
func echoBlocking(c io.ReadWriter) {
	buf := make([]byte, echoBufferSize)
	for {
		n, err := c.Read(buf)
		if err == nil {
			_, err = c.Write(buf[:n])
		}
		if err != nil {
			return
		}
	}
}

func serveGnet(w *worker) { w.check(gnet.Run(&gnetEcho{w: w}, "tcp://"+loopback)) }

type gnetEcho struct {
	gnet.BuiltinEventEngine
	w *worker
}

func (e *gnetEcho) OnBoot(engine gnet.Engine) gnet.Action {
	e.w.send(boundAddress(testutil.Must(engine.Dup())))
	return gnet.None
}

func (*gnetEcho) OnTraffic(c gnet.Conn) gnet.Action {
	data, _ := c.Next(-1)
	_, _ = c.Write(data)
	return gnet.None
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
