package loopsim

import (
	"context"
	"log/slog"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/tickloop/tickloop/internal/sim/network"
)

// Logger returns a logger for the daemon on the named host, which need not have been
// added yet. Records of every level go into the traces, with the host's name and the
// time on its own clock, and the last ones go into the report of a failing seed. They
// are left out of the digest, so logging changes nothing in a run.
//
// A host that is down logs nothing, although its deferred calls and goroutines run on.
//
// Any goroutine may call Logger and use the result.
func (w *World) Logger(name string) *slog.Logger {
	out := &logWriter{w, name}
	return slog.New(logHandler{slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.Level(math.MinInt)}), out})
}

// logSources holds what loggers need to know about hosts. Any goroutine may use it.
type logSources struct {
	mu     sync.Mutex
	byName map[string]logSource // by the canonical name
}

// A logSource is a host's name as Host was given it, and its latest process.
type logSource struct {
	name    string
	clock   interface{ Now() time.Time }
	process *process // nil if the name is no host's
}

// add is called when p boots. If the process before it may still log, as its goroutines or because
// it has restarted itself and is yet to be closed, then p takes over only when its main begins.
func (s *logSources) add(p *process) {
	w := p.world
	if old, ok := s.get(p.host.name); !ok || w.bubble == nil && old.process != w.stepping {
		s.set(p)
	}
}

func (s *logSources) set(p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName == nil {
		s.byName = map[string]logSource{}
	}
	s.byName[network.Canonical(p.host.name)] = logSource{p.host.name, p.loop.Clock(), p}
}

func (s *logSources) get(name string) (source logSource, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	source, ok = s.byName[network.Canonical(name)]
	return source, ok
}

// A logWriter takes the lines of a slog.TextHandler, which writes each in one call.
type logWriter struct {
	world *World
	name  string
}

// source returns the writer's host. A name that is no host's gets the world's time.
func (out *logWriter) source() logSource {
	if source, ok := out.world.logSources.get(out.name); ok {
		return source
	}
	return logSource{name: out.name, clock: out.world}
}

func (out *logWriter) Write(line []byte) (int, error) {
	if source := out.source(); source.process == nil || !source.process.Down() {
		out.world.log.Print(out.world.agenda.Now(), source.name, strings.TrimSuffix(string(line), "\n"))
	}
	return len(line), nil
}

// A logHandler replaces the real time in each record with its host's.
type logHandler struct {
	slog.Handler
	out *logWriter
}

func (h logHandler) Handle(ctx context.Context, r slog.Record) error {
	r.Time = h.out.source().clock.Now()
	return h.Handler.Handle(ctx, r)
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{h.Handler.WithAttrs(attrs), h.out}
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return logHandler{h.Handler.WithGroup(name), h.out}
}
