// Package loophttp serves http.Handlers on a loop's tasks, and gives http.Client a transport that runs on them.
//
//	server := &loophttp.Server{Handler: mux}
//	return server.Serve(t, ln)
//
// Handlers use the loop's state with no locks. Timeouts are on the loop's clock, and no goroutine
// takes part, so autojump is exact and a simulated world replays.
//
// It speaks HTTP/1.1 and 1.0, and package net/http parses both. For HTTP/2 and gRPC, or for
// handlers that need goroutines, use net/http's own server with package loopstd.
//
// # A handler is a task
//
// It waits through [Task], its body, its writer or a [Transport]. It must not block, as on
// <-r.Context().Done(), nor wait while it holds a sync.Mutex. In place of http.TimeoutHandler,
// which runs the handler on a goroutine, use loop.Task.Timeout.
//
// Any task or callback of the loop may use a handler's writer until the handler returns.
// A task's Write waits for a slow client. A callback's is queued, up to loopnet.WithSendLimit.
// On another goroutine Flush does nothing, and a body's Read fails with loopnet.ErrNoTask.
//
// # Bodies
//
// Bodies stream in both directions, in bounded memory. Tasks that share one take turns to read it,
// and any goroutine may close it, which ends a Read that is waiting. A Read that is interrupted, by a cancellation
// or a timeout, returns the interruption's own error. So does every later one, and the connection is not used again.
package loophttp
