package main

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
)

// This file has the servers that copy in the kernel, and their clients.

const (
	streamBlockSize = 1 << 20
	copyReadSize    = 256 << 10 // of the clients' reads
)

// proxiedStreams sends bytes without end through the proxy, to a listener of its own. A unit of work is one block.
func proxiedStreams(w *worker, i int) func() error {
	backend := testutil.Must(net.Listen("tcp", loopback))
	defer backend.Close()
	w.check(backend.(*net.TCPListener).SetDeadline(time.Now().Add(replyTimeout)))
	sender := w.connect(dialTCP)
	w.check(binary.Write(sender, binary.BigEndian, backend.Addr().(*net.TCPAddr).AddrPort().Port()))
	receiver := testutil.Must(backend.Accept())
	block, buf := randomBytes(size(w.job, streamBlockSize, bulkSize), i), make([]byte, copyReadSize)
	go func() {
		defer sender.Close() // so that the receiver notices a failure
		for err := error(nil); err == nil; {
			_, err = sender.Write(block)
		}
	}()
	return func() error { return expectBytes(receiver, block, buf) }
}

// readBackend reads the port on this host that a client of the proxy asks for.
func (w *worker) readBackend(client io.Reader) string {
	var port uint16
	w.check(binary.Read(client, binary.BigEndian, &port))
	return netip.AddrPortFrom(netip.MustParseAddrPort(loopback).Addr(), port).String()
}

func serveProxyTasks(w *worker) {
	w.onLoop(func(t *loop.Task, l *loop.Loop) {
		w.check(w.listen(l).Serve(t, func(t *loop.Task, client *loopnet.Conn) error {
			backend := testutil.Must(loopnet.New(l).Dial(t, "tcp", w.readBackend(client)))
			defer backend.Close()
			l.Go(func(*loop.Task) error {
				_, _ = loopnet.Copy(client, backend)
				return nil
			})
			_, _ = loopnet.Copy(backend, client)
			return nil
		}))
	})
}

func serveProxyNet(w *worker) {
	serveGoroutines(w.listenNet(), func(client net.Conn) {
		backend := testutil.Must(dialTCP(w.readBackend(client)))
		defer backend.Close()
		go func() { _, _ = io.Copy(client, backend) }()
		_, _ = io.Copy(backend, client)
	})
}

// A servedFile is the size of the file that a server sends.
type servedFile int

func (s servedFile) content(w *worker) []byte { return randomBytes(size(w.job, int(s), bulkSize), 0) }

// downloads sends one byte to ask for the file. A unit of work is the whole of it.
func (s servedFile) downloads(w *worker, _ int) func() error {
	c, want, buf := w.connect(dialTCP), s.content(w), make([]byte, copyReadSize)
	return func() error {
		if _, err := c.Write([]byte{'?'}); err != nil {
			return err
		}
		return expectBytes(c, want, buf)
	}
}

// write returns the name of a new file, which the kernel has cached.
func (s servedFile) write(w *worker) string {
	name := filepath.Join(w.TempDir(), "served")
	w.check(os.WriteFile(name, s.content(w), 0o600))
	return name
}

// sendOnRequest opens the file anew and copies it to c for each byte that comes from c.
func sendOnRequest(c net.Conn, open func() io.ReadCloser, copyAll func(io.Writer, io.Reader) (int64, error)) {
	request := make([]byte, 1)
	for _, err := c.Read(request); err == nil; _, err = c.Read(request) {
		f := open()
		_, _ = copyAll(c, f)
		f.Close()
	}
}

// serveTasks opens the file with open.
func (s servedFile) serveTasks(w *worker, open func(*loop.Task, string) io.ReadCloser) {
	name := s.write(w)
	w.onLoop(func(t *loop.Task, l *loop.Loop) {
		w.check(w.listen(l).Serve(t, func(t *loop.Task, c *loopnet.Conn) error {
			sendOnRequest(c, func() io.ReadCloser { return open(t, name) }, loopnet.Copy)
			return nil
		}))
	})
}

func (s servedFile) serveLoopfs(w *worker) {
	s.serveTasks(w, func(t *loop.Task, name string) io.ReadCloser { return testutil.Must(loopfs.Open(t, name)) })
}

func (s servedFile) serveOS(w *worker) {
	s.serveTasks(w, func(_ *loop.Task, name string) io.ReadCloser { return testutil.Must(os.Open(name)) })
}

func (s servedFile) serveNet(w *worker) {
	name := s.write(w)
	serveGoroutines(w.listenNet(), func(c net.Conn) {
		sendOnRequest(c, func() io.ReadCloser { return testutil.Must(os.Open(name)) }, io.Copy)
	})
}
