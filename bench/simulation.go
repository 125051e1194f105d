package main

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

const (
	beatPeriod = 50 * time.Millisecond
	beatPort   = 7000
	neighbours = 4 // whom each host beats to, so that five hosts are a full mesh

	wholeRun     figure = "whole run"
	deliveryRate figure = "deliveries a second"
)

var simulationTable = &table{
	title: "Simulation",
	note: "Every 50 ms each host sends a datagram to the next four. Simulated links take 1 to 5 ms, and booting is counted. " +
		"On real sockets the hosts share one loop, under autojump with `Grace(0)`, for five virtual minutes.",
	columns: comparisonColumns,
}

func simulationBenchmarks() []benchmark {
	simulated := func(name string, hosts int, span time.Duration) side {
		return side{name: name, ours: true, work: func(w *worker) { beatInWorld(w, hosts, span) }}
	}
	const realSockets, few, some, many = "real sockets", "5 hosts", "50 hosts", "500 hosts"
	return []benchmark{{
		name:  "sim-hour",
		table: simulationTable,
		sides: []side{simulated(ourSide, 5, time.Hour), {name: realSockets, work: beatOnLoopback}},
		rows: []row{
			comparison{work: "five hosts for an hour", figure: wholeRun, unit: nanoseconds,
				target: []goal{atMost(float64(2*time.Second), nanoseconds)}},
			comparison{work: "deliveries", figure: deliveryRate, peer: realSockets, unit: perSecond,
				target: []goal{atLeast(1e6, perSecond)}},
		},
	}, {
		name:  "sim-hosts",
		table: simulationTable,
		sides: []side{ // equal numbers of deliveries
			simulated(few, 5, 1000*time.Second), simulated(some, 50, 100*time.Second), simulated(many, 500, 10*time.Second),
		},
		rows: []row{
			comparison{work: "a delivery among " + few, ours: few, unit: nanoseconds},
			comparison{work: "a delivery among " + some, ours: some, peer: few, unit: nanoseconds, target: []goal{ratioAtMost(2)}},
			comparison{work: "a delivery among " + many, ours: many, peer: few, unit: nanoseconds, target: []goal{ratioAtMost(2)}},
		},
	}, {
		name:  "sim-start",
		table: simulationTable,
		sides: []side{{name: ourSide, ours: true, work: runEmptyWorlds}},
		rows:  []row{comparison{work: "making, running and ending a world with one idle host", unit: nanoseconds}},
	}}
}

func runEmptyWorlds(w *worker) {
	worlds, started := size(w.job, 10_000, 10), 0
	main := func(*loop.Task, *loopnet.Network) error {
		started++
		return nil
	}
	each := timeEach(worlds, func() {
		for seed := range worlds {
			world := loopsim.New(uint64(seed))
			world.Host("server", main)
			w.check(world.Run(main))
		}
	})
	w.expect("hosts started", started, 2*worlds)
	w.send(sample{cost: each})
}

var heartbeat = []byte("still here")

// A cluster is the program that runs on both networks.
type cluster struct {
	*worker
	hosts, beats, heard int
}

func newCluster(w *worker, hosts int, span time.Duration) *cluster {
	return &cluster{worker: w, hosts: hosts, beats: size(w.job, int(span/beatPeriod), 10)}
}

// join makes a host of pc, which finds the others through address.
func (c *cluster) join(l *loop.Loop, pc *loopnet.PacketConn, host int, address func(host int) net.Addr) {
	var peers [neighbours]net.Addr
	for i := range peers {
		peers[i] = address((host + 1 + i) % c.hosts)
	}
	pc.OnPacket(func(data []byte, _ net.Addr) {
		if !bytes.Equal(data, heartbeat) {
			c.Fatalf("got %q, want %q", data, heartbeat)
		}
		c.heard++
	})
	left := c.beats
	var ticker *loop.Timer
	ticker = l.CallEvery(beatPeriod, loop.Burst, func() {
		for _, peer := range peers {
			c.check(pc.SendTo(heartbeat, peer))
		}
		left--
		if left == 0 {
			ticker.Cancel()
		}
	})
}

// await sleeps until well after the last beat.
func (c *cluster) await(t *loop.Task) error {
	return t.Sleep(time.Duration(c.beats)*beatPeriod + time.Second)
}

// measure times run, booting included.
func (c *cluster) measure(run func()) {
	deliveries := c.hosts * neighbours * c.beats
	each := timeEach(deliveries, run)
	c.expect("heartbeats heard", c.heard, deliveries)
	c.send(sample{cost: each, deliveryRate: float64(time.Second) / each, wholeRun: each * float64(deliveries)})
}

func beatInWorld(w *worker, hosts int, span time.Duration) {
	c := newCluster(w, hosts, span)
	name := func(host int) string { return fmt.Sprint("host", host) }
	c.measure(func() {
		world := loopsim.New(1)
		for host := range hosts {
			world.Host(name(host), func(t *loop.Task, n *loopnet.Network) error {
				pc := testutil.Must(n.ListenPacket("udp", fmt.Sprint(":", beatPort)))
				c.join(t.Loop(), pc, host, func(peer int) net.Addr {
					return net.UDPAddrFromAddrPort(netip.AddrPortFrom(testutil.Must(n.LookupHost(t, name(peer)))[0], beatPort))
				})
				return nil
			})
		}
		w.check(world.Run(func(t *loop.Task, _ *loopnet.Network) error { return c.await(t) }))
	})
}

func beatOnLoopback(w *worker) {
	c := newCluster(w, 5, 5*time.Minute)
	c.measure(func() {
		w.onLoop(func(t *loop.Task, l *loop.Loop) {
			n, sockets := loopnet.New(l), make([]*loopnet.PacketConn, c.hosts)
			for host := range sockets {
				sockets[host] = testutil.Must(n.ListenPacket("udp", loopback))
			}
			for host, pc := range sockets {
				c.join(l, pc, host, func(peer int) net.Addr { return sockets[peer].LocalAddr() })
			}
			w.check(c.await(t))
		}, autojump(loop.Grace(0)))
	})
}
