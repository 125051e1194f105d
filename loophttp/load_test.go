package loophttp_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
)

func sized(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

func atMost(t *testing.T, what string, got, limit int64) {
	t.Helper()
	t.Logf("%s: %d", what, got)
	if got > limit {
		t.Errorf("%s: got %d, want at most %d", what, got, limit)
	}
}

func TestHugeBodiesStreamBothWays(t *testing.T) {
	size := int64(sized(256<<20, 32<<20))
	run(t, func(r *rig) {
		backend := r.handle(func(w http.ResponseWriter, req *http.Request) {
			testutil.Check(t, http.NewResponseController(w).EnableFullDuplex())
			r.sleep(time.Second) // so that every buffer on the way fills
			testutil.Must(io.Copy(w, req.Body))
		})
		before, peak := testutil.UnpooledHeap(), int64(0)
		measure := func() { peak = max(peak, testutil.UnpooledHeap()-before) }
		r.loop.CallLater(time.Second/2, measure)
		body := testutil.Must(r.client().Post("http://"+backend, "", io.LimitReader(zeros, size))).Body
		for range 8 {
			r.sleep(time.Second)
			measure()
			testutil.Must(io.CopyN(io.Discard, body, size/8))
		}
		testutil.Equal(t, testutil.Must(io.Copy(io.Discard, body)), 0)
		atMost(t, "bytes of heap", peak, 4<<20)
	})
}

func TestBadClientsCostLittleAndAreClosedOnTime(t *testing.T) {
	clients, smallBuffers := sized(5000, 200), kernelBuffers(4<<10)
	for name, c := range map[string]struct {
		request           string
		heapEach          int64
		stillOpen, closed time.Duration
	}{
		"half a head": {"GET / HTTP/1.1\r\nHo", 16 << 10, 10*time.Second - 1, 10*time.Second + 1},
		"never reads": {get, 256 << 10, 30*time.Second - 1, 30*time.Second*9/8 + 1},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				ln, piece := r.listen(smallBuffers), make([]byte, 16<<10)
				s := &loophttp.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					for testutil.Second(w.Write(piece)) == nil {
					}
				})}
				r.loop.Go(func(t *loop.Task) error { return s.Serve(t, ln) })
				before, tasks := testutil.UnpooledHeap(), r.loop.Stats().Tasks
				for range clients {
					conn := testutil.Must(r.network.Dial(r.task, "tcp", ln.Addr().String(), smallBuffers))
					testutil.Must(io.WriteString(conn, c.request))
				}
				r.sleep(c.stillOpen)
				testutil.Equal(t, ln.Stats().Open, clients)
				atMost(t, "bytes of heap for each", (testutil.UnpooledHeap()-before)/int64(clients), c.heapEach)
				r.sleep(c.closed - c.stillOpen)
				testutil.Equal(t, r.loop.Stats().Tasks, tasks)
				r.sleep(time.Second) // a closed connection lingers briefly
				testutil.Equal(t, ln.Stats().Open, 0)
				testutil.Equal(t, len(r.reported), 0)
			})
		})
	}
}

// kernelBuffers fixes the size of a socket's, which would otherwise grow to megabytes.
func kernelBuffers(size int) loopnet.Option {
	return loopnet.WithControl(func(_, _ string, c syscall.RawConn) (err error) {
		controlErr := c.Control(func(fd uintptr) {
			err = errors.Join(
				syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, size),
				syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, size))
		})
		return errors.Join(controlErr, err)
	})
}

func TestPipelineThatIsNeverReadIsHeldBack(t *testing.T) {
	run(t, func(r *rig) {
		client, requests := r.send(r.handle(hello), ""), []byte(strings.Repeat(get, 1000))
		before := testutil.UnpooledHeap()
		r.loop.CallLater(time.Second, func() { atMost(t, "bytes of heap", testutil.UnpooledHeap()-before, 1<<20) })
		for testutil.Second(client.Write(requests)) == nil {
		}
		testutil.Equal(t, r.elapsed().Truncate(10*time.Second), 30*time.Second)
	})
}

func TestIdleConnectionHoldsNoTaskOrBuffer(t *testing.T) {
	const clients = 400
	run(t, func(r *rig) {
		address := r.handle(hello)
		text(r.send(address, get).response())
		before, tasks := testutil.UnpooledHeap(), r.loop.Stats().Tasks
		for range clients {
			text(r.send(address, get).response())
		}
		testutil.Equal(t, r.loop.Stats().Tasks, tasks)
		atMost(t, "bytes of heap for both ends", (testutil.UnpooledHeap()-before)/clients, 2048)
	})
}

func TestLongStringIsNotCopiedForEachClient(t *testing.T) {
	const clients = 8
	page := strings.Repeat("x", 16<<20)
	run(t, func(r *rig) {
		address := r.handle(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) })
		before := testutil.UnpooledHeap()
		for range clients {
			r.send(address, get)
		}
		r.sleep(time.Second)
		atMost(t, "bytes of heap for each", (testutil.UnpooledHeap()-before)/clients, 512<<10)
	})
}
