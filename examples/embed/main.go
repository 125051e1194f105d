// Embed serves net/http from a loop, through loopstd. The loop owns a table of locks
// that expire, and the HTTP handlers reach it through Submit, so the table needs no
// mutex. The tests run the same code on virtual time, and in a simulated world.
//
//	POST /locks/NAME   take the lock for 30 s, waiting up to 10 s for it
//	GET  /debug/vars   the loop's Stats, among expvar's variables
//	GET  /debug/loop   a dump of the loop
package main

import (
	"cmp"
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
	"github.com/tickloop/tickloop/loopstd"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := runDaemon(ctx, *addr, func(addr net.Addr) { log.Print("listening on ", addr) }); err != nil {
		log.Fatal(err)
	}
}

var stats = expvar.NewMap("loop")

// runDaemon serves until ctx ends, and then finishes the requests in flight.
func runDaemon(ctx context.Context, address string, listening func(net.Addr)) error {
	l, err := loop.New(
		loop.WithErrorHandler(func(err error) { log.Print("loop: ", err) }),
		loop.WithStallHandler(time.Second, func(stack []byte) { log.Printf("the loop is stuck in:\n%s", stack) }),
	)
	if err != nil {
		return err
	}
	stats.Set("stats", expvar.Func(func() any { return l.Stats() }))
	err = l.RunTask(ctx, func(t *loop.Task) error { return serve(t, address, listening) })
	if err == context.Canceled { // errors.Is would hide a failure that is joined to it
		err = nil // the orderly end
	}
	return errors.Join(err, l.Close())
}

// serve answers HTTP requests until t is cancelled.
func serve(t *loop.Task, address string, listening func(net.Addr)) error {
	server := &http.Server{Handler: routes(t.Loop()), ReadHeaderTimeout: 10 * time.Second}
	return loopstd.Run(t, func(ctx context.Context, n *loopstd.Net) error {
		ln, err := n.Listen("tcp", address)
		if err != nil {
			return err
		}
		listening(ln.Addr())
		err = server.Serve(ln) // returns when t is cancelled, which closes ln
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*maxWait)
		defer cancel()
		return cmp.Or(server.Shutdown(grace), err)
	})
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
