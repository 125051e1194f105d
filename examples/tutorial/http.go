package main

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
)

// serveHTTP sells seats until t is cancelled.
func (o *office) serveHTTP(t *loop.Task, ln *loopnet.Listener) error {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /seats/{seat}/{name}", func(w http.ResponseWriter, r *http.Request) {
		seat, err := strconv.Atoi(r.PathValue("seat"))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		name := r.PathValue("name")
		err = o.hold(seat, name)
		if err == nil {
			err = o.buy(loophttp.Task(r), seat, name)
		}
		if err != nil {
			w.WriteHeader(http.StatusConflict)
		}
		fmt.Fprintln(w, outcome(err))
	})
	server := &loophttp.Server{Handler: mux}
	return server.Serve(t, ln)
}
