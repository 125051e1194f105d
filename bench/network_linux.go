package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	callbackStyle = "callbacks"
	taskStyle     = "tasks"
	netPeer       = "package `net`"
	gnetPeer      = "gnet"
	floor         = "bare epoll"
)

func networkBenchmarks() []benchmark {
	const work = "server CPU per 64-byte echo, 256 connections, "
	echo := func(ours, peer string, target, aim []goal) row {
		return comparison{work: work + ours, ours: ours, peer: peer, unit: nanoseconds, target: target, aim: aim}
	}
	return append([]benchmark{{
		name:  "echo",
		table: peersTable,
		sides: []side{
			echoSide(gnetPeer, smallEcho.gnet, echoCPU),
			echoSide(callbackStyle, smallEcho.callbacks, echoCPU),
			echoSide(netPeer, smallEcho.net, echoCPU),
			echoSide(taskStyle, smallEcho.tasks, echoCPU),
			echoSide(floor, serveEpoll, echoCPU),
		},
		rows: []row{
			echo(callbackStyle, gnetPeer, []goal{ratioAtMost(0.92)}, nil),
			echo(callbackStyle, netPeer, []goal{ratioAtMost(0.92)}, nil),
			echo(callbackStyle, floor, nil, []goal{ratioAtMost(1.03)}),
			echo(taskStyle, netPeer, []goal{ratioAtMost(1)}, []goal{ratioAtMost(0.85)}),
		},
	}, {
		name:  "conn-memory",
		table: peersTable,
		sides: []side{echoSide(callbackStyle, smallEcho.callbacks, idleMemory), echoSide(netPeer, smallEcho.net, idleMemory)},
		rows: []row{comparison{
			work: "heap and stack per idle connection, 5,000 of them; the peer has a goroutine and a 1 KiB buffer for each",
			ours: callbackStyle, peer: netPeer, unit: byteCount,
			target: []goal{atMost(512, byteCount), ratioAtMost(0.1)}, aim: []goal{atMost(256, byteCount)},
		}},
	}, redisBenchmark()}, slices.Concat(daemonBenchmarks(), streamBenchmarks(), httpBenchmarks(), poolBenchmarks())...)
}

// An echoServer is a child that has begun to listen.
type echoServer struct {
	*child
	addr netip.AddrPort
}

// echoSide runs serve on the server's core, and measure on the client's.
func echoSide(name string, serve func(*worker), measure func(job, echoServer) (float64, error)) side {
	drive := func(j job) (sample, error) {
		c, err := startChild(j, serverCore.start)
		if err != nil {
			return nil, err
		}
		s, value := echoServer{child: c}, 0.0
		err = c.messages.Decode(&s.addr)
		if err == nil {
			err = clientCore.do(func() (err error) {
				value, err = measure(j, s)
				return err
			})
		}
		return sample{cost: value}, errors.Join(err, c.wait())
	}
	ours := name == callbackStyle || strings.HasPrefix(name, taskStyle)
	return side{name: name, ours: ours, oneProc: true, drive: drive, work: func(w *worker) {
		go serve(w)
		w.answerMemoryRequests()
	}}
}

// answerMemoryRequests sends liveMemory for each byte of input, until the input ends.
func (w *worker) answerMemoryRequests() {
	for request := make([]byte, 1); ; w.send(liveMemory()) {
		if _, err := os.Stdin.Read(request); err != nil {
			return
		}
	}
}

func (s echoServer) memory() (live float64, err error) {
	_, err = fmt.Fprintln(s.stdin)
	if err == nil {
		err = s.messages.Decode(&live)
	}
	return live, err
}

func echoCPU(j job, s echoServer) (float64, error) {
	client, err := dialEcho(s.addr, size(j, 256, 4))
	if err != nil {
		return 0, err
	}
	defer client.close()
	return s.cpuPerReply(j, client)
}

// A loadClient keeps a server busy over its connections.
type loadClient interface {
	// run sends for d, at least once on each connection, and returns when every reply has come.
	run(d time.Duration) (replies int, err error)
	close()
}

func (s echoServer) cpuPerReply(j job, client loadClient) (float64, error) {
	window := size(j, time.Second, 5*time.Millisecond)
	if _, err := client.run(window / 5); err != nil {
		return 0, err
	}
	var replies int
	used, err := cpuUsedBy(s.cmd.Process, func() (err error) {
		replies, err = client.run(window)
		return err
	})
	return float64(used) / float64(replies), err
}

func idleMemory(j job, s echoServer) (float64, error) {
	return s.memoryPerConn(j, func(conns int) (loadClient, error) { return dialEcho(s.addr, conns) })
}

// memoryPerConn has one reply sent on each connection, so that any buffer it keeps is counted.
func (s echoServer) memoryPerConn(j job, dial func(conns int) (loadClient, error)) (float64, error) {
	before, err := s.memory()
	if err != nil {
		return 0, err
	}
	conns := size(j, 5000, 50)
	client, err := dial(conns)
	if err != nil {
		return 0, err
	}
	defer client.close()
	if _, err := client.run(0); err != nil {
		return 0, err
	}
	after, err := s.memory()
	return (after - before) / float64(conns), err
}
