package main

import (
	"encoding/binary"
	"fmt"
	"net"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const datagramBufferSize = 2048

// A udpService makes the function that returns the reply to a datagram, or nil for none.
type udpService func(*worker) func(request []byte) []byte

var udpEcho udpService = func(*worker) func([]byte) []byte {
	return func(request []byte) []byte { return request }
}

// newAcknowledger checks that each sender's datagrams come whole and in order, and answers the last of each burst.
func newAcknowledger(w *worker) func([]byte) []byte {
	var counts [256]uint64 // by sender
	return func(request []byte) []byte {
		count, number := &counts[request[0]], request[1:9]
		*count++
		if len(request) != burstDatagramSize || binary.LittleEndian.Uint64(number) != *count {
			w.check(fmt.Errorf("datagram %d has %d bytes and the number %x", *count, len(request), number))
		}
		if *count%datagramsInFlight != 0 {
			return nil
		}
		return number
	}
}

func (w *worker) listenUDP(l *loop.Loop) *loopnet.PacketConn {
	pc := testutil.Must(loopnet.New(l).ListenPacket("udp", loopback))
	w.send(pc.LocalAddr().String())
	return pc
}

func (s udpService) callbacks(w *worker) {
	w.runCallbacks(func(l *loop.Loop) {
		pc, answer := w.listenUDP(l), s(w)
		pc.OnPacket(func(data []byte, from net.Addr) {
			if reply := answer(data); reply != nil {
				w.check(pc.SendTo(reply, from))
			}
		})
	})
}

func serveUDPTasks(w *worker) {
	w.onLoop(func(_ *loop.Task, l *loop.Loop) {
		pc, buf := w.listenUDP(l), make([]byte, datagramBufferSize)
		for {
			n, from, err := pc.ReadFrom(buf)
			if err == nil {
				_, err = pc.WriteTo(buf[:n], from)
			}
			w.check(err)
		}
	})
}

// net uses the calls of package net that allocate nothing.
func (s udpService) net(w *worker) {
	pc, buf := testutil.Must(net.ListenPacket("udp", loopback)).(*net.UDPConn), make([]byte, datagramBufferSize)
	w.send(pc.LocalAddr().String())
	for answer := s(w); ; {
		n, from, err := pc.ReadFromUDPAddrPort(buf)
		w.check(err)
		if reply := answer(buf[:n]); reply != nil {
			w.check(testutil.Second(pc.WriteToUDPAddrPort(reply, from)))
		}
	}
}
