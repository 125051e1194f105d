package main

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"testing/synctest"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func simulatedStreamBenchmarks() []benchmark {
	echo := func(name, work string, length, count int, target ...goal) benchmark {
		b := duel(name, comparison{work: work, peer: "synctest and net.Pipe", unit: nanoseconds, target: target},
			func(w *worker) { echoInWorld(w, length, size(w.job, count, 3)) },
			func(w *worker) { echoOnPipe(w, length, size(w.job, count, 3)) })
		b.table = simulationTable
		return b
	}
	return []benchmark{
		echo("sim-tcp", "CPU per 64 KiB echoed over TCP between two hosts", 64<<10, 5000, ratioAtMost(4)),
		echo("sim-tcp-small", "the same, of 64 bytes", 64, 50_000),
	}
}

func echoInWorld(w *worker, length, count int) {
	world := loopsim.New(1)
	world.Host("server", func(t *loop.Task, n *loopnet.Network) error {
		return testutil.Must(n.Listen("tcp", ":7")).Serve(t, func(_ *loop.Task, c *loopnet.Conn) error {
			echoMessages(w, c, length)
			return nil
		})
	})
	w.check(world.Run(func(t *loop.Task, n *loopnet.Network) error {
		timeEchoes(w, testutil.Must(n.Dial(t, "tcp", "server:7")), length, count)
		return nil
	}))
}

func echoOnPipe(w *worker, length, count int) {
	synctest.Test(w.T, func(*testing.T) {
		client, server := net.Pipe()
		go echoMessages(w, server, length)
		timeEchoes(w, client, length, count)
	})
}

// echoMessages sends back each whole message, until the client closes c.
func echoMessages(w *worker, c net.Conn, length int) {
	message := make([]byte, length)
	for _, err := io.ReadFull(c, message); err == nil; _, err = io.ReadFull(c, message) {
		w.check(testutil.Second(c.Write(message)))
	}
}

func timeEchoes(w *worker, c net.Conn, length, count int) {
	message, reply := bytes.Repeat([]byte("message."), length/8), make([]byte, length)
	each := w.cpuEach(count, func() {
		for i := range count {
			binary.LittleEndian.PutUint32(message, uint32(i))
			w.check(testutil.Second(c.Write(message)))
			w.check(testutil.Second(io.ReadFull(c, reply)))
			if !bytes.Equal(reply, message) {
				w.Fatalf("reply %d is not what was sent", i)
			}
		}
	})
	w.check(c.Close())
	w.send(sample{cost: each})
}
