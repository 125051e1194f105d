package loopstd_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopstd"
)

// serve is the recipe of the docs.
func serve(ctx context.Context, server *http.Server, ln net.Listener) error {
	err := server.Serve(ln)
	return errors.Join(err, server.Shutdown(context.WithoutCancel(ctx)))
}

func TestHTTPTimeoutsAreExact(t *testing.T) {
	withNet(t, onVirtualTime, func(t *testing.T, n *loopstd.Net) {
		ln := testutil.Must(n.Listen("tcp", anyPort))
		server := &http.Server{ReadHeaderTimeout: 7 * time.Second, IdleTimeout: 3 * time.Minute}
		server.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/hang" {
				<-r.Context().Done()
			}
		})
		go func() { _ = server.Serve(ln) }()
		defer func() { _ = server.Close() }()

		closedAfter := func(request string) time.Duration {
			start, conn := time.Now(), testutil.Must(n.DialContext(t.Context(), "tcp", ln.Addr().String()))
			defer conn.Close()
			testutil.Must(io.WriteString(conn, request))
			testutil.Must(io.ReadAll(conn))
			return time.Since(start)
		}
		testutil.Equal(t, closedAfter("GET / HTTP/1.1\r\n"), server.ReadHeaderTimeout)
		testutil.Equal(t, closedAfter("GET / HTTP/1.1\r\nHost: a\r\n\r\n"), server.IdleTimeout)

		start, client := time.Now(), clientOn(n)
		client.Timeout = 11 * time.Hour
		testutil.Contains(t, body(client.Get("http://"+ln.Addr().String()+"/hang")), "deadline exceeded")
		testutil.Equal(t, time.Since(start), client.Timeout)
	})
}

func TestShutdownFinishesARequestInFlight(t *testing.T) {
	everywhere(t, func(t *testing.T, task *loop.Task) error {
		l, address := task.Loop(), make(chan string, 1)
		var running *loop.Future[struct{}]
		running = l.Go(func(task *loop.Task) error {
			return loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
				ln := testutil.Must(n.Listen("tcp", anyPort))
				address <- ln.Addr().String()
				return serve(ctx, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					answer, err := loop.Submit(r.Context(), l, func(task *loop.Task) (string, error) {
						running.Cancel()
						err := task.Sleep(10 * time.Millisecond)
						testutil.Equal(t, running.Ready(), false)
						return "finished", err
					})
					testutil.Check(t, err)
					testutil.Must(io.WriteString(w, answer))
				})}, ln)
			})
		})
		testutil.Check(t, loopstd.Run(task, func(_ context.Context, n *loopstd.Net) error {
			testutil.Equal(t, body(clientOn(n).Get("http://"+<-address)), "finished")
			return nil
		}))
		testutil.Equal(t, testutil.Second(running.Await(task)), context.Canceled)
		return nil
	})
}
