package main

import (
	"io"
	"net"
	"sync"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// Each of these servers sends every message that it gets to all of its connections.

// welcome tells a client that it is subscribed.
const welcome = "+"

func serveBroadcastCallbacks(w *worker) {
	var subscribers []*loopnet.Conn
	w.runCallbacks(func(l *loop.Loop) {
		w.listen(l).OnAccept(func(c *loopnet.Conn) {
			subscribers = append(subscribers, c)
			_ = c.Send([]byte(welcome))
			c.OnData(func(data []byte) int {
				if len(data) < messageSize {
					return 0
				}
				for _, s := range subscribers {
					_ = s.Send(data[:messageSize])
				}
				return messageSize
			})
		})
	})
}

// serveBroadcastNet is the cheapest way with package net, but one slow subscriber would hold up the rest.
func serveBroadcastNet(w *worker) {
	broadcastWith(w, func(c net.Conn) func([]byte) {
		return func(message []byte) { _, _ = c.Write(message) }
	})
}

// serveBroadcastChannels is the usual way: each subscriber has a queue, and a goroutine that writes it.
func serveBroadcastChannels(w *worker) {
	broadcastWith(w, func(c net.Conn) func([]byte) {
		queue := make(chan []byte, 64)
		go func() {
			for message := range queue {
				_, _ = c.Write(message)
			}
		}()
		return func(message []byte) {
			select {
			case queue <- message:
			default:
				c.Close()
			}
		}
	})
}

// broadcastWith calls newSender for each connection, to get the function that sends to it.
func broadcastWith(w *worker, newSender func(net.Conn) func(message []byte)) {
	var (
		mu      sync.Mutex
		senders []func([]byte)
	)
	serveGoroutines(w.listenNet(), func(c net.Conn) {
		send := newSender(c)
		mu.Lock()
		senders = append(senders, send)
		send([]byte(welcome))
		mu.Unlock()
		for {
			message := make([]byte, messageSize)
			if _, err := io.ReadFull(c, message); err != nil {
				return
			}
			mu.Lock()
			for _, send := range senders {
				send(message)
			}
			mu.Unlock()
		}
	})
}
