package loopsim

import (
	"cmp"
	"errors"
)

// AllowRealFiles lets the rest of the run write to real files, such as a log or a profile,
// which otherwise fails the audit of [Explore]. No fault of the world reaches them, so a
// daemon's state belongs in files of package loopfs.
func (w *World) AllowRealFiles() {
	if w.auditor != nil {
		w.auditor.AllowRealFiles()
	}
}

var errInterrupted = errors.New("it is ended by t.Fatal or a panic")

// endAudit follows Run in a world that has an auditor.
func (w *World) endAudit(returned bool) {
	err := w.err
	if !returned {
		err = cmp.Or(err, errInterrupted)
	}
	w.auditor.EndRun(err)
}
