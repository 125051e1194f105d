// Package files is the kernel's side of package disk: it makes package os's calls on goroutines,
// except the reads that Linux can answer from its cache.
package files

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"syscall"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/workers"
	"github.com/tickloop/tickloop/loop"
)

type osDisk struct {
	calls workers.Pool[*job]
	names nameCache
}

// New returns the machine's own files, for l. Each call gets a goroutine at once, so the caller bounds them.
func New(l *loop.Loop) disk.Disk {
	inner := *loop.Local[env.Loop](l, nil)
	d := &osDisk{calls: workers.Pool[*job]{MaxRunning: math.MaxInt, Notify: inner.Notify}}
	l.AddTransitCheck("file calls", func() bool { return d.calls.Len() > 0 })
	return d
}

func (d *osDisk) Start(c *disk.Call) {
	if c.Op == disk.ReadFile {
		c.Data = d.names.readFile(c.Name)
		if c.Data != nil {
			showToGoTest(c.Name) // the name is cached, so this does not block
			c.Done()
			return
		}
	}
	d.calls.Add((*job)(c), nil)
}

// Abs does not use filepath.Abs, which looks at the working directory and so can block.
func (*osDisk) Abs(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	dir, _ := syscall.Getwd() // if it is gone, relative names still equal each other
	return filepath.Join(dir, name)
}

func (d *osDisk) Abandon() error {
	var errs []error
	for _, j := range d.calls.Abandon() {
		if f, ok := j.File.(*osFile); ok {
			f.unlockAtClose.Store(false) // the lock must outlast this call
		}
		errs = append(errs, fmt.Errorf("loopfs: Close left a goroutine: %v %q has not returned", j.Op, j.Name))
	}
	return errors.Join(errs...)
}

// A job is a call as a workers.Job.
type job disk.Call

func (j *job) Run()    { (*disk.Call)(j).Run(osFS{}) }
func (j *job) Finish() { j.Done() }

func (j *job) Discard() {
	if j.Opened != nil {
		_ = j.Opened.Close() // nothing was written to it
	}
}
