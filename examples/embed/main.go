// Embed runs a loop beside net/http. The loop owns a table of locks that expire,
// and the HTTP handlers reach it through Submit, so the table needs no mutex.
//
//	POST /locks/NAME   take the lock for 30 s, waiting up to 10 s for it
//	GET  /debug/vars   the loop's Stats, among expvar's variables
//	GET  /debug/loop   a dump of the loop
package main

import (
	"context"
	"errors"
	"expvar"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/loop"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.Parse()
	ln, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening on ", ln.Addr())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, ln); err != nil {
		log.Fatal(err)
	}
}

// run serves HTTP on ln until ctx ends.
func run(ctx context.Context, ln net.Listener) error {
	l, err := loop.New(
		loop.WithErrorHandler(func(err error) { log.Print("loop: ", err) }),
		loop.WithStallHandler(time.Second, func(stack []byte) { log.Printf("the loop is stuck in:\n%s", stack) }),
	)
	if err != nil {
		return err
	}
	stats.Set("stats", expvar.Func(func() any { return l.Stats() }))
	ran := make(chan error)
	go func() { ran <- errors.Join(l.Run(context.Background()), l.Close()) }()

	err = serveUntilDone(ctx, &http.Server{Handler: routes(l), ReadHeaderTimeout: 10 * time.Second}, ln)
	l.Stop() // only now: the last requests still needed the loop
	return errors.Join(err, <-ran)
}

var stats = expvar.NewMap("loop")

func serveUntilDone(ctx context.Context, server *http.Server, ln net.Listener) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(ln) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		grace, cancel := context.WithTimeout(context.Background(), 2*maxWait)
		defer cancel()
		return server.Shutdown(grace)
	}
}

func routes(l *loop.Loop) http.Handler {
	held := locks{}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /locks/{name}", func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		until, err := loop.Submit(r.Context(), l, func(t *loop.Task) (time.Time, error) {
			return held.take(t, name)
		})
		switch {
		case err == nil:
			fmt.Fprintln(w, "yours until", until.UTC().Format(time.RFC3339))
		case errors.Is(err, loop.ErrElapsed):
			http.Error(w, "the lock is taken", http.StatusConflict)
		case errors.Is(err, errLongName):
			http.Error(w, err.Error(), http.StatusBadRequest)
		default:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	mux.Handle("GET /debug/vars", expvar.Handler())
	mux.HandleFunc("GET /debug/loop", func(w http.ResponseWriter, _ *http.Request) { l.Dump(w) })
	return mux
}
