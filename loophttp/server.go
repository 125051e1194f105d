package loophttp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/netview"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// A Server runs an http.Handler on a task for each request. It belongs to one loop,
// and its fields must not change once it serves. A negative timeout means none.
//
// Handlers and clients see what they would with net/http's server, and http.ResponseController
// works. The Date of a reply is from the loop's clock. A Range header with several ranges is
// removed, because http.ServeContent would read them on a goroutine.
//
// A handler is cancelled when its client resets the connection. It is also cancelled when the client
// has sent an EOF, even by a half-close, and the handler waits for anything but its own body or writer.
// Input that the handler has not read may hide either. The request's context ends then, or when the
// handler returns. After that the writer and the body fail.
//
// A handler that was cancelled, or whose Write was interrupted, ends as if it had panicked with
// http.ErrAbortHandler: the connection is closed so that the client cannot take the reply for
// a whole one. Any other panic does the same, and goes to the listener's error handler as a
// *loop.PanicError. The faults of clients are not reported, though a listener reports failed TLS handshakes itself.
//
// Hijack gives the *loopnet.Conn, with the input that followed what the handler has read.
// It has no timeouts or callbacks, its end cancels nothing, and it is closed when the handler returns.
type Server struct {
	// Handler answers the requests. Nil means http.DefaultServeMux.
	Handler http.Handler
	// HeaderTimeout limits the time for a request's whole head. It runs from the accept for
	// the first request, and from the first byte for later ones. Zero means 10 seconds.
	HeaderTimeout time.Duration
	// StallTimeout limits how long the server waits for a client that neither sends more of its body
	// nor takes more of its reply. The Read or Write fails with os.ErrDeadlineExceeded, a Write up to
	// an eighth late. It limits neither a handler's own time nor a slow and steady client. Zero means 30 seconds.
	//
	// A client's kernel tells of its reading only in steps, which on loopback can be hundreds of
	// kilobytes. No server can tell one that reads less than a step in this time from one that has stopped.
	StallTimeout time.Duration
	// IdleTimeout limits the time between a reply and the next request. Zero means 2 minutes.
	IdleTimeout time.Duration
	// MaxHeaderBytes limits a request's head, as in http.Server. Zero means 1 MiB.
	MaxHeaderBytes int

	loop         *loop.Loop
	inner        env.Loop
	standard     *http.Server // the value of http.ServerContextKey
	services     container.List[*service]
	serviceEnded waiters
	shuttingDown bool
	date         dateCache
	out          output // replies are put together here, and sent before anything else runs
}

func (s *Server) headerTimeout() time.Duration { return cmp.Or(s.HeaderTimeout, 10*time.Second) }
func (s *Server) stallTimeout() time.Duration  { return cmp.Or(s.StallTimeout, 30*time.Second) }
func (s *Server) idleTimeout() time.Duration   { return cmp.Or(s.IdleTimeout, 2*time.Minute) }

// A service is one call of Serve or ServeConn.
type service struct {
	server   *Server
	listener *loopnet.Listener // nil for ServeConn
	group    *loop.Group       // the scope of the handlers
	context  context.Context   // ends with that scope
	conns    container.List[*serverConn]
	emptied  waiters
	panicked error // for ServeConn to return
}

// Serve serves the connections of ln. One that is idle holds no task.
//
// Once ln is closed, as by Shutdown, Serve waits for its connections to end and returns nil.
// If t is cancelled, it closes ln and the connections, and returns when their handlers,
// which are cancelled too, have.
func (s *Server) Serve(t *loop.Task, ln *loopnet.Listener) error {
	defer ln.Close()
	sv := &service{server: s, listener: ln}
	return sv.run(t, func() error {
		if s.shuttingDown {
			return nil
		}
		for {
			c, err := ln.AcceptConn()
			if errors.Is(err, net.ErrClosed) {
				return nil
			} else if err != nil {
				return err
			}
			sv.add(c)
		}
	})
}

// ServeConn serves one connection until it ends, and closes it. It replaces the connection's callbacks.
// It fits loopnet.Listener.Serve, and returns a handler's panic for that to report.
func (s *Server) ServeConn(t *loop.Task, c *loopnet.Conn) error {
	sv := &service{server: s}
	err := sv.run(t, func() error {
		sv.add(c)
		return nil
	})
	return cmp.Or(sv.panicked, err)
}

// run calls accept, and waits for the connections that it adds.
func (sv *service) run(t *loop.Task, accept func() error) error {
	s := sv.server
	s.bind(t.Loop())
	node := s.services.Add(sv)
	defer func() {
		s.services.Remove(node)
		s.serviceEnded.WakeAll()
	}()
	return t.Group(func(g *loop.Group) error {
		sv.group, sv.context = g, t.Context()
		defer sv.cutAll()
		err := accept()
		for err == nil && sv.conns.Len() > 0 {
			err = park(t, &sv.emptied, time.Time{})
		}
		return err
	})
}

func (sv *service) cutAll() {
	for c := range sv.conns.All() {
		c.cut()
	}
}

// bind makes s belong to l.
func (s *Server) bind(l *loop.Loop) {
	if s.loop == nil {
		s.loop, s.inner = l, *loop.Local[env.Loop](l, nil)
		s.standard = &http.Server{
			Handler: s.Handler, MaxHeaderBytes: s.MaxHeaderBytes,
			ReadHeaderTimeout: s.headerTimeout(), IdleTimeout: s.idleTimeout(),
		}
	}
	if s.loop != l {
		panic("loophttp: a Server belongs to one loop; make one for each")
	}
}

// newClientGrace is how long a client that has connected during a restart has for its handshake, and then for its request.
const newClientGrace = time.Second

// Shutdown closes the listeners that Serve was given, and the connections that have no whole request.
// Replies whose header has yet to be sent get "Connection: close". It returns once every handler has
// returned, those that hijacked included, and every reply is flushed.
//
// A restart must lose no client, and none repeats a request that failed on a new connection. So if a listener's
// socket was adopted, or given out by [loopnet.Listener.File], a connection that has had no request yet
// gets a second to finish its TLS handshake, and a second to send one.
//
// If t is cancelled first, Shutdown cancels the handlers, closes their connections and returns
// context.Canceled. Put a Timeout around it. A handler must start it on another task, or it waits for itself.
//
// Afterwards Serve and ServeConn close what they are given, after that second if it applies, and return nil.
func (s *Server) Shutdown(t *loop.Task) error {
	s.bind(t.Loop())
	s.shuttingDown = true
	for sv := range s.services.All() {
		if sv.listener != nil {
			netview.Retire(sv.listener, newClientGrace)
		}
		for c := range sv.conns.All() {
			c.shutDown()
		}
	}
	for s.services.Len() > 0 {
		if err := park(t, &s.serviceEnded, time.Time{}); err != nil {
			for sv := range s.services.All() {
				sv.cutAll()
			}
			return err
		}
	}
	return nil
}
