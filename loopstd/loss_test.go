package loopstd_test

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
)

// These tests check that what a wrapper has taken arrives, or that somebody is told of its loss.

func needLinuxMessages(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems have no unixpacket, or only small messages")
	}
}

func writeMessagesAndClose(t *testing.T, c net.Conn, count int) {
	for i := range count {
		testutil.Must(c.Write([]byte{byte(i)}))
	}
	testutil.Check(t, c.Close())
}

func wantMessages(t *testing.T, c net.Conn, count int) {
	p := make([]byte, 2)
	for i := range count {
		if n, err := c.Read(p); err != nil || n != 1 || p[0] != byte(i) {
			t.Errorf("message %d is %v, with error %v", i, p[:n], err)
			return
		}
	}
	testutil.Equal(t, testutil.Second(c.Read(p)), io.EOF)
}

func TestMessagesWrittenBeforeCloseArrive(t *testing.T) {
	needLinuxMessages(t)
	withNet(t, onRealSockets, func(t *testing.T, n *loopstd.Net) {
		a, b := (&probe{Net: n, t: t, dir: socketDir(t)}).pair("unixpacket")
		defer b.Close()
		writeMessagesAndClose(t, a, 5000)
		wantMessages(t, b, 5000)
	})
}

// sendToOutside runs a loop whose wrapper writes to a listener of package net, and returns the loop's error.
func sendToOutside(t *testing.T, closeTimeout time.Duration, write, read func(net.Conn)) error {
	needLinuxMessages(t)
	ln := testutil.Must(net.Listen("unixpacket", filepath.Join(socketDir(t), "s")))
	defer ln.Close()
	written, peer := make(chan struct{}), make(chan net.Conn)
	go func() {
		c := testutil.Must(ln.Accept())
		<-written
		read(c)
		peer <- c
	}()
	defer func() { (<-peer).Close() }()
	return loop.Run(t.Context(), func(task *loop.Task) error {
		defer close(written)
		return loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
			write(testutil.Must(n.DialContext(ctx, "unixpacket", ln.Addr().String())))
			return nil
		})
	}, loop.WithClock(loop.NewFakeClock()), loop.WithCloseTimeout(closeTimeout))
}

func TestAClosingLoopSendsMessagesOrCountsThem(t *testing.T) {
	write := func(c net.Conn) { writeMessagesAndClose(t, c, 5000) }
	testutil.Check(t, sendToOutside(t, time.Minute, write, func(c net.Conn) { wantMessages(t, c, 5000) }))
	testutil.Contains(t, sendToOutside(t, 20*time.Millisecond, write, func(net.Conn) {}), "loopstd: dropped", "messages")
}

func TestAMessageThatTheKernelRefusesIsReportedAfterClose(t *testing.T) {
	write := func(c net.Conn) {
		testutil.Must(c.Write(make([]byte, 15<<20)))
		c.Close()
	}
	testutil.ErrorIs(t, sendToOutside(t, time.Minute, write, func(net.Conn) {}), syscall.EMSGSIZE)
}

func TestLargeUnixMessagesArriveWhole(t *testing.T) {
	needLinuxMessages(t)
	withNet(t, onRealSockets, func(t *testing.T, n *loopstd.Net) {
		p := &probe{Net: n, t: t, dir: socketDir(t)}
		dialled, accepted := p.pair("unixpacket")
		bound := testutil.Must(n.ListenPacket("unixgram", p.address("unixgram"))).(net.Conn)
		sender := testutil.Must(n.DialContext(t.Context(), "unixgram", p.address("unixgram")))
		const size = 100_000
		for _, ends := range [][2]net.Conn{{dialled, accepted}, {accepted, dialled}, {sender, bound}} {
			defer ends[0].Close()
			testutil.Must(ends[0].Write(make([]byte, size)))
			testutil.Equal(t, testutil.Must(ends[1].Read(make([]byte, 2*size))), size)
		}
	})
}

func TestAStreamThatCloseGivesUpOnEndsInAnError(t *testing.T) {
	withNet(t, inWorld, func(t *testing.T, n *loopstd.Net) {
		a, b := pair(t, n)
		testutil.Must(a.Write(make([]byte, 16<<20)))
		a.Close()
		time.Sleep(2 * time.Hour)
		testutil.ErrorIs(t, testutil.Second(io.Copy(io.Discard, b)), syscall.ECONNRESET)
	})
}

func TestADeadlineFailsEveryWaitingWrite(t *testing.T) {
	withNet(t, inWorld, func(t *testing.T, n *loopstd.Net) {
		a, _ := pair(t, n)
		testutil.Check(t, a.SetWriteDeadline(time.Now().Add(time.Minute)))
		data, results := make([]byte, 32<<20), make(chan error)
		for range 3 {
			go func() { results <- testutil.Second(a.Write(data)) }()
		}
		for range 3 {
			testutil.ErrorIs(t, <-results, os.ErrDeadlineExceeded)
		}
	})
}

func TestWhatWriteTookOutlivesItsProcess(t *testing.T) {
	const size = 3 << 20
	for name, end := range map[string]func(*loopsim.World, *loop.Loop){
		"Kill": func(w *loopsim.World, _ *loop.Loop) { w.Kill("server") },
		"Stop": func(_ *loopsim.World, server *loop.Loop) { server.Stop() },
	} {
		for _, closes := range []bool{true, false} {
			t.Run(name, func(t *testing.T) {
				w := loopsim.New(1)
				w.Bubble(t, func(t *testing.T) {
					var server *loop.Loop
					w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
						server = task.Loop()
						return loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
							c := testutil.Must(testutil.Must(n.Listen("tcp", ":80")).Accept())
							testutil.Must(c.Write(make([]byte, size)))
							if closes {
								c.Close()
							}
							<-ctx.Done()
							return nil
						})
					})
					testutil.Check(t, w.Run(func(task *loop.Task, network *loopnet.Network) error {
						testutil.Check(t, task.Sleep(time.Second))
						c := testutil.Must(network.Dial(task, "tcp", "server:80"))
						c.PauseReading()
						testutil.Check(t, task.Sleep(time.Second))
						end(w, server)
						testutil.Check(t, task.Sleep(time.Second))
						c.ResumeReading()
						got, err := io.ReadAll(c)
						testutil.Equal(t, len(got), size)
						return err
					}))
				})
			})
		}
	}
}

// A real Unix stream has no reset, so its peer would take a part for the whole.
func TestClosingAUnixStreamWithInputUnreadLosesNoOutput(t *testing.T) {
	const size = 3 << 20
	onVirtualTime(t, func(t *testing.T, task *loop.Task) error {
		return loopstd.Run(task, func(_ context.Context, n *loopstd.Net) error {
			a, b := (&probe{Net: n, t: t, dir: socketDir(t)}).pair("unix")
			defer b.Close()
			testutil.Must(b.Write([]byte("unread")))
			time.Sleep(time.Second)
			testutil.Must(a.Write(make([]byte, size)))
			testutil.Check(t, a.Close())
			time.Sleep(time.Second)
			got, err := io.Copy(io.Discard, b)
			testutil.Equal(t, got, size)
			if strings.HasSuffix(t.Name(), "/world") {
				testutil.ErrorIs(t, err, syscall.ECONNRESET)
			}
			return nil
		})
	})
}

func TestBytesThatAStuckPeerNeverTookAreLogged(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	ln := testutil.Must(net.Listen("unix", filepath.Join(socketDir(t), "s")))
	defer ln.Close()
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		return loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
			c := testutil.Must(n.DialContext(ctx, "unix", ln.Addr().String()))
			testutil.Must(c.Write(make([]byte, 3<<20)))
			return c.Close()
		})
	}, loop.WithClock(loop.NewFakeClock()), loop.WithCloseTimeout(20*time.Millisecond)))
	testutil.Contains(t, &logged, "bytes unsent")
}

func TestAResetOfAUnixPacketConnectionReachesReadAtEitherEnd(t *testing.T) {
	needLinuxMessages(t)
	withNet(t, inBubble, func(t *testing.T, n *loopstd.Net) {
		for _, accepted := range []bool{false, true} {
			peer, c := (&probe{Net: n, t: t, dir: socketDir(t)}).pair("unixpacket")
			if !accepted {
				peer, c = c, peer
			}
			defer c.Close()
			for range 2 { // the peer's wrapper stops reading after the first round
				for range 14 {
					testutil.Must(c.Write(make([]byte, 100_000)))
				}
				time.Sleep(time.Second)
			}
			testutil.Check(t, peer.Close())
			testutil.ErrorIs(t, testutil.Second(c.Read(make([]byte, 1))), syscall.ECONNRESET)
		}
	})
}
