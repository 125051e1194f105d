package loopwal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"

	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/loop"
)

const (
	maxBacklog    = 256 << 20
	minRecordCost = 64 // toward maxBacklog, so that it bounds tiny records too
)

var (
	errClosed      = fmt.Errorf("loopwal: %w", fs.ErrClosed)
	errBacklog     = fmt.Errorf("loopwal: more than %d MiB of records would be waiting: %w", maxBacklog>>20, loop.ErrBacklog)
	errInterrupted = errors.New("loopwal: the records for Rewrite ended in a panic")
)

// A Log is an open write-ahead log, and belongs to the loop that opened it. Its calls
// take effect in the order in which they were made, by any of that loop's tasks and callbacks.
//
// Once an Append or a Rewrite has failed, even by a limit, all later ones fail, and so
// does Close, with errors that wrap the cause. So one success vouches for every earlier
// record. To go on after a failure, close the log and open it again, or exit.
type Log struct {
	loop  *loop.Loop
	store store
	writer

	refusal error // of an Append that broke a limit; the calls before it still finish
	closed  bool  // Close has been called, though it may still be waiting
}

// Open opens the named log, and calls replay with each of its records, oldest first.
// If there is no such file it creates an empty log, atomically. The directory must
// exist. Beside the log there may be name.lock and name.tmp. All are created with mode
// 0600. A symbolic link stands for its target. Rewrite uses the name again, so a
// program that changes its working directory must give an absolute one.
//
// While another Log has the name open, in this process or any other, Open fails at
// once with loopfs.ErrLocked. A process that takes over from another must try again.
//
// Replay runs on t and may wait. It may change its slice, but must copy what it keeps.
// What it was given is durable once Open has returned nil. If Open fails, discard
// what replay has built. The error is then replay's own, the disk's, or [ErrCorrupt];
// no record is lost, and a corrupt file is left as it is.
//
// An existing log opens with no free space on the disk, in 16 MiB of memory plus a few
// times its largest record. Open panics if replay is nil.
func Open(t *loop.Task, name string, replay func(record []byte) error) (*Log, error) {
	misuse.MustHaveFunc("loopwal: Open", replay != nil)
	l := &Log{loop: t.Loop(), store: store{name: name}}
	opened := false
	defer func() {
		if !opened { // replay may have panicked
			_ = l.store.close()
		}
	}()
	if err := l.store.open(t, replay); err != nil {
		return nil, err
	}
	opened = true
	return l, nil
}

// Append adds a copy of record to the log. It does not wait, so a callback may call it.
// The future is done once the record would survive a crash. Cancelling the future does
// not take the record back.
//
// A lone append costs one sync, and the records that are appended during a sync share
// the next. They become durable, and their futures finish, in order.
//
// A record has 0 bytes to 64 MiB. If more than 256 MiB of records would be waiting to
// become durable, each counted as 64 bytes at least, the error is loop.ErrBacklog. The
// future of a refused record also waits for those before it, unless four million are waiting so.
func (l *Log) Append(record []byte) *loop.Future[struct{}] {
	_ = l.loop.Current() // panics on another goroutine
	done, settle := loop.NewPromise[struct{}](l.loop)
	cost := max(len(record), minRecordCost)
	err := l.unusable()
	if err == nil {
		err = checkSize(record)
		if err == nil && l.backlog+cost > maxBacklog {
			err = errBacklog
		}
		l.refusal = err
	}
	if err != nil {
		l.refuse(settle, err)
		return done
	}
	j := l.jobForAppend()
	j.batch.add(record)
	j.settles = append(j.settles, settle)
	j.cost += cost
	l.backlog += cost
	l.startWriter()
	return done
}

// Rewrite replaces all that was appended before the call with records, atomically, and
// returns once they are durable. Later calls follow it, without waiting for it to
// return. After an error the log holds either the old records or the new. The disk
// needs room for both.
//
// Rewrite copies records into memory before it first waits, so they may come straight
// from state that other tasks change, and may share one buffer. That state must
// include every record appended so far, durable or not. Each record may have 64 MiB,
// and there is no limit on their sum.
//
// In a cancelled scope Rewrite does nothing, and returns context.Canceled, which is
// no failure of the log. Otherwise it finishes, whatever timeout is around it.
// It panics if records is nil.
func (l *Log) Rewrite(t *loop.Task, records iter.Seq[[]byte]) error {
	misuse.MustHaveFunc("loopwal: Rewrite", records != nil)
	l.mustOwn(t)
	if err := l.unusable(); err != nil {
		return err
	}
	if t.IsCancellation(context.Canceled) { // Checkpoint might yield, and let later calls go first
		return context.Canceled
	}
	done := l.queueRewrite(records)
	return t.Shield(func() error {
		_, err := done.Await(t)
		return err
	})
}

// queueRewrite takes its place in the queue first, in case records waits or appends.
func (l *Log) queueRewrite(records iter.Seq[[]byte]) *loop.Future[struct{}] {
	done, settle := loop.NewPromise[struct{}](l.loop)
	copied, endCopy := loop.NewPromise[struct{}](l.loop)
	j := &job{copied: copied, settles: []settleFunc{settle}}
	l.queue(j)
	l.startWriter()
	err := errInterrupted
	defer func() { endCopy(struct{}{}, err) }()
	err = copyRecords(&j.batch, records)
	return done
}

func copyRecords(b *batch, records iter.Seq[[]byte]) error {
	for record := range records {
		if err := checkSize(record); err != nil {
			return err
		}
		b.add(record)
	}
	return nil
}

// Size returns the bytes of the file that are in use: a short header, and each durable
// record with 24 bytes more. While the log is open the file may be up to 260 KiB longer.
func (l *Log) Size() int64 { return l.store.end }

// Close finishes the earlier calls, even in a cancelled scope, and then closes and
// unlocks the log, even if it has failed. Later calls of Append, Rewrite and Close fail with fs.ErrClosed.
//
// A loop that closes while its log is open also finishes the earlier calls, within its
// close timeout. The next Open then finds the log as after a kill.
func (l *Log) Close(t *loop.Task) (err error) {
	l.mustOwn(t)
	if l.closed {
		return l.unusable()
	}
	l.closed = true
	defer func() { err = errors.Join(l.failure, l.refusal, err, l.store.close()) }()
	return t.Shield(func() error {
		if l.running != nil {
			if _, err := l.running.Await(t); err != nil {
				return err
			}
		}
		if l.failure != nil {
			return nil
		}
		return l.store.seal()
	})
}

// unusable returns why the log takes no more calls, or nil.
func (l *Log) unusable() error {
	err := errors.Join(l.failure, l.refusal)
	if err != nil {
		err = fmt.Errorf("loopwal: an earlier call failed: %w", err)
	}
	if l.closed {
		return errors.Join(errClosed, err)
	}
	return err
}

func (l *Log) mustOwn(t *loop.Task) {
	if t.Loop() != l.loop {
		panic("loopwal: a Log is used by a task of another loop")
	}
}

func checkSize(record []byte) error {
	if len(record) > maxRecordSize {
		return fmt.Errorf("loopwal: a record of %d bytes is over the limit of %d MiB", len(record), maxRecordSize>>20)
	}
	return nil
}
