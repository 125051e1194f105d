package loopsim

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// Signal sends sig to a host's process. It reaches the functions that the process has given to
// loopos.Notify, once any stall has ended. No real signal is sent, and none reaches a host.
//
// SIGKILL acts as Kill, at once. So do SIGTERM, SIGINT and SIGHUP if the process has not asked
// for them, as is so before its first step. Any other signal that it has not asked for is dropped.
//
// If the host's main is running when SIGTERM or SIGINT is sent, its return then stops the host,
// as Stop on its loop would. A host that is down is left alone. Signal panics if it would kill "client".
func (w *World) Signal(name string, sig os.Signal) {
	h := w.find("Signal", name)
	if sig == nil {
		panicMisuse("Signal", "the signal is nil")
	}
	wasUp := h.process != nil
	w.signal(h, sig)
	if wasUp && !w.Up(name) && sig != syscall.SIGKILL {
		w.log.Advise(w.agenda.Now(), h.node.ID, signalName(sig), adviceUncaughtSignal)
	}
}

const adviceUncaughtSignal trace.Advice = "killed the process, which had not asked for it, or had only just booted. " +
	"To catch it, call loopos.Notify before main first waits, and send none at the instant of a boot. " +
	"The host stays down until Restart."

func (w *World) signal(h *host, sig os.Signal) {
	p := h.process
	if p == nil {
		return
	}
	asksToExit := sig == syscall.SIGTERM || sig == syscall.SIGINT
	subscribers := p.signals.subscribers[sig]
	caught := subscribers != nil && subscribers.Len() > 0 && sig != syscall.SIGKILL && sig != syscall.SIGSTOP
	w.recordFault(h, "signal "+signalName(sig))
	switch {
	case caught:
		p.signals.stopAfterMain = p.signals.stopAfterMain || asksToExit
		for notify := range subscribers.All() {
			notify()
		}
	case asksToExit || sig == syscall.SIGHUP || sig == syscall.SIGKILL:
		w.kill(w.findServer("Signal", h.name))
	}
}

func signalName(sig os.Signal) string {
	if number, ok := sig.(syscall.Signal); ok && unix.SignalName(number) != "" {
		return unix.SignalName(number)
	}
	return sig.String()
}

// A signalTable holds what a process does about signals.
type signalTable struct {
	subscribers   map[os.Signal]*container.List[func()]
	stopAfterMain bool // it has caught a signal that asks it to exit
}

var _ env.Signals = (*signalTable)(nil)

func (st *signalTable) Subscribe(sig os.Signal, notify func()) (cancel func()) {
	if st.subscribers == nil {
		st.subscribers = map[os.Signal]*container.List[func()]{}
	}
	if st.subscribers[sig] == nil {
		st.subscribers[sig] = new(container.List[func()])
	}
	node := st.subscribers[sig].Add(notify)
	return func() { st.subscribers[sig].Remove(node) }
}
