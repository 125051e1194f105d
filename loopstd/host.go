package loopstd

import (
	"log/slog"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/loopenv"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/loop"
)

// hostOf returns the host that l's environment has for goroutine code.
func hostOf(l *loop.Loop) env.GoroutineHost {
	if host, ok := loopenv.Of(l).(env.GoroutineHost); ok {
		return host
	}
	return kernelHost{l}
}

// A kernelHost is the host of a loop outside a simulation.
type kernelHost struct{ loop *loop.Loop }

// Admit holds a FakeClock, which goroutines cannot follow.
func (h kernelHost) Admit() (release func(), err error) {
	if h.loop.Clock() == nil {
		return func() {}, nil
	}
	return h.loop.Hold("loopstd.Run, whose goroutines need looptest.Bubble to run on virtual time"), nil
}

// UsesLoopSockets is true on virtual time, which must not move while the loop's bytes are in transit.
func (h kernelHost) UsesLoopSockets() bool { return h.loop.Clock() != nil || realtime.InBubble() }

func (kernelHost) Settle() {}

func (h kernelHost) ReportLeft(err error) { h.loop.OnClose(func() error { return err }) }

// ReportLatePanic only logs, as Close has already returned an error that names the goroutine.
func (kernelHost) ReportLatePanic(err error) {
	slog.Error("loopstd: a goroutine that Close left has panicked", "error", err)
}
