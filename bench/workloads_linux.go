package main

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

// replyTimeout turns a reply that never comes into a failure.
const replyTimeout = 30 * time.Second

func dialTCP(address string) (net.Conn, error) { return net.Dial("tcp", address) }
func dialUDP(address string) (net.Conn, error) { return net.Dial("udp", address) }

// dialTLS takes any certificate, since the server has just made its own.
func dialTLS(address string) (net.Conn, error) {
	return tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true})
}

// connect opens a connection that lasts as long as the process.
func (w *worker) connect(dial func(string) (net.Conn, error)) net.Conn {
	c := testutil.Must(dial(w.Server))
	w.check(c.SetDeadline(time.Now().Add(replyTimeout)))
	return c
}

// randomBytes returns the same bytes for the same seed, in any process.
func randomBytes(n, seed int) []byte {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(p) // it cannot fail
	return p
}

// expectBytes reads len(want) bytes through buf, and fails unless they are want.
func expectBytes(r io.Reader, want, buf []byte) error {
	for offset := 0; offset < len(want); {
		n, err := r.Read(buf[:min(len(buf), len(want)-offset)])
		if err != nil {
			return fmt.Errorf("after %d of %d bytes: %w", offset, len(want), err)
		}
		if !bytes.HasPrefix(want[offset:], buf[:n]) {
			return fmt.Errorf("the %d bytes at offset %d are not those that were sent", n, offset)
		}
		offset += n
	}
	return nil
}

// A message is one client's request. It differs from those of the others, and changes with each send.
type message struct{ data, reply []byte }

func newMessage(size, client int) message {
	return message{randomBytes(size, client), make([]byte, size)}
}

func (m message) sendNext(c net.Conn) error {
	binary.LittleEndian.PutUint64(m.data, binary.LittleEndian.Uint64(m.data)+1)
	_, err := c.Write(m.data)
	return err
}

func (m message) echo(c net.Conn) error {
	if err := m.sendNext(c); err != nil {
		return err
	}
	return expectBytes(c, m.data, m.reply)
}

// eachClient makes n clients, or two under -quick.
func eachClient(n int, newClient func(w *worker, index int) func() error) workload {
	return func(w *worker) (clients []func() error) {
		for i := range size(w.job, n, min(n, 2)) {
			clients = append(clients, newClient(w, i))
		}
		return clients
	}
}

// echoes keeps one message in flight on each connection.
func echoes(dial func(string) (net.Conn, error), conns, size int) workload {
	return eachClient(conns, func(w *worker, i int) func() error {
		c, m := w.connect(dial), newMessage(size, i)
		return func() error { return m.echo(c) }
	})
}

// connectEachTime makes a new connection for each echo.
func connectEachTime(clients int, serverCloses bool) workload {
	return eachClient(clients, func(w *worker, i int) func() error {
		m := newMessage(messageSize, i)
		return func() error {
			c, err := dialTCP(w.Server)
			if err != nil {
				return err
			}
			err = m.echo(c)
			if err == nil && serverCloses {
				if n, end := c.Read(m.reply); end != io.EOF {
					err = errors.Join(fmt.Errorf("got %d more bytes in place of an EOF", n), end)
				}
			}
			return errors.Join(err, c.Close())
		}
	})
}

// broadcasts has the first subscriber publish a message, and waits until all of them have it.
func broadcasts(w *worker) []func() error {
	subscribers, m := make([]net.Conn, size(w.job, 256, 4)), newMessage(messageSize, 0)
	for i := range subscribers {
		subscribers[i] = w.connect(dialTCP)
		w.check(expectBytes(subscribers[i], []byte(welcome), m.reply))
	}
	return []func() error{func() error {
		err := m.sendNext(subscribers[0])
		for i := 0; i < len(subscribers) && err == nil; i++ {
			err = expectBytes(subscribers[i], m.data, m.reply)
		}
		return err
	}}
}
