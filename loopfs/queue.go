package loopfs

import (
	"os"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/loop"
)

// maxRunningCalls bounds the threads and the passing descriptors that one loop's file calls occupy.
const maxRunningCalls = 64

// An operation is one call to the disk.
type operation struct {
	disk.Call
	state opState
	file  *File // that it is about, or that it opened

	awaited bool // a task will return its result
	waiter  loop.Waker
	givenUp bool // the error of Loop.Close counts it

	listed  container.Node[*operation] // in the queue's unfinished
	inReady container.Node[*operation]
	places  [2]place // a Rename waits in two lines
	behind  int      // the lines in which it is not first
}

// An opState says how far an operation is. Each is followed only by later ones.
type opState uint8

const (
	queued  opState = iota // it has done nothing, and can be withdrawn
	running                // the disk has it, and will finish it
	done
)

// A line holds the unfinished operations on one File, or those that change one name, in the order made.
type line struct {
	container.List[*operation]
	name string // empty for a File's
}

// A place is an operation's place in a line.
type place struct {
	line *line
	node container.Node[*operation]
}

// A queue decides when each operation begins: once it is first in all its lines, and
// fewer than maxRunningCalls are running. An operation joins all its lines at once,
// so the oldest never waits for another. There is at most one for each task or open file.
type queue struct {
	unfinished container.List[*operation]
	ready      container.List[*operation] // first in their lines, but still queued
	running    int
	byName     map[string]*line
	spareLines container.FreeList[*line]
}

// add queues op. The disk says which spellings are one name.
func (q *queue) add(op *operation, d disk.Disk) {
	q.unfinished.Push(&op.listed, op)
	if op.file != nil {
		op.join(0, &op.file.calls)
	} else if op.mayWrite() && op.Op != disk.SyncDir {
		op.join(0, q.lineOf(d.Abs(op.Name)))
	}
	if op.Op == disk.Rename {
		if second := q.lineOf(d.Abs(op.NewName)); second != op.places[0].line {
			op.join(1, second)
		}
	}
	q.noteIfReady(op)
}

func (q *queue) lineOf(name string) *line {
	if l := q.byName[name]; l != nil {
		return l
	}
	l, ok := q.spareLines.Get()
	if !ok {
		l = new(line)
	}
	if q.byName == nil {
		q.byName = map[string]*line{}
	}
	l.name, q.byName[name] = name, l
	return l
}

func (q *queue) noteIfReady(op *operation) {
	if op.behind == 0 {
		q.ready.Push(&op.inReady, op)
	}
}

// next returns an operation that may begin, which then counts as running, or nil.
func (q *queue) next() *operation {
	if q.ready.Len() == 0 || q.running == maxRunningCalls {
		return nil
	}
	op := q.ready.Front().Value
	q.ready.Remove(&op.inReady)
	q.running++
	op.state = running
	return op
}

// remove takes out an operation that has finished or is withdrawn.
func (q *queue) remove(op *operation) {
	if op.state == running {
		q.running--
	}
	op.state = done
	q.unfinished.Remove(&op.listed)
	q.ready.Remove(&op.inReady)
	for i := range op.places {
		if p := &op.places[i]; p.line != nil {
			q.leave(p)
		}
	}
}

func (q *queue) leave(p *place) {
	l := p.line
	wasFirst := l.Front() == &p.node
	l.Remove(&p.node)
	switch {
	case l.Len() == 0 && l.name != "":
		delete(q.byName, l.name)
		q.spareLines.Put(l, maxRunningCalls)
	case l.Len() > 0 && wasFirst:
		next := l.Front().Value
		next.behind--
		q.noteIfReady(next)
	}
}

func (op *operation) join(i int, l *line) {
	if l.Len() > 0 {
		op.behind++
	}
	op.places[i].line = l
	l.Push(&op.places[i].node, op)
}

// reset readies a finished op for reuse. It keeps only Done, which is bound to op.
func (op *operation) reset() {
	done := op.Done
	*op = operation{}
	op.Done = done
}

// canWithdraw reports whether a cancellation may still take op back. Nothing takes back a Close.
func (op *operation) canWithdraw() bool { return op.state == queued && op.Op != disk.Close }

// mayWrite reports whether op can change what the disk holds.
func (op *operation) mayWrite() bool {
	switch op.Op {
	case disk.Open:
		return op.Flag&(os.O_CREATE|os.O_TRUNC) != 0
	case disk.ReadFile, disk.ReadDir, disk.Stat, disk.Readlink, disk.Read, disk.ReadAt, disk.Seek, disk.StatFile, disk.Lock:
		return false
	}
	return true
}
