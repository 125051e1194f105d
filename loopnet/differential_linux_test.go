package loopnet_test

// The differential test runs random programs on the two ends of a connection, in a
// world, on real sockets with both clocks, and on package net. All must see the same
// bytes and errors. It is for Linux because a world gives Linux's errors.
//
// For a longer search: go test ./loopnet -run Differential -programs 5000

import (
	"cmp"
	"crypto/tls"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

var programCount = flag.Uint64("programs", 0, "how many random programs the differential test runs on each transport (default 60, or 12 with -short)")

// realTimeLimit is how long a run on real time waits for what a world has seen.
const realTimeLimit = 10 * time.Second

// A style is how one end of a connection is driven.
type style string

const (
	tasks           style = "tasks"
	tasksAndOnClose style = "tasks with OnClose"
	callbacks       style = "callbacks"
	callbacksAndEOF style = "callbacks with OnEOF"
)

// An action is a call that ends a round.
type action string

const (
	doNothing    action = ""
	doPause      action = "PauseReading"
	doResume     action = "ResumeReading"
	doCloseWrite action = "CloseWrite"
	doClose      action = "Close"
	doAbort      action = "Abort"
)

// In a round, one end makes some writes and then an action. The sleep after it lets all effects arrive.
type round struct {
	end    int
	writes []int // their sizes
	action action
	sleep  time.Duration
}

type program struct {
	seed   uint64
	styles [2]style
	rounds []round
}

// newProgram leaves out what is a race even between two runs on one kernel: a
// result that depends on the size of a buffer, or on how soon a reset comes back.
func newProgram(seed uint64) program {
	const smallestBuffer, tlsRecord = 40_000, 16 << 10
	dice := rand.New(rand.NewPCG(seed, 0))
	p := program{seed: seed}
	for i := range p.styles {
		p.styles[i] = []style{tasks, tasks, tasks, tasksAndOnClose, callbacks, callbacksAndEOF}[dice.IntN(6)]
	}
	actions := []action{doNothing, doNothing, doNothing, doPause, doPause, doResume, doCloseWrite, doClose, doAbort}
	var paused, mayBeClosed [2]bool
	var unread [2]int
	for range 2 + dice.IntN(10) {
		r := round{end: dice.IntN(2), action: actions[dice.IntN(len(actions))], sleep: time.Second << dice.IntN(7)}
		peer, writes := 1-r.end, dice.IntN(3)
		if mayBeClosed[peer] { // one call at a time
			writes = 0
			if r.action == doNothing {
				writes = 1
			}
		}
		for range writes {
			size := 1 + dice.IntN(1<<dice.IntN(16))
			if mayBeClosed[peer] {
				size = min(size, tlsRecord) // so that crypto/tls makes one system call
			}
			if !paused[peer] && !mayBeClosed[peer] && r.action != doAbort && dice.IntN(20) == 0 {
				size = dice.IntN(1500_000)
			} else {
				unread[peer] += size
				if unread[peer] > smallestBuffer {
					size = 1
				}
			}
			r.writes = append(r.writes, size)
		}
		switch r.action {
		case doPause, doResume:
			paused[r.end] = r.action == doPause
		case doCloseWrite:
			mayBeClosed[peer] = true // an EOF may close a connection in callback style
		case doClose, doAbort:
			mayBeClosed = [2]bool{true, true}
		}
		p.rounds = append(p.rounds, r)
	}
	p.rounds = append(p.rounds, round{0, nil, doResume, time.Second}, round{1, nil, doResume, time.Second})
	return p
}

// An outcome is all that one end has seen so far.
type outcome struct {
	received int
	corrupt  bool
	inputEnd string // how the reads ended, or "EOF" after OnEOF
	writes   string // the result of each
	onClose  string
}

func (o *outcome) receive(data []byte) {
	o.corrupt = o.corrupt || !strings.HasPrefix(noise[o.received:], string(data))
	o.received += len(data)
}

// A history has the outcomes of both ends after each round.
type history [][2]outcome

// classify reduces an error to what a program would test for.
func classify(err error) string {
	var errno syscall.Errno
	switch {
	case err == nil:
		return "ok"
	case errors.As(err, &errno):
		return errno.Error()
	case errors.Is(err, net.ErrClosed):
		return "closed"
	default:
		return err.Error()
	}
}

// An endpoint is one end of a connection that runs a program.
type endpoint struct {
	outcome
	written int
	write   func([]byte) error
	actions map[action]func()
}

func (e *endpoint) play(r round) {
	for _, size := range r.writes {
		err := e.write([]byte(noise[e.written:][:size]))
		e.writes += classify(err) + ";"
		if err == nil {
			e.written += size
		}
	}
	if r.action != doNothing {
		e.actions[r.action]()
	}
}

func (r *rig) newEndpoint(c *loopnet.Conn, s style) *endpoint {
	e := &endpoint{write: c.Send, actions: map[action]func(){
		doPause: c.PauseReading, doResume: c.ResumeReading, doAbort: c.Abort,
		doCloseWrite: func() { _ = c.CloseWrite() }, // a failure shows in the other results
		doClose:      func() { c.Close() },
	}}
	if s != tasks {
		c.OnClose(func(err error) { e.onClose = classify(err) })
	}
	if s == tasks || s == tasksAndOnClose {
		e.write = func(p []byte) error { return testutil.Second(c.Write(p)) }
		r.loop.Go(func(*loop.Task) error {
			for p := make([]byte, 32<<10); e.inputEnd == ""; {
				n, err := c.Read(p)
				e.receive(p[:n])
				if err != nil {
					e.inputEnd = classify(err)
				}
			}
			return nil
		})
		return e
	}
	c.OnData(func(data []byte) int {
		e.receive(data)
		return len(data)
	})
	if s == callbacksAndEOF {
		c.OnEOF(func() { e.inputEnd = "EOF" })
	}
	return e
}

// run calls settle in place of the sleep of each round.
func (p program) run(r *rig, settle func(i int, current func() [2]outcome)) (h history) {
	a, b := r.pair()
	ends := [2]*endpoint{r.newEndpoint(a, p.styles[0]), r.newEndpoint(b, p.styles[1])}
	current := func() [2]outcome { return [2]outcome{ends[0].outcome, ends[1].outcome} }
	r.check(r.task.Settle())
	for i, round := range p.rounds {
		ends[round.end].play(round)
		settle(i, current)
		h = append(h, current())
	}
	a.Abort()
	b.Abort()
	return h
}

func (p program) inWorld(t *testing.T, tr transport) (h history) {
	testutil.Check(t, loopsim.New(p.seed).Run(func(task *loop.Task, _ *loopnet.Network) error {
		r := newRig(t, task, tr)
		h = p.run(r, func(i int, _ func() [2]outcome) { r.sleep(p.rounds[i].sleep) })
		return nil
	}))
	return h
}

// onFakeClock also returns how many sockets were open after each round.
func (p program) onFakeClock(t *testing.T, tr transport) (h history, sockets []int) {
	onKernel(t, tr, func(r *rig) {
		h = p.run(r, func(i int, _ func() [2]outcome) {
			r.sleep(p.rounds[i].sleep)
			sockets = append(sockets, r.loop.Stats().Watches)
		})
	})
	return h, sockets
}

// onRealClock ends each round once the expected state is reached. Whatever comes after that shows in the next.
func (p program) onRealClock(t *testing.T, tr transport, want history, sockets []int) (h history) {
	onRealClock(t, tr, func(r *rig) {
		limit := time.Now().Add(realTimeLimit)
		h = p.run(r, func(i int, current func() [2]outcome) {
			for done := false; !done; {
				r.sleep(time.Millisecond)
				r.check(r.task.Settle())
				done = current() == want[i] && r.loop.Stats().Watches == sockets[i] || time.Now().After(limit)
			}
		})
	})
	return h
}

// A netEndpoint does with package net what a Conn in task style does.
//
// It copies the two ways in which a Conn differs on purpose. Close discards unread
// input, which would cause a reset. And a reset, which the kernel reports only once,
// is remembered: a Write that meets it does not turn it into an EOF for Read.
type netEndpoint struct {
	endpoint
	conn           net.Conn
	paused, closed bool
	writeErr       error
}

// A netSocket is a *net.TCPConn or a *net.UnixConn.
type netSocket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

func newNetEndpoint(socket netSocket, conn net.Conn) *netEndpoint {
	e := &netEndpoint{conn: conn}
	halfClosed := false
	closeWrite := func() {
		if secure, ok := conn.(*tls.Conn); ok && e.writeErr == nil {
			e.writeErr = secure.CloseWrite()
		}
		_, halfClosed = socket.CloseWrite(), true
	}
	e.write = func(p []byte) error {
		switch {
		case e.closed:
			return net.ErrClosed
		case e.writeErr != nil:
			return e.writeErr
		case halfClosed:
			return syscall.EPIPE
		}
		_, e.writeErr = conn.Write(p)
		return e.writeErr
	}
	e.actions = map[action]func(){
		doPause:      func() { e.paused = true },
		doResume:     func() { e.paused = false },
		doCloseWrite: closeWrite,
		doClose: func() {
			closeWrite()
			discardUnread(socket)
			socket.Close()
			e.closed = true
		},
		doAbort: func() {
			if tcp, ok := socket.(*net.TCPConn); ok {
				_ = tcp.SetLinger(0) // it fails if the socket is closed already
			}
			socket.Close()
			e.closed = true
		},
	}
	return e
}

func discardUnread(socket syscall.Conn) {
	p := make([]byte, 64<<10)
	_ = testutil.Must(socket.SyscallConn()).Control(func(fd uintptr) { // it fails if the socket is closed already
		for n := 1; n > 0; {
			n, _ = syscall.Read(int(fd), p)
		}
	})
}

// catchUp reads until it has seen as much as want has, and then a moment longer.
func (e *netEndpoint) catchUp(want outcome) {
	for p := make([]byte, 32<<10); e.inputEnd == "" && (!e.paused || e.closed); {
		wait := realTimeLimit
		if e.received >= want.received && want.inputEnd == "" {
			wait = 100 * time.Microsecond
		}
		_ = e.conn.SetReadDeadline(time.Now().Add(wait)) // if it is closed, Read says so
		n, err := e.conn.Read(p)
		e.receive(p[:n])
		var netErr net.Error
		switch {
		case errors.As(err, &netErr) && netErr.Timeout():
			return
		case err == io.EOF && errors.Is(e.writeErr, syscall.ECONNRESET):
			e.inputEnd = classify(syscall.ECONNRESET)
		case err != nil:
			e.inputEnd = classify(err)
		}
	}
}

func (p program) onPackageNet(t *testing.T, tr transport, want history) (h history) {
	address := tr.address
	if address == "" {
		address = (&rig{T: t}).socketPath()
	}
	ln := testutil.Must(net.Listen(tr.network, address))
	defer ln.Close()
	a := testutil.Must(net.Dial(tr.network, ln.Addr().String())).(netSocket)
	defer a.Close()
	b := testutil.Must(ln.Accept()).(netSocket)
	defer b.Close()
	ends := [2]*netEndpoint{newNetEndpoint(a, a), newNetEndpoint(b, b)}
	var concurrent sync.WaitGroup
	if tr.tls {
		clientConfig, serverConfig := clientTLS.Clone(), serverTLS.Clone()
		clientConfig.ServerName = "localhost"
		clientConfig.DynamicRecordSizingDisabled, serverConfig.DynamicRecordSizingDisabled = true, true
		client, server := tls.Client(a, clientConfig), tls.Server(b, serverConfig)
		concurrent.Go(func() { testutil.Equal(t, client.Handshake(), nil) })
		testutil.Equal(t, server.Handshake(), nil)
		concurrent.Wait()
		ends = [2]*netEndpoint{newNetEndpoint(a, client), newNetEndpoint(b, server)}
	}
	for i, r := range p.rounds {
		actor, peer := ends[r.end], ends[1-r.end]
		concurrent.Go(func() { actor.play(r) })
		peer.catchUp(want[i][1-r.end])
		concurrent.Wait()
		actor.catchUp(want[i][r.end])
		h = append(h, [2]outcome{ends[0].outcome, ends[1].outcome})
	}
	return h
}

// agree fails the test at the first round after which got differs from the world's history.
func (p program) agree(t *testing.T, where string, got, world history) bool {
	for i := range got {
		if got[i] != world[i] {
			t.Errorf("seed %d, styles %q, after the rounds %v\n%12s: %+v\n%12s: %+v",
				p.seed, p.styles, p.rounds[:i+1], "in a world", world[i], where, got[i])
			return false
		}
	}
	return true
}

func (p program) check(t *testing.T, tr transport) {
	world := p.inWorld(t, tr)
	if last := world[len(world)-1]; last[0].corrupt || last[1].corrupt {
		t.Errorf("seed %d: the bytes that arrived are not those that were written", p.seed)
	}
	fake, sockets := p.onFakeClock(t, tr)
	if p.agree(t, "fake clock", fake, world) &&
		p.agree(t, "real clock", p.onRealClock(t, tr, world, sockets), world) &&
		p.styles == [2]style{tasks, tasks} {
		p.agree(t, "package net", p.onPackageNet(t, tr, world), world)
	}
}

func TestDifferential(t *testing.T) {
	const workers = 16 // the runs on real time mostly sleep
	programs := cmp.Or(*programCount, testutil.Scaled[uint64](60, 12))
	for _, tr := range append([]transport{tlsUnix}, streams...) {
		t.Run(tr.name, func(t *testing.T) {
			var group sync.WaitGroup
			for first := range uint64(workers) {
				group.Go(func() {
					for seed := first; seed < programs && !t.Failed(); seed += workers {
						newProgram(seed).check(t, tr)
					}
				})
			}
			group.Wait()
		})
	}
}

// onRealClock runs test on real sockets and real time.
func onRealClock(t *testing.T, tr transport, test func(*rig)) {
	t.Helper()
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		test(newRig(t, task, tr))
		return nil
	}))
}
