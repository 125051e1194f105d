package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopstd"
)

// serveHTTP answers POST /tickets with a ticket, until t is cancelled.
func serveHTTP(t *loop.Task, addr string, take takeFunc, log *slog.Logger) error {
	l := t.Loop()
	mux := http.NewServeMux()
	mux.HandleFunc("POST /tickets", func(w http.ResponseWriter, r *http.Request) {
		ticket, err := loop.Submit(r.Context(), l, take)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, ticket)
	})
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second}

	return loopstd.Run(t, func(_ context.Context, n *loopstd.Net) error {
		ln, err := n.Listen("tcp", addr)
		if err != nil {
			return err
		}
		log.Info("listening", "http", ln.Addr())
		err = server.Serve(ln) // returns when t is cancelled, which closes ln
		grace, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()
		return cmp.Or(server.Shutdown(grace), err)
	})
}
