package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// fetch returns the status and the body of a response.
func fetch(dial dialer, method, url string) string {
	client := &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	response := testutil.Must(client.Do(testutil.Must(http.NewRequest(method, url, nil))))
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(testutil.Must(io.ReadAll(response.Body)))))
}

func take(n *loopstd.Net, address, name string) string {
	return fetch(n.DialContext, http.MethodPost, "http://"+address+"/locks/"+name)
}

// startServer runs serve as a task. The address comes when it is listening.
func startServer(l *loop.Loop) (server *loop.Future[struct{}], address <-chan string) {
	listening := make(chan string, 1)
	return l.Go(func(t *loop.Task) error {
		return serve(t, "127.0.0.1:0", func(addr net.Addr) { listening <- addr.String() })
	}), listening
}

func TestLocksOnVirtualTime(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, task *loop.Task) error {
		_, listening := startServer(task.Loop())
		return loopstd.Run(task, func(_ context.Context, n *loopstd.Net) error {
			address := <-listening
			testutil.Equal(t, take(n, address, "a"), "200 yours until 2000-01-01T00:00:30Z")
			time.Sleep(15 * time.Second)
			testutil.Equal(t, take(n, address, "b"), "200 yours until 2000-01-01T00:00:45Z")
			testutil.Equal(t, take(n, address, "a"), "409 the lock is taken") // after 10 s
			testutil.Equal(t, take(n, address, "a"), "200 yours until 2000-01-01T00:01:00Z")
			testutil.Equal(t, take(n, address, strings.Repeat("x", maxName+1)), "400 a name has 256 bytes at most")
			return nil
		})
	})
}

func TestARequestInFlightOutlivesTheShutdown(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, task *loop.Task) error {
		server, listening := startServer(task.Loop())
		task.Loop().CallLater(27*time.Second, server.Cancel)
		return loopstd.Run(task, func(_ context.Context, n *loopstd.Net) error {
			address := <-listening
			take(n, address, "a")
			time.Sleep(25 * time.Second)
			testutil.Equal(t, take(n, address, "a"), "200 yours until 2000-01-01T00:01:00Z")
			return nil
		})
	})
}

// The table is in memory, so a restart loses it. A world shows that.
func TestARestartForgetsTheLocks(t *testing.T) {
	loopsim.Explore(t, 3, func(t *testing.T, w *loopsim.World) {
		w.Bubble(t, func(t *testing.T) {
			w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
				return serve(task, ":80", func(net.Addr) {})
			})
			err := w.Run(func(task *loop.Task, _ *loopnet.Network) error {
				return loopstd.Run(task, func(_ context.Context, n *loopstd.Net) error {
					testutil.Contains(t, take(n, "server", "a"), "200")
					testutil.Contains(t, take(n, "server", "a"), "409")
					w.Do(func() { w.Restart("server") })
					testutil.Contains(t, take(n, "server", "a"), "200")
					return nil
				})
			})
			testutil.Check(t, err)
		})
	})
}

func TestTheDaemonServesUntilItsContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	listening, ran := make(chan net.Addr), make(chan error)
	go func() { ran <- runDaemon(ctx, "127.0.0.1:0", func(addr net.Addr) { listening <- addr }) }()

	url := fmt.Sprint("http://", <-listening)
	testutil.Contains(t, fetch(nil, http.MethodPost, url+"/locks/a"), "yours until")
	testutil.Contains(t, fetch(nil, http.MethodGet, url+"/debug/vars"), `"loop": {"stats": {"Running":true`)
	testutil.Contains(t, fetch(nil, http.MethodGet, url+"/debug/loop"), "timer")
	cancel()
	testutil.Check(t, <-ran)
}
