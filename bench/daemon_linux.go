package main

import (
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

const (
	bulkSize        = 64 << 10
	tasksWithOSFile = taskStyle + " with an os.File"
)

// daemonBenchmarks measures the server's CPU for the kinds of work that daemons do, with package net as the client.
func daemonBenchmarks() []benchmark {
	const channelPeer = "package `net`, a goroutine and a channel each"
	versus := func(work, ours, peer string, target, aim float64) row {
		c := comparison{work: "server CPU per " + work, ours: ours, peer: peer, unit: nanoseconds}
		if target > 0 {
			c.target, c.aim = []goal{ratioAtMost(target)}, []goal{ratioAtMost(aim)}
		}
		return c
	}
	// bothStyles sets callbacks and tasks against package net. Only callbacks have goals.
	bothStyles := func(name, work string, load workload, s echoService, target, aim float64) benchmark {
		return load.benchmark(name,
			[]server{{callbackStyle, s.callbacks}, {netPeer, s.net}, {taskStyle, s.tasks}},
			versus(work+", callbacks", callbackStyle, netPeer, target, aim),
			versus(work+", tasks", taskStyle, netPeer, 0, 0))
	}
	shortLived := func(name, work string, s echoService, target, aim float64) benchmark {
		return connectEachTime(16, s.once).benchmark(name,
			[]server{{gnetPeer, s.gnet}, {callbackStyle, s.callbacks}, {netPeer, s.net}, {taskStyle, s.tasks}},
			versus(work+", callbacks", callbackStyle, gnetPeer, target, aim),
			versus(work+", tasks", taskStyle, netPeer, target, aim))
	}
	download := func(name, sizeText string, file servedFile, loopfsTarget, osTarget, aim float64) benchmark {
		work := "cached " + sizeText + " file sent, 4 clients, from "
		return eachClient(4, file.downloads).benchmark(name,
			[]server{{taskStyle, file.serveLoopfs}, {netPeer, file.serveNet}, {tasksWithOSFile, file.serveOS}},
			versus(work+"a `loopfs.File`", taskStyle, netPeer, loopfsTarget, aim),
			versus(work+"an `os.File`", tasksWithOSFile, netPeer, osTarget, aim))
	}
	return append([]benchmark{
		eachClient(4, proxiedStreams).benchmark("proxy",
			[]server{{taskStyle, serveProxyTasks}, {netPeer, serveProxyNet}},
			versus("MiB through a TCP proxy, 4 streams; the peer uses `io.Copy`", taskStyle, netPeer, 1.15, 0.85)),
		download("serve-file", "8 MiB", 8<<20, 1.15, 1.05, 0.9),
		download("serve-small-file", "64 KiB", 64<<10, 0, 0, 0),
		bothStyles("echo-one", "64-byte echo, one connection", echoes(dialTCP, 1, messageSize), smallEcho, 0, 0),
		bothStyles("echo-bulk", "64 KiB echo, 16 connections", echoes(dialTCP, 16, bulkSize), echoService{bufferSize: bulkSize}, 1, 0.9),
		shortLived("accept", "accept, 64-byte echo and close by the client", smallEcho, 1, 0.9),
		shortLived("accept-close", "accept, 64-byte echo and close by the server", echoService{bufferSize: echoBufferSize, once: true}, 0, 0),
		echoes(dialUDP, 64, messageSize).benchmark("udp",
			[]server{{callbackStyle, udpEcho.callbacks}, {netPeer, udpEcho.net}, {taskStyle, serveUDPTasks}},
			versus("64-byte UDP echo, 64 clients, callbacks", callbackStyle, netPeer, 0.95, 0.8),
			versus("64-byte UDP echo, 64 clients, tasks", taskStyle, netPeer, 0, 0)),
		workload(broadcasts).benchmark("broadcast",
			[]server{{netPeer, serveBroadcastNet}, {callbackStyle, serveBroadcastCallbacks}, {channelPeer, serveBroadcastChannels}},
			versus("64-byte message to 256 subscribers; the peer writes to each in turn", callbackStyle, netPeer, 0.9, 0.8),
			versus("64-byte message to 256 subscribers; no subscriber can hold up the peer", callbackStyle, channelPeer, 0.9, 0.8)),
		bothStyles("tls", "64-byte TLS echo, 256 connections", echoes(dialTLS, 256, messageSize), echoService{bufferSize: echoBufferSize, tls: true}, 0.95, 0.85),
		bothStyles("tls-bulk", "64 KiB TLS echo, 16 connections", echoes(dialTLS, 16, bulkSize), echoService{bufferSize: bulkSize, tls: true}, 1, 0.85),
	}, udpBenchmarks()...)
}

// A server is one side's implementation of a service.
type server struct {
	name  string
	serve func(*worker)
}

// A workload connects its clients to the server at w.Server. It returns a function for
// each client, which has the server do one unit of work and checks the result.
type workload func(w *worker) []func() error

// benchmark puts the load on each of the servers. It comes from a process of its own on the client's core.
func (load workload) benchmark(name string, servers []server, rows ...row) benchmark {
	b := benchmark{name: name, table: peersTable, rows: rows}
	for _, s := range servers {
		side := echoSide(s.name, s.serve, runClients)
		serve := side.work
		side.work = func(w *worker) {
			if w.Server == "" {
				serve(w)
			} else {
				load.measure(w)
			}
		}
		b.sides = append(b.sides, side)
	}
	return b
}

func runClients(j job, s echoServer) (float64, error) {
	j.Server, j.ServerPID, j.Profile = s.addr.String(), s.cmd.Process.Pid, ""
	got, err := collect(j) // the process inherits this thread's core
	return got[cost], err
}

// measure sends the server's CPU time for one unit of work.
func (load workload) measure(w *worker) {
	clients, window := load(w), size(w.job, time.Second, 5*time.Millisecond)
	_, err := runAll(clients, window/5)
	w.check(err)
	var units int
	used, err := cpuUsedBy(testutil.Must(os.FindProcess(w.ServerPID)), func() (err error) {
		units, err = runAll(clients, window)
		return err
	})
	w.check(err)
	w.send(sample{cost: float64(used) / float64(units)})
}

// runAll calls each client again and again for d, and at least once. It returns how many calls it made.
func runAll(clients []func() error, d time.Duration) (units int, err error) {
	var (
		running sync.WaitGroup
		stop    atomic.Bool
		calls   atomic.Int64
	)
	failures := make(chan error, len(clients))
	time.AfterFunc(d, func() { stop.Store(true) })
	for _, client := range clients {
		running.Go(func() {
			for more := true; more; more = !stop.Load() {
				if err := client(); err != nil {
					failures <- err
					return
				}
				calls.Add(1)
			}
		})
	}
	running.Wait()
	close(failures)
	return int(calls.Load()), <-failures
}
