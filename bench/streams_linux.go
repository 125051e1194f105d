package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"hash/crc32"
	"io"
	"net"
	"slices"

	"github.com/panjf2000/gnet/v2"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// This file has the services whose cost is in buffering: large frames in, and many small replies out.

func streamBenchmarks() []benchmark {
	versus := func(work, peer string, target, aim float64) row {
		return comparison{
			work: "server CPU per " + work, ours: callbackStyle, peer: peer, unit: nanoseconds,
			target: []goal{ratioAtMost(target)}, aim: []goal{ratioAtMost(aim)},
		}
	}
	framed := func(name, work string, load workload, aim float64) benchmark {
		return load.benchmark(name,
			[]server{{netPeer, serveFramesNet}, {callbackStyle, serveFramesCallbacks}, {gnetPeer, serveFramesGnet}},
			versus(work+"; the peer reads each into one buffer that it keeps", netPeer, 1.1, aim),
			versus(work, gnetPeer, 1.1, aim))
	}
	replying := func(name, work string, s replyService, conns int, target float64) benchmark {
		return s.requests(conns).benchmark(name,
			[]server{{callbackStyle, s.callbacks}, {netPeer, s.net}},
			versus(work, netPeer, target, 1))
	}
	return []benchmark{
		framed("frame-16m", "16 MiB frame that arrives in pieces", frames(1, 16<<20, 1), 0.9),
		framed("frame-1m", "1 MiB frame that arrives in pieces", frames(1, 1<<20, 1), 0.95),
		framed("frame-stream", "8 frames of 600 kB with no pause between them, 4 connections", frames(4, 600_000, 8), 1),
		replying("small-sends", "1,000 `Send`s of 32 bytes, 16 connections; the peer has a 64 KiB `bufio.Writer`",
			replyService{repliesEach: 1000, pipelined: 1}, 16, 1.2),
		replying("tls-pipeline", "16 pipelined 32-byte requests over TLS, 64 connections; the peer uses bufio",
			replyService{repliesEach: 1, pipelined: 16, tls: true}, 64, 1.05),
	}
}

// A frame begins with its size, those four bytes included. The reply is its checksum.
const frameHeaderSize = 4

func frameSize(header []byte) int { return int(binary.BigEndian.Uint32(header)) }

func appendChecksum(reply, frame []byte) []byte {
	return binary.BigEndian.AppendUint32(reply, crc32.ChecksumIEEE(frame))
}

// frames has each client send a burst of frames, and wait for their checksums.
func frames(conns, frameSize, burst int) workload {
	return eachClient(conns, func(w *worker, client int) func() error {
		var request, want []byte
		for i := range burst {
			frame := randomBytes(size(w.job, frameSize, 300_000), client*burst+i)
			binary.BigEndian.PutUint32(frame, uint32(len(frame)))
			request, want = append(request, frame...), appendChecksum(want, frame)
		}
		c, buf := w.connect(dialTCP), make([]byte, len(want))
		return func() error {
			if _, err := c.Write(request); err != nil {
				return err
			}
			return expectBytes(c, want, buf)
		}
	})
}

func serveFramesCallbacks(w *worker) {
	var reply []byte
	w.runCallbacks(func(l *loop.Loop) {
		w.listen(l).OnAccept(func(c *loopnet.Conn) {
			c.OnData(func(data []byte) int {
				if len(data) < frameHeaderSize || len(data) < frameSize(data) {
					return 0
				}
				reply = appendChecksum(reply[:0], data[:frameSize(data)])
				_ = c.Send(reply)
				return frameSize(data)
			})
		})
	})
}

func serveFramesNet(w *worker) {
	serveGoroutines(w.listenNet(), func(c net.Conn) {
		var frame, reply []byte
		header := make([]byte, frameHeaderSize)
		for _, err := io.ReadFull(c, header); err == nil; _, err = io.ReadFull(c, header) {
			if len(frame) != frameSize(header) {
				frame = make([]byte, frameSize(header))
			}
			if _, err := io.ReadFull(c, frame[copy(frame, header):]); err != nil {
				return
			}
			reply = appendChecksum(reply[:0], frame)
			_, _ = c.Write(reply)
		}
	})
}

func serveFramesGnet(w *worker) {
	w.check(gnet.Run(&gnetFrames{gnetEcho: gnetEcho{w: w}}, "tcp://"+loopback))
}

type gnetFrames struct {
	gnetEcho
	reply []byte
}

func (e *gnetFrames) OnTraffic(c gnet.Conn) gnet.Action {
	for {
		header, err := c.Peek(frameHeaderSize)
		if err != nil || c.InboundBuffered() < frameSize(header) {
			return gnet.None
		}
		frame, _ := c.Next(frameSize(header))
		e.reply = appendChecksum(e.reply[:0], frame)
		_, _ = c.Write(e.reply)
	}
}

// smallSize is the size of a replyService's requests and replies.
const smallSize = 32

// A replyService answers a request with copies of it, each in a call of its own.
type replyService struct {
	repliesEach int
	pipelined   int // requests that a client sends at once
	tls         bool
}

func (s replyService) requests(conns int) workload {
	dial := dialTCP
	if s.tls {
		dial = dialTLS
	}
	return eachClient(conns, func(w *worker, i int) func() error {
		c, requests := w.connect(dial), randomBytes(s.pipelined*smallSize, i)
		var want []byte
		for request := range slices.Chunk(requests, smallSize) {
			want = append(want, bytes.Repeat(request, s.repliesEach)...)
		}
		buf := make([]byte, len(want))
		return func() error {
			if _, err := c.Write(requests); err != nil {
				return err
			}
			return expectBytes(c, want, buf)
		}
	})
}

func (s replyService) callbacks(w *worker) {
	w.runCallbacks(func(l *loop.Loop) {
		echoService{tls: s.tls}.listen(w, l).OnAccept(func(c *loopnet.Conn) {
			c.OnData(func(data []byte) int {
				if len(data) < smallSize {
					return 0
				}
				for range s.repliesEach {
					_ = c.Send(data[:smallSize])
				}
				return smallSize
			})
		})
	})
}

func (s replyService) net(w *worker) {
	ln := w.listenNet()
	if s.tls {
		ln = tls.NewListener(ln, serverTLS())
	}
	serveGoroutines(ln, func(c net.Conn) {
		in, out, request := bufio.NewReader(c), bufio.NewWriterSize(c, bulkSize), make([]byte, smallSize)
		for _, err := io.ReadFull(in, request); err == nil; _, err = io.ReadFull(in, request) {
			for range s.repliesEach {
				_, _ = out.Write(request)
			}
			if in.Buffered() == 0 {
				_ = out.Flush()
			}
		}
	})
}
