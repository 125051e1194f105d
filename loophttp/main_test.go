package loophttp_test

import (
	"bufio"
	"io"
	"log"
	"net/http"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

const get = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

var discardLog = log.New(io.Discard, "", 0)

// A rig is a loop on virtual time, with real sockets. Its methods wait on the running task.
type rig struct {
	*testing.T
	task     *loop.Task
	loop     *loop.Loop
	network  *loopnet.Network
	start    time.Time
	reported []error // what reached a listener's error handler
}

func run(t *testing.T, test func(*rig)) {
	t.Helper()
	looptest.Run(t, func(task *loop.Task) error {
		l := task.Loop()
		test(&rig{T: t, task: task, loop: l, network: loopnet.New(l), start: l.Now()})
		return nil
	}, looptest.NoGrace())
}

func (r *rig) elapsed() time.Duration { return r.loop.Since(r.start) }

func (r *rig) sleep(d time.Duration) { testutil.Check(r, r.loop.Current().Sleep(d)) }

func (r *rig) listen(opts ...loopnet.Option) *loopnet.Listener {
	report := loopnet.WithErrorHandler(func(err error) { r.reported = append(r.reported, err) })
	return testutil.Must(r.network.Listen("tcp", "127.0.0.1:0", append(opts, report)...))
}

// serve returns the address of s.
func (r *rig) serve(s *loophttp.Server, opts ...loopnet.Option) string {
	ln := r.listen(opts...)
	r.loop.Go(func(t *loop.Task) error { return s.Serve(t, ln) })
	return ln.Addr().String()
}

func (r *rig) handle(h http.HandlerFunc) string { return r.serve(&loophttp.Server{Handler: h}) }

// script returns the address of a server that is no more than fn.
func (r *rig) script(fn func(*loop.Task, wire)) string {
	ln := r.listen()
	r.loop.Go(func(t *loop.Task) error {
		return ln.Serve(t, func(t *loop.Task, c *loopnet.Conn) error {
			fn(t, wire{c, bufio.NewReader(c)})
			return nil
		})
	})
	return ln.Addr().String()
}

func (r *rig) client() *http.Client {
	return &http.Client{Transport: &loophttp.Transport{Network: r.network}}
}

// A wire is one end of a connection, for raw bytes.
type wire struct {
	*loopnet.Conn
	in *bufio.Reader
}

// send dials and sends text.
func (r *rig) send(address, text string, opts ...loopnet.Option) wire {
	c := testutil.Must(r.network.Dial(r.loop.Current(), "tcp", address, opts...))
	w := wire{c, bufio.NewReader(c)}
	w.say(text)
	return w
}

func (w wire) say(text string) { _, _ = io.WriteString(w.Conn, text) }

func (w wire) response() *http.Response { return testutil.Must(http.ReadResponse(w.in, nil)) }

// request reads a whole request, and reports whether there was one.
func (w wire) request() bool {
	r, err := http.ReadRequest(w.in)
	return err == nil && testutil.Second(io.ReadAll(r.Body)) == nil
}

// rest reads until the connection ends.
func (w wire) rest() (string, error) {
	all, err := io.ReadAll(w.in)
	return string(all), err
}

func text(resp *http.Response) string {
	defer resp.Body.Close()
	return string(testutil.Must(io.ReadAll(resp.Body)))
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

func flush(w http.ResponseWriter) error { return http.NewResponseController(w).Flush() }

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

var zeros = readerFunc(func(p []byte) (int, error) {
	clear(p)
	return len(p), nil
})
