package loophttp

import (
	"io"
	"net/http"

	"github.com/tickloop/tickloop/loop"
)

// serve runs the handler, and ends its reply.
func (w *response) serve() {
	c := w.conn
	w.runHandler()
	if w.body != nil {
		w.body.close()
	}
	if form := w.request.MultipartForm; form != nil {
		_ = form.RemoveAll() // the handler may have moved the files
	}
	switch {
	case w.state == hijacked:
		w.endsAtEOF = !w.completed
		c.cut()
	case w.completed && w.finish():
	default:
		c.cut()
	}
	w.releaseBuffers()
}

func (w *response) runHandler() {
	c, r := w.conn, w.request
	defer w.endHandler()
	*r = *r.WithContext(&w.context) // in place, since the body adds its trailers to this very Request
	r.RemoteAddr, r.TLS = c.peer.remote, c.peer.tls
	removeMultipleRanges(r.Header)
	if c.state == closed {
		w.cancelHandler()
	}
	c.checkAbandoned()
	w.chooseHandler().ServeHTTP(w, r)
	w.completed = w.context.end()
}

// endHandler must be deferred directly, as it recovers the handler's panic.
func (w *response) endHandler() {
	if !w.completed {
		w.context.end()
	}
	if w.state == handling {
		w.state = returned
	}
	value := recover()
	if value == nil || value == http.ErrAbortHandler {
		return
	}
	_ = w.task.Checkpoint() // if a closing loop raised the panic to unwind the task, this raises it again
	w.conn.report(loop.NewPanicError(value))
}

func (w *response) chooseHandler() http.Handler {
	r, s := w.request, w.conn.server
	switch expect := first(r.Header["Expect"]); {
	case expect != "" && !listHas(expect, "100-continue"):
		return http.HandlerFunc(refuseExpectation)
	case r.Method == http.MethodOptions && r.RequestURI == "*":
		return http.HandlerFunc(answerOptions)
	case s.Handler == nil:
		return http.DefaultServeMux
	default:
		return s.Handler
	}
}

func refuseExpectation(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Connection", "close")
	w.WriteHeader(http.StatusExpectationFailed)
}

// answerOptions answers "OPTIONS *", which is about the server and not about any resource.
func answerOptions(w http.ResponseWriter, r *http.Request) {
	const maxBody = 4 << 10
	w.Header().Set("Content-Length", "0")
	if _, err := io.CopyN(io.Discard, r.Body, maxBody+1); err == nil {
		w.Header().Set("Connection", "close")
	}
}

// cancelHandler cancels the connection's whole task, since no request follows one that was cancelled.
func (w *response) cancelHandler() {
	w.context.end()
	w.conn.task.Cancel()
}

// beginClientWait and endClientWait surround a wait for the body or the writer, in which an EOF cancels nothing.
func (w *response) beginClientWait(t *loop.Task) {
	if t == w.task {
		w.awaitsClient = true
	}
}

func (w *response) endClientWait(t *loop.Task) {
	if t == w.task {
		w.awaitsClient = false
		w.conn.checkAbandoned()
	}
}
