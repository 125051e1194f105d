package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	messageSize = 64
	echoTimeout = 20_000 // milliseconds
)

// An echoClient keeps one message in flight on each connection, and checks every reply.
type echoClient struct {
	epoll *epoll
	conns []echoConn
	sent  uint64
}

type echoConn struct {
	fd      int
	message [messageSize]byte
	echoed  int // bytes of message
}

func dialEcho(addr netip.AddrPort, conns int) (*echoClient, error) {
	e, err := newEpoll()
	if err != nil {
		return nil, err
	}
	c := &echoClient{epoll: e}
	for range conns {
		if err := c.dial(addr); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

func (c *echoClient) dial(addr netip.AddrPort) error {
	fd, err := newSocket()
	if err != nil {
		return err
	}
	c.conns = append(c.conns, echoConn{fd: fd})
	if err := unix.Connect(fd, sockaddr(addr)); err != nil {
		return os.NewSyscallError("connect", err)
	}
	return c.epoll.add(fd, len(c.conns)-1)
}

func (c *echoClient) close() {
	for _, conn := range c.conns {
		_ = unix.Close(conn.fd)
	}
	_ = unix.Close(c.epoll.fd)
}

// run sends for d, at least once on each connection, and returns when every message is back.
func (c *echoClient) run(d time.Duration) (echoes int, err error) {
	start := time.Now()
	for i := range c.conns {
		if err := c.send(&c.conns[i]); err != nil {
			return 0, err
		}
	}
	for inFlight := len(c.conns); inFlight > 0; {
		events, err := c.epoll.wait(echoTimeout)
		if len(events) == 0 {
			return 0, errors.Join(err, fmt.Errorf("%d messages were never echoed", inFlight))
		}
		more := time.Since(start) < d
		for _, event := range events {
			conn := &c.conns[event.Fd]
			if err := conn.receive(); err != nil {
				return 0, err
			}
			if conn.echoed < messageSize {
				continue
			}
			echoes++
			if !more {
				inFlight--
			} else if err := c.send(conn); err != nil {
				return 0, err
			}
		}
	}
	return echoes, nil
}

// send sends a message that no other resembles.
func (c *echoClient) send(conn *echoConn) error {
	c.sent++
	for i := 0; i < messageSize; i += 8 {
		binary.LittleEndian.PutUint64(conn.message[i:], c.sent<<8|uint64(i))
	}
	conn.echoed = 0
	return sendAll(conn.fd, conn.message[:])
}

func (conn *echoConn) receive() error {
	var buf [2 * messageSize]byte
	n, err := transfer(unix.SYS_RECVFROM, conn.fd, buf[:])
	switch {
	case err != nil:
		return os.NewSyscallError("recvfrom", err)
	case n == 0:
		return io.ErrUnexpectedEOF
	case !bytes.HasPrefix(conn.message[conn.echoed:], buf[:n]):
		return fmt.Errorf("got the echo %q, want %q", string(buf[:n]), conn.message[conn.echoed:])
	}
	conn.echoed += n
	return nil
}
