package loopsim

import "github.com/tickloop/tickloop/internal/sim/trace"

// Crash cuts a host's sockets without a word to its peers, drops its helper jobs,
// and closes its loop. Deferred calls run but reach nobody, and the errors of its
// tasks no longer count, unless they are panics. What it has already sent may still arrive.
//
// A host that crashes itself is cut off at once, and closed when its turn ends.
// One that is down is left alone. Crash panics for "client".
func (w *World) Crash(name string) {
	h := w.find("Crash", name)
	if h.name == clientName {
		misuse("Crash", "%q runs the script, and must stay up", name)
	}
	if p := h.process; p != nil {
		w.record(trace.Crash, h, 0)
		if p.disconnect(); p != w.stepping {
			p.close()
		}
	}
}

// Restart runs a host's main again on a new loop, after a Crash if it is up. The
// host resets the connections that it had before. It panics for "client".
func (w *World) Restart(name string) {
	h := w.find("Restart", name)
	if h.name == clientName {
		misuse("Restart", "%q runs the script, and must stay up", name)
	}
	if w.Crash(name); h.process == nil { // a deferred call may have restarted it
		w.boot(h)
	}
}
