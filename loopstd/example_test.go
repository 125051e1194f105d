package loopstd_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopstd"
)

// An HTTP server and its client. The count belongs to the loop, so it needs no mutex.
func Example() {
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		l, visits, url := t.Loop(), 0, make(chan string, 1)
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			count, err := loop.Submit(r.Context(), l, func(*loop.Task) (int, error) {
				visits++
				return visits, nil
			})
			if err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
			fmt.Fprint(w, "visit ", count)
		})}

		// Closing the loop cancels this task, and waits for the function.
		l.Go(func(t *loop.Task) error {
			return loopstd.Run(t, func(ctx context.Context, n *loopstd.Net) error {
				defer close(url)
				ln, err := n.Listen("tcp", "127.0.0.1:0")
				if err != nil {
					return err
				}
				url <- "http://" + ln.Addr().String()
				err = server.Serve(ln)
				return cmp.Or(server.Shutdown(context.WithoutCancel(ctx)), err)
			})
		})

		return loopstd.Run(t, func(_ context.Context, n *loopstd.Net) error {
			client := &http.Client{Transport: &http.Transport{DialContext: n.DialContext}}
			defer client.CloseIdleConnections()
			response, err := client.Get(<-url)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			fmt.Println(string(body))
			return err
		})
	})
	fmt.Println(err)
	// Output:
	// visit 1
	// <nil>
}

// Cancelling the task, here by a timeout, shuts the server down.
func ExampleRun() {
	server, address := &http.Server{Handler: http.NotFoundHandler()}, "127.0.0.1:0"
	serve := func(t *loop.Task) error {
		return loopstd.Run(t, func(ctx context.Context, n *loopstd.Net) error {
			ln, err := n.Listen("tcp", address)
			if err != nil {
				return err
			}
			err = server.Serve(ln) // returns when t is cancelled, which closes ln
			return cmp.Or(server.Shutdown(context.WithoutCancel(ctx)), err)
		})
	}
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		return t.Timeout(10*time.Millisecond, func() error { return serve(t) })
	})
	fmt.Println(errors.Is(err, loop.ErrElapsed))
	// Output: true
}
