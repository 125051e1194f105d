package disk

import (
	"io/fs"
	"iter"

	"github.com/tickloop/tickloop/internal/container"
)

// maxSpareSteppers bounds the coroutines that Steps keeps for reuse.
const maxSpareSteppers = 4

// Steps makes compound calls on a Disk that gives each of their steps a time and an
// outcome of its own. The Disk must finish every step that it is given.
type Steps struct {
	Disk   Disk
	spare  container.FreeList[*stepper] // a new one would have to grow its stack again
	closed bool
}

// Start is Disk.Start for a compound call.
func (st *Steps) Start(c *Call) {
	s, ok := st.spare.Get()
	if !ok {
		s = st.newStepper()
	}
	s.compound = c
	s.step.Done()
}

// Close ends the coroutines: the idle ones now, and the others when their calls have finished.
func (st *Steps) Close() {
	st.closed = true
	st.spare.Drain(func(s *stepper) { s.stop() })
}

// A stepper is an FS that suspends its caller while a Disk makes each call. It and
// its files have only the methods that compound calls use.
type stepper struct {
	FS
	compound *Call
	step     Call
	yield    func(finished bool) bool
	stop     func()
}

func (st *Steps) newStepper() *stepper {
	s := new(stepper)
	next, stop := iter.Pull(func(yield func(finished bool) bool) {
		s.yield = yield
		for again := true; again; again = yield(true) {
			s.compound.Run(s)
		}
	})
	s.stop = stop
	s.step.Done = func() {
		if finished, _ := next(); !finished {
			st.Disk.Start(&s.step)
			return
		}
		c := s.compound
		s.compound, s.step.Request, s.step.Result = nil, Request{}, Result{}
		if st.closed || !st.spare.Put(s, maxSpareSteppers) {
			stop()
		}
		c.Done()
	}
	return s
}

func (s *stepper) do(request Request) *Result {
	s.step.Request, s.step.Result = request, Result{}
	s.yield(false)
	return &s.step.Result
}

func (s *stepper) OpenFile(name string, flag int, perm fs.FileMode) (File, error) {
	r := s.do(Request{Op: Open, Name: name, Flag: flag, Perm: perm})
	if r.Err != nil {
		return nil, r.Err
	}
	return &steppedFile{stepper: s, opened: r.Opened, name: name}, nil
}

func (s *stepper) Mkdir(name string, perm fs.FileMode) error {
	return s.do(Request{Op: Mkdir, Name: name, Perm: perm}).Err
}

func (s *stepper) Stat(name string) (fs.FileInfo, error) {
	r := s.do(Request{Op: Stat, Name: name})
	return r.Info, r.Err
}

func (s *stepper) Lstat(name string) (fs.FileInfo, error) {
	r := s.do(Request{Op: Lstat, Name: name})
	return r.Info, r.Err
}

func (s *stepper) Readlink(name string) (string, error) {
	r := s.do(Request{Op: Readlink, Name: name})
	return r.Target, r.Err
}

func (s *stepper) Rename(from, to string) error {
	return s.do(Request{Op: Rename, Name: from, NewName: to}).Err
}

func (s *stepper) Remove(name string) error  { return s.do(Request{Op: Remove, Name: name}).Err }
func (s *stepper) SyncDir(name string) error { return s.do(Request{Op: SyncDir, Name: name}).Err }

// A steppedFile is a file that a stepper has opened.
type steppedFile struct {
	File
	stepper *stepper
	opened  File
	name    string
}

func (f *steppedFile) do(request Request) *Result {
	request.File, request.Name = f.opened, f.name
	return f.stepper.do(request)
}

func (f *steppedFile) Write(p []byte) (int, error) {
	r := f.do(Request{Op: Write, Buffer: p})
	return int(r.N), r.Err
}

func (f *steppedFile) CopyAccess(from fs.FileInfo) error {
	return f.do(Request{Op: CopyAccess, From: from}).Err
}

func (f *steppedFile) Sync() error      { return f.do(Request{Op: Sync}).Err }
func (f *steppedFile) Lock() error      { return f.do(Request{Op: Lock}).Err }
func (f *steppedFile) CheckName() error { return f.do(Request{Op: CheckName}).Err }
func (f *steppedFile) Close() error     { return f.do(Request{Op: Close}).Err }
