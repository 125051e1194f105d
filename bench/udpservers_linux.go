package main

import (
	"net"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func (w *worker) listenUDP(l *loop.Loop) *loopnet.PacketConn {
	pc := testutil.Must(loopnet.New(l).ListenPacket("udp", loopback))
	w.send(pc.LocalAddr().String())
	return pc
}

func serveUDPCallbacks(w *worker) {
	w.runCallbacks(func(l *loop.Loop) {
		pc := w.listenUDP(l)
		pc.OnPacket(func(data []byte, from net.Addr) { w.check(pc.SendTo(data, from)) })
	})
}

func serveUDPTasks(w *worker) {
	w.onLoop(func(_ *loop.Task, l *loop.Loop) {
		pc, buf := w.listenUDP(l), make([]byte, echoBufferSize)
		for {
			n, from, err := pc.ReadFrom(buf)
			if err == nil {
				_, err = pc.WriteTo(buf[:n], from)
			}
			w.check(err)
		}
	})
}

// serveUDPNet uses the calls of package net that allocate nothing.
func serveUDPNet(w *worker) {
	pc, buf := testutil.Must(net.ListenPacket("udp", loopback)).(*net.UDPConn), make([]byte, echoBufferSize)
	w.send(pc.LocalAddr().String())
	for {
		n, from, err := pc.ReadFromUDPAddrPort(buf)
		if err == nil {
			_, err = pc.WriteToUDPAddrPort(buf[:n], from)
		}
		w.check(err)
	}
}
