package main

import (
	"math"
	"os"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
)

// walMagic begins the log file, and names the version of its format.
const walMagic = "raftkv log 1\n"

// maxRecordSize bounds a record that is appended, and so a torn tail. Raft's limits on
// the entries that are uncommitted or in flight keep a batch below it.
const maxRecordSize = 32 << 20

// A wal is a node's write-ahead log: one file, and a copy in memory for Raft to read.
//
// After walMagic the file is a list of records. Each is a frame whose message has the
// node's ID in From, the hard state in Term, Vote and Commit, and any new Entries, which
// replace those from the same index on. The first record also has a Snapshot. It is
// written by replacing the whole file, and each later one is synced before the next is
// appended. So a crash can tear only the last.
//
// A torn record may hold whole records of an earlier file that had the same blocks. So
// each file draws a number, which its records have in To. Older files have none.
type wal struct {
	name   string
	id     uint64
	file   *loopfs.File
	fileID *uint64
	buf    []byte

	memory   *raft.MemoryStorage
	snapshot *raftpb.Snapshot
	state    *raftpb.HardState
}

// save makes durable what rd adds to the log.
func (w *wal) save(t *loop.Task, rd raft.Ready) (err error) {
	if err := w.remember(rd.Snapshot, rd.HardState, rd.Entries); err != nil {
		return err
	}
	if !raft.IsEmptySnap(rd.Snapshot) {
		return w.rewrite(t)
	}
	if !rd.MustSync { // at most the commit index has changed, which a leader can tell us again
		return nil
	}
	w.buf, err = appendFrame(w.buf[:0], w.record(nil, rd.Entries))
	if err != nil {
		return err
	}
	if len(w.buf) > maxRecordSize {
		return w.rewrite(t)
	}
	if _, err := w.file.Write(w.buf); err != nil {
		return err
	}
	return w.file.Sync()
}

// compact replaces the entries up to index with a snapshot that holds data.
func (w *wal) compact(t *loop.Task, index uint64, data []byte) (err error) {
	// Memory keeps the entries since the previous snapshot, for followers that lag a little.
	previous := w.snapshot.GetMetadata().GetIndex()
	if first, _ := w.memory.FirstIndex(); first <= previous {
		if err := w.memory.Compact(previous); err != nil {
			return err
		}
	}
	w.snapshot, err = w.memory.CreateSnapshot(index, nil, data)
	if err != nil {
		return err
	}
	return w.rewrite(t)
}

// rewrite replaces the file with one record that holds everything.
func (w *wal) rewrite(t *loop.Task) (err error) {
	var entries []*raftpb.Entry
	first := w.snapshot.GetMetadata().GetIndex() + 1
	if last, _ := w.memory.LastIndex(); first <= last {
		entries, err = w.memory.Entries(first, last+1, math.MaxUint64)
		if err != nil {
			return err
		}
	}
	w.fileID = new(t.Loop().Rand().Uint64())
	data, err := appendFrame([]byte(walMagic), w.record(w.snapshot, entries))
	if err != nil {
		return err
	}
	w.close()
	if err := loopfs.ReplaceFile(t, w.name, data, 0o600); err != nil {
		return err
	}
	w.file, err = loopfs.OpenFile(t, w.name, os.O_WRONLY|os.O_APPEND, 0)
	return err
}

func (w *wal) record(snapshot *raftpb.Snapshot, entries []*raftpb.Entry) *raftpb.Message {
	return &raftpb.Message{
		To: w.fileID, From: &w.id, Term: w.state.Term, Vote: w.state.Vote, Commit: w.state.Commit,
		Snapshot: snapshot, Entries: entries,
	}
}

// remember updates the copy in memory. Any of its arguments may be empty.
func (w *wal) remember(snapshot *raftpb.Snapshot, state *raftpb.HardState, entries []*raftpb.Entry) error {
	if !raft.IsEmptySnap(snapshot) {
		w.snapshot = snapshot
		if err := w.memory.ApplySnapshot(snapshot); err != nil {
			return err
		}
	}
	if !raft.IsEmptyHardState(state) {
		w.state = state
		if err := w.memory.SetHardState(state); err != nil {
			return err
		}
	}
	return w.memory.Append(entries)
}

func (w *wal) close() {
	if w.file != nil {
		_ = w.file.Close() // all that matters has been synced
		w.file = nil
	}
}
