package loopsim_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
	"github.com/tickloop/tickloop/loopsync"
)

func runPrivateLoop() error {
	return loop.Run(context.Background(), func(*loop.Task) error { return nil })
}

func TestAHostCannotMakeALoop(t *testing.T) {
	for name, plant := range map[string]func(l *loop.Loop, fn func()){
		"task":     func(_ *loop.Loop, fn func()) { fn() },
		"callback": (*loop.Loop).CallSoon,
		"job": func(l *loop.Loop, fn func()) {
			loop.Offload(l, func(context.Context) (int, error) { fn(); return 0, nil })
		},
		"close": func(l *loop.Loop, fn func()) { l.OnClose(func() error { fn(); return nil }) },
	} {
		t.Run(name, func(t *testing.T) {
			var err error
			run(t, steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
				plant(task.Loop(), func() { err = runPrivateLoop() })
				return nil
			}), sleepFor(time.Second))
			testutil.Contains(t, err, `host "server"`, "looppool")
		})
	}
}

func TestOthersMayMakeLoopsWhileAWorldRuns(t *testing.T) {
	w := loopsim.New(1)
	w.Invariant(runPrivateLoop)
	run(t, w, func(*loop.Task, *loopnet.Network) (err error) {
		testutil.OnGoroutine(func() { err = runPrivateLoop() }) // as a parallel test would
		return err
	})
}

// belongings are the things of one host that another might reach through a shared variable.
type belongings struct {
	loop     *loop.Loop
	timer    *loop.Timer
	network  *loopnet.Network
	listener *loopnet.Listener
	conn     *loopnet.Conn
	packets  *loopnet.PacketConn
	file     *loopfs.File
	event    loopsync.Event
	queue    *loopsync.Chan[int]
}

func (b *belongings) make(task *loop.Task, n *loopnet.Network) error {
	b.loop, b.network, b.queue = task.Loop(), n, loopsync.NewChan[int](1)
	b.timer = b.loop.CallLater(time.Hour, func() {})
	b.listener = testutil.Must(n.Listen("tcp", ":7"))
	b.conn = testutil.Must(n.Dial(task, "tcp", "localhost:7"))
	b.packets = testutil.Must(n.ListenPacket("udp", ":7"))
	b.file = testutil.Must(loopfs.Create(task, "file"))
	b.loop.Go(b.event.Wait)
	b.loop.Go(func(task *loop.Task) error { return testutil.Second(b.queue.Recv(task)) })
	return nil
}

var touches = map[string]func(*belongings){
	"Loop.CallSoon":        func(b *belongings) { b.loop.CallSoon(func() {}) },
	"Loop.Go":              func(b *belongings) { b.loop.Go(func(*loop.Task) error { return nil }) },
	"Timer.Cancel":         func(b *belongings) { b.timer.Cancel() },
	"Network.Listen":       func(b *belongings) { _, _ = b.network.Listen("tcp", ":8") },
	"Network.DialAsync":    func(b *belongings) { b.network.DialAsync("tcp", "localhost:7") },
	"Listener.OnAccept":    func(b *belongings) { b.listener.OnAccept(func(*loopnet.Conn) {}) },
	"Listener.Close":       func(b *belongings) { _ = b.listener.Close() },
	"Conn.Send":            func(b *belongings) { _ = b.conn.Send([]byte("x")) },
	"Conn.Read":            func(b *belongings) { _ = readByte(b.conn) },
	"Conn.Write":           func(b *belongings) { _, _ = b.conn.Write([]byte("x")) },
	"Conn.SetDeadline":     func(b *belongings) { _ = b.conn.SetDeadline(time.Time{}) },
	"Conn.SetIdleTimeout":  func(b *belongings) { b.conn.SetIdleTimeout(0) },
	"Listener.SetDeadline": func(b *belongings) { _ = b.listener.SetDeadline(time.Time{}) },
	"Conn.OnData":          func(b *belongings) { b.conn.OnData(nil) },
	"Conn.PauseReading":    func(b *belongings) { b.conn.PauseReading() },
	"Conn.Buffered":        func(b *belongings) { b.conn.Buffered() },
	"Conn.Close":           func(b *belongings) { _ = b.conn.Close() },
	"PacketConn.SendTo":    func(b *belongings) { _ = b.packets.SendTo(nil, &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 7}) },
	"PacketConn.OnPacket":  func(b *belongings) { b.packets.OnPacket(nil) },
	"File.Sync":            func(b *belongings) { _ = b.file.Sync() },
	"File.Close":           func(b *belongings) { _ = b.file.Close() },
	"Event.Set":            func(b *belongings) { b.event.Set() },
	"Chan.TrySend":         func(b *belongings) { _ = b.queue.TrySend(1) },
}

// afterASecond returns a host's main that calls fn once every other host has set itself up.
func afterASecond(fn func()) hostFunc {
	return func(task *loop.Task, _ *loopnet.Network) error {
		task.Loop().CallLater(time.Second, fn)
		return task.Sleep(time.Minute)
	}
}

func TestAHostCannotTouchAnother(t *testing.T) {
	for name, touch := range touches {
		t.Run(name, func(t *testing.T) {
			var b belongings
			w := steadyWorld(b.make)
			w.Host("other", afterASecond(func() { touch(&b) }))
			testutil.Contains(t, w.Run(sleepFor(time.Minute)), `host "other" made a call that belongs to the loop of host "server"`, "over the network")
		})
	}
}

func TestAHostCannotCloseAnothersLoop(t *testing.T) {
	var b belongings
	w := steadyWorld(b.make)
	w.Host("other", afterASecond(func() { _ = b.loop.Close() }))
	testutil.Contains(t, w.Run(sleepFor(time.Minute)), `host "other" made a call that belongs to the loop of host "server"`)
}

func TestAHelperJobCannotTouchItsLoop(t *testing.T) {
	err := steadyWorld(func(task *loop.Task, _ *loopnet.Network) error {
		return testutil.Second(loop.Offload(task.Loop(), func(context.Context) (int, error) {
			task.Loop().CallSoon(func() {})
			return 0, nil
		}).Await(task))
	}).Run(sleepFor(time.Second))
	testutil.Contains(t, err, `host "server"`, "Loop.Post")
}

func TestAGoroutineTouchesAHostOnlyThroughDo(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		var b belongings
		w.Host("server", b.make)
		runGoroutine(t, w, func(context.Context, *loopstd.Net) error {
			time.Sleep(time.Second)
			for _, touch := range touches {
				w.Do(func() { touch(&b) })
			}
			time.Sleep(time.Second)
			testutil.Panics(t, "Loop.Post", func() { b.loop.CallSoon(func() {}) })
			return nil
		})
	})
}

func TestWhoMayTouchAnotherHost(t *testing.T) {
	for name, touch := range touches {
		t.Run(name, func(t *testing.T) {
			var byScript, byInvariant, ofClient belongings
			run(t, steadyWorld(byScript.make), afterASecond(func() { touch(&byScript) }))

			w, once := steadyWorld(byInvariant.make), sync.OnceFunc(func() { touch(&byInvariant) })
			w.Invariant(func() error {
				if byInvariant.file != nil {
					once()
				}
				return nil
			})
			run(t, w, sleepFor(time.Second))

			run(t, steadyWorld(afterASecond(func() { touch(&ofClient) })), func(task *loop.Task, n *loopnet.Network) error {
				testutil.Check(t, ofClient.make(task, n))
				return task.Sleep(time.Minute)
			})
		})
	}
}

func TestAHostMayCauseFaults(t *testing.T) {
	for seed := range uint64(10) {
		var b belongings
		w := loopsim.New(seed)
		w.Host("server", func(task *loop.Task, n *loopnet.Network) error {
			if seed == 0 {
				return b.make(task, n)
			}
			return serve(func(task *loop.Task, _ *loopnet.Conn) error { return task.Park() })(task, n)
		})
		w.Host("chaos", func(task *loop.Task, n *loopnet.Network) error {
			for _, fault := range []func(string){w.Crash, w.Kill, w.Restart, func(name string) { w.ResetConns("chaos", name) }} {
				sleep(task, time.Second)
				dial(task, n)
				fault("server")
				w.Restart("server")
			}
			w.Host("late", idle)
			if seed == 0 {
				return nil
			}
			return w.Storm(task, time.Minute, loopsim.UsualFaults, "server", "late")
		})
		run(t, w, sleepFor(time.Hour))
	}
}
