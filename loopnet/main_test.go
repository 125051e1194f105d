package loopnet_test

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// flood is more than the kernel's buffers hold on loopback.
const flood = 12 << 20

var serverTLS, clientTLS = testcert.Configs("127.0.0.1", "localhost")

// A transport is one way to connect two ends.
type transport struct {
	name, network, address string
	tls                    bool
}

var (
	tcp     = transport{"tcp", "tcp", "127.0.0.1:0", false}
	tlsTCP  = transport{"tls", "tcp", "127.0.0.1:0", true}
	streams = []transport{tcp, {"unix", "unix", "", false}, tlsTCP}
)

// A rig is what a test has on its main task.
type rig struct {
	*testing.T
	transport
	task   *loop.Task
	loop   *loop.Loop
	net    *loopnet.Network
	events testutil.Events
	errors []error // those given to the error handler

	simulated bool
}

func newRig(t *testing.T, task *loop.Task, tr transport) *rig {
	return &rig{T: t, transport: tr, task: task, loop: task.Loop(), net: loopnet.New(task.Loop())}
}

func exactClock() loop.Option {
	return loop.WithClock(loop.NewFakeClock(loop.Autojump(), loop.Grace(0)))
}

// onKernel runs test on real sockets and virtual time, with no grace period.
func onKernel(t *testing.T, tr transport, test func(*rig)) {
	t.Helper()
	looptest.Run(t, func(task *loop.Task) error {
		test(newRig(t, task, tr))
		return nil
	}, exactClock())
}

// inWorld runs test on one host of a simulated world.
func inWorld(t *testing.T, tr transport, test func(*rig)) {
	t.Helper()
	testutil.Check(t, loopsim.New(1).Run(func(task *loop.Task, _ *loopnet.Network) error {
		r := newRig(t, task, tr)
		r.simulated = true
		test(r)
		return nil
	}))
}

// onBoth runs test on the real network and on the simulated one.
func onBoth(t *testing.T, tr transport, test func(*rig)) {
	t.Run("real", func(t *testing.T) { onKernel(t, tr, test) })
	t.Run("simulated", func(t *testing.T) { inWorld(t, tr, test) })
}

// onStreams is onBoth for each kind of byte stream.
func onStreams(t *testing.T, test func(*rig)) {
	for _, tr := range streams {
		t.Run(tr.name, func(t *testing.T) { onBoth(t, tr, test) })
	}
}

// socketPath is short, since a Unix address holds about 100 bytes.
func (r *rig) socketPath() string {
	dir := testutil.Must(os.MkdirTemp("", ""))
	r.Cleanup(func() { testutil.Check(r, os.RemoveAll(dir)) })
	return filepath.Join(dir, "s")
}

func (r *rig) collectErrors() loopnet.Option {
	return loopnet.WithErrorHandler(func(err error) { r.errors = append(r.errors, err) })
}

// theError returns the one error that was reported.
func (r *rig) theError() error {
	r.Helper()
	if len(r.errors) != 1 {
		r.Fatalf("reported errors: got %v, want one", r.errors)
	}
	return r.errors[0]
}

func (r *rig) listen(opts ...loopnet.Option) *loopnet.Listener {
	address := r.address
	if address == "" {
		address = r.socketPath()
	}
	defaults := []loopnet.Option{r.collectErrors()}
	if r.tls {
		defaults = append(defaults, loopnet.WithTLS(serverTLS))
	}
	return testutil.Must(r.net.Listen(r.network, address, append(defaults, opts...)...))
}

func (r *rig) dial(ln *loopnet.Listener, opts ...loopnet.Option) *loopnet.Conn {
	defaults := []loopnet.Option{r.collectErrors()}
	if r.tls {
		named := clientTLS.Clone()
		if r.network == "unix" { // its address has no host
			named.ServerName = "localhost"
		}
		defaults = append(defaults, loopnet.WithTLS(named))
	}
	return testutil.Must(r.net.Dial(r.loop.Current(), r.network, ln.Addr().String(), append(defaults, opts...)...))
}

// pair gives opts to both ends.
func (r *rig) pair(opts ...loopnet.Option) (dialled, accepted *loopnet.Conn) {
	ln := r.listen(opts...)
	defer ln.Close()
	dialled = r.dial(ln, opts...)
	return dialled, testutil.Must(ln.AcceptConn())
}

func (r *rig) check(err error) {
	r.Helper()
	testutil.Check(r, err)
}

func (r *rig) sleep(d time.Duration) { r.check(r.loop.Current().Sleep(d)) }

// rest lets all that is on its way arrive.
func (r *rig) rest() { r.sleep(time.Second) }

func (r *rig) send(c *loopnet.Conn, text string) {
	r.Helper()
	r.check(c.Send([]byte(text)))
}

// expect reads want from c.
func (r *rig) expect(c io.Reader, want string) {
	r.Helper()
	got := make([]byte, len(want))
	r.check(testutil.Second(io.ReadFull(c, got)))
	testutil.Equal(r, string(got), want)
}

// expectAll reads want and then an EOF from c.
func (r *rig) expectAll(c io.Reader, want string) {
	r.Helper()
	got, err := io.ReadAll(c)
	if string(got) != want || err != nil {
		r.Errorf("read %d bytes (%.40q) and error %v, want %d bytes (%.40q)", len(got), got, err, len(want), want)
	}
}

func readError(c io.Reader) error { return testutil.Second(c.Read(make([]byte, 1))) }

// closeOf returns a future for c's OnClose.
func (r *rig) closeOf(c *loopnet.Conn) *loop.Future[struct{}] {
	f, settle := loop.NewPromise[struct{}](r.loop)
	c.OnClose(func(err error) {
		if f.Ready() {
			r.Error("OnClose was called twice")
		}
		settle(struct{}{}, err)
	})
	return f
}

func (r *rig) await(f *loop.Future[struct{}]) error { return testutil.Second(f.Await(r.task)) }

// start runs fn on a task whose error stays in the future.
func (r *rig) start(fn func(*loop.Task) error) *loop.Future[struct{}] {
	return loop.Spawn(r.loop, func(t *loop.Task) (struct{}, error) { return struct{}{}, fn(t) })
}

func echo(c *loopnet.Conn) {
	c.OnData(func(data []byte) int {
		_ = c.Send(data) // a failure reaches OnClose
		return len(data)
	})
}

// noise is flood bytes in which a loss or a repeat would show.
var noise = func() string {
	p := make([]byte, flood)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return string(p)
}()

// overflow is more than a sender's socket takes, and overflowUnix the same for a Unix stream or a world.
var overflow, overflowUnix = noise[:6<<20], noise[:3<<19]

// excess returns more than a sender's socket takes: all of noise, or with -short just enough for r's transport.
func (r *rig) excess() string {
	if r.network == "tcp" && !r.simulated {
		return testutil.Scaled(noise, overflow)
	}
	return testutil.Scaled(noise, overflowUnix)
}
