package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"strings"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
)

// openWAL recovers the log in dir, or begins one, for node id of a cluster of the given size.
func openWAL(t *loop.Task, dir string, id uint64, nodes int, log *slog.Logger) (*wal, error) {
	if err := prepareDir(t, filepath.Clean(dir)); err != nil {
		return nil, err
	}
	w := &wal{name: filepath.Join(dir, "log"), id: id, memory: raft.NewMemoryStorage()}
	torn := 0
	data, err := loopfs.ReadFile(t, w.name)
	if errors.Is(err, fs.ErrNotExist) {
		err = w.bootstrap(nodes)
	} else if err == nil {
		torn, err = w.replay(data)
	}
	if err != nil {
		return nil, fmt.Errorf("recovering %s: %w", w.name, err)
	}
	if voters := len(w.snapshot.GetMetadata().GetConfState().GetVoters()); voters != nodes {
		return nil, fmt.Errorf("%s is from a cluster of %d nodes, not %d", w.name, voters, nodes)
	}
	if torn > 0 {
		log.Warn("dropping a torn record", "bytes", torn)
	}
	// Rewriting removes a torn tail, but it is needed even without one. If the last process
	// ended on a failed sync, the kernel may serve bytes that it will never store.
	return w, w.rewrite(t)
}

// prepareDir makes sure that dir exists durably, and removes the temporary files that crashes have left.
func prepareDir(t *loop.Task, dir string) error {
	if err := loopfs.MkdirAll(t, dir, 0o700); err != nil {
		return err
	}
	files, err := loopfs.ReadDir(t, dir)
	for _, file := range files {
		if strings.HasPrefix(file.Name(), ".replace-") {
			err = errors.Join(err, loopfs.Remove(t, filepath.Join(dir, file.Name())))
		}
	}
	return err
}

// bootstrap sets the state that every node of a new cluster begins with: an empty snapshot that lists the members.
func (w *wal) bootstrap(nodes int) error {
	members := new(raftpb.ConfState)
	for i := range uint64(nodes) {
		members.Voters = append(members.Voters, i+1)
	}
	one := new(uint64(1))
	snapshot := &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: one, Term: one, ConfState: members}}
	return w.remember(snapshot, &raftpb.HardState{Term: one, Commit: one}, nil)
}

// replay loads the records of a log file, and returns the size of its torn tail.
func (w *wal) replay(data []byte) (torn int, err error) {
	rest, found := bytes.CutPrefix(data, []byte(walMagic))
	if !found {
		return 0, fmt.Errorf("the file does not begin with %q", walMagic)
	}
	for first := true; first || len(rest) > 0; first = false {
		record, size, err := parseFrame(rest)
		if err == nil && !first && !bytes.HasPrefix(rest[frameHeaderSize:], w.recordPrefix()) {
			err = errors.New("it is from another file")
		}
		if err != nil {
			// No crash explains these cases, and going on would forget what the node has promised.
			offset := len(data) - len(rest)
			if first || w.containsRecord(rest) {
				return 0, fmt.Errorf("the record at byte %d is damaged: %w", offset, err)
			}
			if w.outlastsRecord(rest, offset) {
				return 0, fmt.Errorf("the record at byte %d is damaged, and so is all that follows it: %w", offset, err)
			}
			break
		}
		if record.GetFrom() != w.id {
			return 0, fmt.Errorf("the log belongs to node %d, not %d", record.GetFrom(), w.id)
		}
		w.fileID = record.To
		state := &raftpb.HardState{Term: record.Term, Vote: record.Vote, Commit: record.Commit}
		if err := w.remember(record.GetSnapshot(), state, record.GetEntries()); err != nil {
			return 0, err
		}
		rest = rest[size:]
	}
	return len(rest), nil
}
