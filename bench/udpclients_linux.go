package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/testutil"
)

const (
	datagramsInFlight = 32
	burstDatagramSize = 1200 // as in QUIC
)

// udpBenchmarks measures the datagram servers that have many requests waiting at once.
func udpBenchmarks() []benchmark {
	versusNet := func(name, work string, load workload, s udpService, target, aim float64) benchmark {
		return load.benchmark(name, []server{{callbackStyle, s.callbacks}, {netPeer, s.net}}, comparison{
			work: "server CPU per " + work, ours: callbackStyle, peer: netPeer, unit: nanoseconds,
			target: []goal{ratioAtMost(target)}, aim: []goal{ratioAtMost(aim)},
		})
	}
	oneSize := func(*rand.Rand) int { return messageSize }
	dnsSizes := func(r *rand.Rand) int { return 40 + r.IntN(473) }
	return []benchmark{
		versusNet("udp-bursts", "burst of 32 datagrams of 1,200 bytes from a GSO sender, and one acknowledgement",
			eachClient(2, segmentedBursts), newAcknowledger, 0.5, 0.33),
		versusNet("udp-window", "64-byte UDP echo, 32 sent at a time", datagramWindow(datagramsInFlight, oneSize), udpEcho, 0.75, 0.65),
		versusNet("udp-dns", "UDP echo of 40 to 512 bytes, 32 sent at a time", datagramWindow(datagramsInFlight, dnsSizes), udpEcho, 0.85, 0.77),
		versusNet("udp-sliding", "64-byte UDP echo, 32 in flight and one sent for each reply", datagramWindow(1, oneSize), udpEcho, 0.75, 0.65),
	}
}

// datagramWindow takes step replies, checks their order, sizes and bytes, and then fills the window again.
func datagramWindow(step int, nextSize func(*rand.Rand) int) workload {
	return eachClient(1, func(w *worker, _ int) func() error {
		c, sizes := w.connect(dialUDP), rand.New(rand.NewPCG(1, 2))
		window, reply := make([][]byte, datagramsInFlight), make([]byte, datagramBufferSize)
		for slot := range window {
			window[slot] = randomBytes(datagramBufferSize, slot)
		}
		var sent, answered uint64
		return func() error {
			for ; answered%uint64(step) == 0 && sent < answered+datagramsInFlight; sent++ {
				request := window[sent%datagramsInFlight][:nextSize(sizes)]
				window[sent%datagramsInFlight] = request
				binary.LittleEndian.PutUint64(request, sent)
				if _, err := c.Write(request); err != nil {
					return err
				}
			}
			oldest := window[answered%datagramsInFlight]
			answered++
			n, err := c.Read(reply)
			if err == nil && !bytes.Equal(reply[:n], oldest) {
				err = fmt.Errorf("a reply of %d bytes is not the oldest request, of %d", n, len(oldest))
			}
			return err
		}
	})
}

// segmentedBursts has the kernel cut each write into datagrams, and waits for the acknowledgement of the last.
func segmentedBursts(w *worker, i int) func() error {
	c := w.connect(dialUDP)
	w.check(testutil.Must(c.(*net.UDPConn).SyscallConn()).Control(func(fd uintptr) {
		w.check(unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_SEGMENT, burstDatagramSize))
	}))
	burst, reply := randomBytes(datagramsInFlight*burstDatagramSize, i), make([]byte, 8)
	var count uint64
	return func() error {
		for offset := 0; offset < len(burst); offset += burstDatagramSize {
			count++
			burst[offset] = byte(i)
			binary.LittleEndian.PutUint64(burst[offset+1:], count)
		}
		if _, err := c.Write(burst); err != nil {
			return err
		}
		return expectBytes(c, binary.LittleEndian.AppendUint64(nil, count), reply)
	}
}
