package loophttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsync"
)

// serveVisits counts visits, and has a long poll for the first.
func serveVisits(t *loop.Task, ln *loopnet.Listener) error {
	visits := 0 // the loop's state, so it needs no lock
	var visited loopsync.Event

	mux := http.NewServeMux()
	mux.HandleFunc("GET /visit", func(w http.ResponseWriter, r *http.Request) {
		visits++
		visited.Set()
		fmt.Fprint(w, "visit ", visits)
	})
	mux.HandleFunc("GET /wait", func(w http.ResponseWriter, r *http.Request) {
		t := loophttp.Task(r)
		if err := t.Timeout(time.Minute, func() error { return visited.Wait(t) }); err != nil {
			http.Error(w, "nobody came", http.StatusServiceUnavailable)
		}
	})

	server := &loophttp.Server{Handler: mux}
	return server.Serve(t, ln)
}

// fetch returns the body at url.
func fetch(t *loop.Task, client *http.Client, url string) (body []byte, err error) {
	err = t.Timeout(2*time.Minute, func() error {
		resp, err := client.Get(url)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, err = io.ReadAll(resp.Body)
		return err
	})
	return body, err
}

func Example() {
	clock := loop.NewFakeClock(loop.Autojump(), loop.Grace(0))
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		n := loopnet.New(t.Loop())
		ln, err := n.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		t.Loop().Go(func(t *loop.Task) error { return serveVisits(t, ln) })

		client := &http.Client{Transport: &loophttp.Transport{Network: n}}
		for _, path := range []string{"/wait", "/visit"} {
			body, err := fetch(t, client, "http://"+ln.Addr().String()+path)
			if err != nil {
				return err
			}
			fmt.Printf("%q after %v\n", body, clock.Elapsed())
		}
		return nil
	}, loop.WithClock(clock))
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// "nobody came\n" after 1m0s
	// "visit 1" after 1m0s
}

func ExampleServer_Shutdown() {
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		ln, err := loopnet.New(t.Loop()).Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		server := new(loophttp.Server)
		serving := t.Loop().Go(func(t *loop.Task) error { return server.Serve(t, ln) })

		// A daemon waits for its signal here.

		err = t.Timeout(10*time.Second, func() error { return server.Shutdown(t) })
		_, serveErr := serving.Await(t)
		return errors.Join(err, serveErr)
	})
	fmt.Println(err)
	// Output: <nil>
}
