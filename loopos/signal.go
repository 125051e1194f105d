package loopos

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/loop"
)

// Notify calls fn on the loop when one of sigs arrives, until stop is called or
// the loop is closed. With no sigs that is every standard signal but SIGURG, which
// the Go runtime sends itself. Once a signal has no handler left, here or in
// package signal, its default action is back; but the Go runtime goes on ignoring
// SIGTSTP, SIGTTIN and SIGTTOU.
//
// Repeats of a signal that come before fn has run are merged, but a flood of one
// signal never causes another to be lost. A fake clock goes on jumping, and no deadlock is reported.
// In looptest.Bubble a signal is like any peer outside the loop: a test that waits for one needs a Loop.Hold.
// A simulated host gets only the signals of its world: see loopsim.World.Signal.
//
// After stop, which belongs to the loop's goroutine and is idempotent, fn is not called.
func Notify(l *loop.Loop, fn func(os.Signal), sigs ...os.Signal) (stop func()) {
	misuse.MustHaveFunc("loopos: Notify", fn != nil)
	children := childrenOf(l)
	children.inner.MustBeOnLoop()
	if isClosed(children.closed) {
		return func() {}
	}
	if len(sigs) == 0 {
		sigs = standardSignals()
	}

	stopped := false
	deliver := func(sig os.Signal) {
		if !stopped {
			children.inner.NoteUserCode(fn)
			fn(sig)
		}
	}
	var cleanups []func()
	subscribe, simulated := forwardSignal, children.inner.Config().Signals
	if simulated != nil {
		subscribe = simulated.Subscribe
	}
	if simulated == nil && realtime.InBubble() && children.inner.SkipsIdleTime() {
		cleanups = append(cleanups, forwardIntoBubble(l, distinct(sigs), deliver))
	} else {
		for _, sig := range distinct(sigs) {
			cleanups = append(cleanups, subscribe(sig, l.Notice(func() { deliver(sig) })))
		}
	}
	stop = sync.OnceFunc(func() {
		stopped = true
		for _, cleanup := range cleanups {
			cleanup()
		}
	})
	cleanups = append(cleanups, l.KeepAlive(fmt.Sprint("signals ", sigs)), children.inner.AtClose(env.SocketsAndChildren, func() error {
		stop()
		return nil
	}))
	return stop
}

// forwardSignal calls notify whenever sig arrives. Package signal drops what does not fit
// in a channel, so each signal has its own.
func forwardSignal(sig os.Signal, notify func()) (cleanup func()) {
	arrived := make(chan os.Signal, 1)
	signal.Notify(arrived, sig)
	var running sync.WaitGroup
	running.Go(func() {
		for range arrived {
			notify()
		}
	})
	return func() {
		signal.Stop(arrived)
		close(arrived)
		running.Wait()
	}
}

func distinct(sigs []os.Signal) (once []os.Signal) {
	for _, sig := range sigs {
		if !slices.Contains(once, sig) {
			once = append(once, sig)
		}
	}
	return once
}

func standardSignals() (sigs []os.Signal) {
	const firstNonstandard = 32
	for sig := syscall.Signal(1); sig < firstNonstandard; sig++ {
		if sig != syscall.SIGURG {
			sigs = append(sigs, sig)
		}
	}
	return sigs
}
