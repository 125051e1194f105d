package loopsim

import (
	"errors"
	"fmt"

	"github.com/tickloop/tickloop/loop"
)

var errNoBubble = errors.New("goroutines cannot follow a world's time unless the world runs inside World.Bubble")

// A pacer moves a world's time, and keeps the world in step with any goroutines that share that time.
type pacer interface {
	// beginRun and endRun bracket World.Run.
	beginRun()
	endRun()
	// settle waits until every goroutine is blocked.
	settle()
	// endStep follows each step and its invariants.
	endStep()
	// advance moves time to whatever happens next. Every host must be idle.
	advance()
	// wake ends an advance early, as a host has been given work. Any goroutine may call it.
	wake()
	// admitGoroutines fails if goroutine code cannot share the world's time.
	admitGoroutines() error
	// failFromGoroutine fails the run or, if that has ended, the test. Any goroutine may call it.
	failFromGoroutine(error)
}

// An agendaPacer is the pacer of a world outside a bubble, where only the agenda can make anything happen.
type agendaPacer struct{ world *World }

func (agendaPacer) beginRun() {}
func (agendaPacer) endRun()   {}
func (agendaPacer) settle()   {}
func (agendaPacer) endStep()  {}
func (agendaPacer) wake()     {}

func (agendaPacer) admitGoroutines() error  { return errNoBubble }
func (agendaPacer) failFromGoroutine(error) {}

func (p agendaPacer) advance() {
	w := p.world
	switch next, ok := w.agenda.Next(); {
	case !ok:
		w.failWithDump(fmt.Errorf("loopsim: %w: the script is waiting, and nothing is left to wake it", loop.ErrDeadlock))
	case next > w.limits.time:
		w.failWithDump(w.timeLimitError())
	default:
		w.agenda.Advance()
	}
}

func (w *World) timeLimitError() error {
	return fmt.Errorf("%w: %v of virtual time (SetLimits changes that)", ErrLimit, w.limits.time)
}
