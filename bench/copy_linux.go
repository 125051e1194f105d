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

func (w *worker) servedContent() []byte { return randomBytes(size(w.job, 8<<20, bulkSize), 0) }

// downloads sends one byte to ask for the file. A unit of work is the whole of it.
func downloads(w *worker, _ int) func() error {
	c, want, buf := w.connect(dialTCP), w.servedContent(), make([]byte, copyReadSize)
	return func() error {
		if _, err := c.Write([]byte{'?'}); err != nil {
			return err
		}
		return expectBytes(c, want, buf)
	}
}

// writeServedFile returns the name of a new file, which the kernel has cached.
func (w *worker) writeServedFile() string {
	name := filepath.Join(w.TempDir(), "served")
	w.check(os.WriteFile(name, w.servedContent(), 0o600))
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

// serveFileTasks returns a server that opens its file with open.
func serveFileTasks[F io.ReadCloser](open func(*loop.Task, string) (F, error)) func(*worker) {
	return func(w *worker) {
		name := w.writeServedFile()
		w.onLoop(func(t *loop.Task, l *loop.Loop) {
			w.check(w.listen(l).Serve(t, func(t *loop.Task, c *loopnet.Conn) error {
				sendOnRequest(c, func() io.ReadCloser { return testutil.Must(open(t, name)) }, loopnet.Copy)
				return nil
			}))
		})
	}
}

var (
	serveLoopfsFile = serveFileTasks(loopfs.Open)
	serveOSFile     = serveFileTasks(func(_ *loop.Task, name string) (*os.File, error) { return os.Open(name) })
)

func serveFileNet(w *worker) {
	name := w.writeServedFile()
	serveGoroutines(w.listenNet(), func(c net.Conn) {
		sendOnRequest(c, func() io.ReadCloser { return testutil.Must(os.Open(name)) }, io.Copy)
	})
}
