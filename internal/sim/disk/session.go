package disk

import (
	"errors"
	"os"
	"path"
	"syscall"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/sim/agenda"
)

// syncCostRatio is how many times longer a sync takes than any other call.
const syncCostRatio = 100

// maxSpareCalls bounds the pendingCalls that a Session keeps for reuse.
const maxSpareCalls = 1 << 14

// errHostDown is the cause of every failure after End.
var errHostDown = errors.New("the simulated process has been killed or has crashed")

// A sessionState says what a Session does with a call. Each is followed only by later ones.
type sessionState uint8

const (
	timed   sessionState = iota // it takes effect when its latency has passed
	instant                     // it takes effect at once, because the process is stopping
	ended                       // it fails at once
)

// A Session is one process's use of a Disk: its open files and its calls in progress.
type Session struct {
	disk    *Disk
	wake    func()
	state   sessionState
	handles container.List[*handle]
	steps   disk.Steps

	waiting     container.List[*pendingCall] // for their latency to pass
	results     container.Queue[*disk.Call]
	spare       container.FreeList[*pendingCall]
	syncVersion uint64 // what the call that is taking effect covers, if it is a sync

	instantCalls int // those that began after SkipLatency

	returnedEIO, returnedENOSPC bool
}

var _ disk.Disk = (*Session)(nil)

// A pendingCall is one whose latency has yet to pass.
type pendingCall struct {
	listed  container.Node[*pendingCall]
	timer   agenda.Entry
	call    *disk.Call
	version uint64 // of the disk when it began. A sync covers no later change.
	syncing bool   // it is a write with O_SYNC, which has been made and must now be synced
}

// NewSession returns a Session that calls wake when Dispatch has results to deliver.
func (d *Disk) NewSession(wake func()) *Session {
	s := &Session{disk: d, wake: wake}
	s.steps.Disk = s
	return s
}

// Start implements disk.Disk.
func (s *Session) Start(c *disk.Call) {
	if s.state == ended {
		c.Fail(errHostDown)
		c.Done()
		return
	}
	if c.Op.IsCompound() {
		s.steps.Start(c)
		return
	}
	p := s.newPendingCall()
	p.call, p.syncing = c, false
	s.waiting.Push(&p.listed, p)
	s.schedule(p, c.Op == disk.Sync || c.Op == disk.SyncDir)
	if s.state == instant {
		s.instantCalls++
		s.Dispatch()
	} else if _, count := cutPoints(c); count > 0 {
		s.disk.host.LongWriteBegan()
	}
}

// Abs implements disk.Disk. The working directory is the root.
func (*Session) Abs(name string) string { return path.Clean("/" + name) }

func (s *Session) newPendingCall() *pendingCall {
	if p, ok := s.spare.Get(); ok {
		return p
	}
	p := new(pendingCall)
	p.timer.Fire = func() { s.takeEffect(p) }
	return p
}

func (s *Session) schedule(p *pendingCall, isSync bool) {
	d := s.disk
	p.version = d.version
	if s.state == instant {
		s.takeEffect(p)
		return
	}
	latency := d.host.DrawSyncLatency()
	if !isSync {
		latency /= syncCostRatio
	}
	d.agenda.Set(&p.timer, d.agenda.After(latency))
}

// takeEffect runs p's call, and queues its result.
func (s *Session) takeEffect(p *pendingCall) {
	c := p.call
	s.syncVersion = p.version
	switch {
	case p.syncing:
		c.Err = s.disk.syncWrite(c.File.(*handle).node, c.Name, p.version)
	case readsOrChangesMetadata(c.Op) && s.disk.host.DrawError(Other):
		c.Fail(syscall.EIO)
		s.disk.host.Advise(c.Name, adviceFailedCall)
	default:
		c.Run((*sessionFS)(s))
		if isSyncedWrite(c) {
			p.syncing = true
			s.schedule(p, true)
			return
		}
	}
	if c.Err != nil {
		s.returnedEIO = s.returnedEIO || errors.Is(c.Err, syscall.EIO)
		s.returnedENOSPC = s.returnedENOSPC || errors.Is(c.Err, syscall.ENOSPC)
	}
	s.disk.host.CallEnded(c)
	s.retire(p)
	s.wake()
}

// readsOrChangesMetadata reports whether op is of the CallKind Other.
func readsOrChangesMetadata(op disk.Op) bool {
	switch op {
	case disk.Open, disk.ReadFile, disk.Read, disk.ReadAt, disk.ReadDir, disk.Stat, disk.Lstat,
		disk.Mkdir, disk.Rename, disk.Remove, disk.Truncate:
		return true
	default:
		return false
	}
}

func isWrite(c *disk.Call) bool { return c.Op == disk.Write || c.Op == disk.WriteAt }

func isSyncedWrite(c *disk.Call) bool {
	return isWrite(c) && c.Err == nil && c.N > 0 && c.File.(*handle).flag&os.O_SYNC != 0
}

// cutPoints returns the places at which a kill can end the call c: count of them, a page
// apart, from first bytes into its buffer. Linux looks for the signal between the pages of a write.
func cutPoints(c *disk.Call) (first, count int) {
	if !isWrite(c) {
		return 0, 0
	}
	off := c.Offset
	if c.Op == disk.Write {
		off = c.File.(*handle).writeOffset()
	}
	first = int(pageSize - max(off, 0)%pageSize)
	return first, (len(c.Buffer) - first + pageSize - 1) / pageSize
}

// cutShort makes a part of c, if it is a write of several pages, whose process is dying.
func (s *Session) cutShort(c *disk.Call) {
	first, count := cutPoints(c)
	if r := s.disk.rand; count > 0 && r.IntN(8) != 0 {
		part := disk.Call{Request: c.Request}
		part.Buffer = c.Buffer[:first+r.IntN(count)*pageSize]
		part.Run((*sessionFS)(s))
		if part.N > 0 {
			s.disk.host.Advise(c.Name, adviceCutWrite)
		}
	}
}

// retire moves p's call to the results.
func (s *Session) retire(p *pendingCall) {
	s.waiting.Remove(&p.listed)
	s.results.Push(p.call)
	p.call = nil
	s.spare.Put(p, maxSpareCalls)
}

// Caused reports whether err wraps EIO or ENOSPC, and a call of s has failed with the same
// number. It looks only at the number, because daemons often drop or rebuild the *fs.PathError.
func (s *Session) Caused(err error) bool {
	return s.returnedEIO && errors.Is(err, syscall.EIO) || s.returnedENOSPC && errors.Is(err, syscall.ENOSPC)
}

// Ready reports whether Dispatch has a result to deliver.
func (s *Session) Ready() bool { return s.results.Len() > 0 }

// Dispatch delivers the results, in the I/O phase of a turn.
func (s *Session) Dispatch() {
	for s.results.Len() > 0 {
		c := s.results.Pop()
		if s.state == ended {
			c.Fail(errHostDown)
		}
		c.Done()
	}
}

// SkipLatency has the calls in progress, and all later ones, take effect at once.
func (s *Session) SkipLatency() {
	s.state = instant
	for s.waiting.Len() > 0 {
		p := s.waiting.Front().Value
		s.disk.agenda.Cancel(&p.timer)
		s.takeEffect(p)
	}
	s.Dispatch()
}

// InstantCalls returns how many calls have begun since SkipLatency.
func (s *Session) InstantCalls() int { return s.instantCalls }

// End closes the open files, as the kernel does when a process dies. The calls in
// progress, and all later ones, fail at once. A write may have been made in part.
func (s *Session) End() {
	s.state = ended
	s.steps.Close()
	for p := range s.waiting.All() {
		if !p.syncing && s.disk.host.Running() {
			s.cutShort(p.call)
		}
	}
	for h := range s.handles.All() {
		_ = h.Close() // it cannot fail while it is open
	}
	for p := range s.waiting.All() {
		s.disk.agenda.Cancel(&p.timer)
		s.retire(p)
	}
	s.Dispatch()
}

// Abandon implements disk.Disk. A world ends a Session, or skips its latency, before
// it closes the loop, so no call is left by then.
func (*Session) Abandon() error { return nil }
