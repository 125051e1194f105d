package loopnet_test

import (
	"errors"
	"net"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// withRoomForMessages asks for large socket buffers. The system may grant less.
var withRoomForMessages = loopnet.WithControl(func(_, _ string, c syscall.RawConn) error {
	return c.Control(func(fd uintptr) {
		for size := 128 << 10; size <= 2<<20; size += 128 << 10 {
			_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, size)
			_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, size)
		}
	})
})

// messageReceivers each return a connection whose messages are given to got.
var messageReceivers = map[string]func(r *rig, got func([]byte)) *loopnet.Conn{
	"OnPacket": func(r *rig, got func([]byte)) *loopnet.Conn {
		pc := testutil.Must(r.net.ListenPacket("unixgram", r.socketPath(), withRoomForMessages, r.collectErrors()))
		pc.OnPacket(func(data []byte, _ net.Addr) { got(data) })
		return testutil.Must(r.net.Dial(r.task, "unixgram", pc.LocalAddr().String(), withRoomForMessages))
	},
	"OnData": func(r *rig, got func([]byte)) *loopnet.Conn {
		a, b := r.pair(withRoomForMessages)
		b.OnData(func(data []byte) int {
			got(data)
			return len(data)
		})
		return a
	},
	"Select": func(r *rig, got func([]byte)) *loopnet.Conn {
		a, b := r.pair(withRoomForMessages)
		r.loop.Go(func(t *loop.Task) error {
			for p := make([]byte, 2<<20); ; {
				if _, err := t.Select(b); err != nil {
					return err
				}
				if n, err := b.Read(p); err != nil {
					r.errors = append(r.errors, err)
				} else {
					got(p[:n])
				}
			}
		})
		return a
	},
}

func TestLargeUnixMessageIsWholeOrAnError(t *testing.T) {
	for name, connect := range messageReceivers {
		for _, size := range []int{64<<10 + 1, 1 << 20, 1<<20 + 1} {
			t.Run(name+"/"+strconv.Itoa(size), func(t *testing.T) {
				if testutil.Kernel == "darwin" && name != "OnPacket" {
					t.Skip("macOS has no unixpacket")
				}
				onKernel(t, transport{network: "unixpacket"}, func(r *rig) {
					c := connect(r, func(data []byte) { r.events.Add("%d %t", len(data), string(data) == noise[:len(data)]) })
					if err := c.Send([]byte(noise[:size])); errors.Is(err, syscall.EMSGSIZE) {
						t.Log("this system does not allow so large a message")
						return
					}
					r.rest()
					r.send(c, noise[:1])
					r.rest()
					if size > 1<<20 {
						testutil.ErrorIs(r, r.theError(), syscall.EMSGSIZE)
						r.events.Want(r, "1 true")
					} else {
						r.events.Want(r, strconv.Itoa(size)+" true", "1 true")
					}
				})
			})
		}
	}
}

func TestReadIntoNothingWaitsForADatagram(t *testing.T) {
	for _, network := range []string{"udp", "unixgram"} {
		onKernel(t, tcp, func(r *rig) {
			pc := r.bindOn(network)
			read := func() error { _, _, err := pc.ReadFrom(nil); return err }
			testutil.Equal(t, r.task.Timeout(time.Second, read), loop.ErrElapsed)
			r.check(pc.SendTo([]byte("x"), pc.LocalAddr()))
			r.check(read())
			testutil.Equal(t, r.task.Timeout(time.Second, read), loop.ErrElapsed)
		})
	}
}

func TestMissingIPMeansThisHostInTheSocketsFamily(t *testing.T) {
	for network, address := range map[string]string{"udp4": "127.0.0.1:0", "udp6": "[::1]:0"} {
		onBoth(t, tcp, func(r *rig) {
			if !r.simulated && testutil.Kernel != "linux" {
				r.Log("the BSDs differ in where they send a datagram for the wildcard")
				return
			}
			pc, err := r.net.ListenPacket(network, address)
			if err != nil && !r.simulated {
				r.Logf("no %s here: %v", network, err)
				return
			}
			r.check(err)
			for _, ip := range []net.IP{nil, net.IPv4zero} {
				testutil.Must(pc.WriteTo([]byte("x"), &net.UDPAddr{IP: ip, Port: pc.LocalAddr().(*net.UDPAddr).Port}))
				r.check(r.task.Timeout(time.Second, func() error { return readPacket(pc) }))
			}
		})
	}
}
