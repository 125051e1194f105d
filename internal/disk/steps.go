package disk

import (
	"io/fs"
	"iter"
)

// StartInSteps is Start for a compound call, on a Disk that gives each of its steps
// a time and an outcome of its own. The Disk must finish every step that it is given.
func StartInSteps(d Disk, c *Call) {
	s := new(stepper)
	next, _ := iter.Pull(func(yield func(struct{}) bool) { // it always runs to its end
		s.yield = yield
		c.Run(s)
	})
	s.step.Done = func() {
		if _, more := next(); more {
			d.Start(&s.step)
		} else {
			c.Done()
		}
	}
	s.step.Done()
}

// A stepper is an FS that suspends its caller while a Disk makes each call. It and
// its files have only the methods that compound calls use.
type stepper struct {
	FS
	step  Call
	yield func(struct{}) bool
}

func (s *stepper) do(request Request) *Result {
	s.step.Request, s.step.Result = request, Result{}
	s.yield(struct{}{})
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
