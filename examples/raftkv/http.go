package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopstd"
)

const (
	httpTimeout   = 10 * time.Second // to read a request, and again to answer it
	maxHeaderSize = 8 << 10
)

var httpStatus = map[code]int{
	codeOK:          http.StatusOK,
	codeInvalid:     http.StatusBadRequest,
	codeFull:        http.StatusInsufficientStorage,
	codeExpired:     http.StatusGone,
	codeUnavailable: http.StatusServiceUnavailable,
}

// serveHTTP runs the HTTP API until t is cancelled, and then waits for its handlers.
func (n *node) serveHTTP(t *loop.Task, maxConns int) error {
	server := &http.Server{
		Handler:        n.routes(t.Loop()),
		ReadTimeout:    httpTimeout,
		WriteTimeout:   httpTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderSize,
		ConnState:      limitConns(int64(maxConns)),
		ErrorLog:       slog.NewLogLogger(n.log.Handler(), slog.LevelWarn),
	}
	return loopstd.Run(t, func(ctx context.Context, network *loopstd.Net) error {
		ln, err := network.Listen("tcp", n.httpAddr)
		if err != nil {
			return err
		}
		err = server.Serve(ln)
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*requestTimeout)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close() // its only error is from the listener, which is closed
		}
		return err
	})
}

// limitConns returns an http.Server's ConnState hook that closes new connections while limit are open.
func limitConns(limit int64) func(net.Conn, http.ConnState) {
	var open atomic.Int64
	return func(c net.Conn, state http.ConnState) {
		if state == http.StateNew && open.Add(1) > limit {
			c.Close()
		} else if state == http.StateClosed {
			open.Add(-1)
		}
	}
}

// routes returns the API. Handlers run on goroutines, so they reach the node through loop.Submit.
func (n *node) routes(l *loop.Loop) http.Handler {
	handle := func(op op) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			req, err := parseRequest(op, r)
			if err != nil {
				respond(w, failure(codeInvalid, err.Error()))
				return
			}
			resp, err := loop.Submit(r.Context(), l, func(t *loop.Task) (response, error) { return n.do(t, req), nil })
			if err != nil {
				resp = failure(codeUnavailable, err.Error())
			}
			respond(w, resp)
		}
	}
	mux := http.NewServeMux()
	mux.Handle("POST /sessions", handle(opOpen))
	mux.Handle("GET /keys/{key...}", handle(opGet))
	mux.Handle("PUT /keys/{key...}", handle(opPut))
	mux.Handle("POST /keys/{key...}", handle(opAppend))
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, r *http.Request) {
		status, err := loop.Submit(r.Context(), l, func(*loop.Task) (status, error) { return n.status, nil })
		if err != nil {
			respond(w, failure(codeUnavailable, err.Error()))
			return
		}
		writeJSON(w, http.StatusOK, status)
	})
	return mux
}

func parseRequest(op op, r *http.Request) (request, error) {
	query := r.URL.Query()
	session, sessionErr := strconv.ParseUint(cmp.Or(query.Get("session"), "0"), 10, 64)
	seq, seqErr := strconv.ParseUint(cmp.Or(query.Get("seq"), "0"), 10, 64)
	if sessionErr != nil || seqErr != nil {
		return request{}, errors.New("session and seq must be numbers")
	}
	value, err := io.ReadAll(io.LimitReader(r.Body, maxValueSize+1)) // one byte more, for validate to refuse
	return request{Op: op, Key: r.PathValue("key"), Value: string(value), Session: session, Seq: seq}, err
}

func respond(w http.ResponseWriter, resp response) { writeJSON(w, httpStatus[resp.Code], resp) }

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}
