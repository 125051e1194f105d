package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
)

const (
	ballotFile   = "ballot"
	ballotFormat = "term %d voted for %d\n"
)

// A ballot is what a node must remember across a restart.
type ballot struct {
	term     uint64
	votedFor int // a member's number, from 1; zero for nobody
}

// loadBallot returns the zero ballot on a node's first start.
func loadBallot(t *loop.Task) (b ballot, err error) {
	data, err := loopfs.ReadFile(t, ballotFile)
	if errors.Is(err, fs.ErrNotExist) {
		return b, nil
	} else if err != nil {
		return b, err
	}
	if _, err := fmt.Sscanf(string(data), ballotFormat, &b.term, &b.votedFor); err != nil {
		return b, fmt.Errorf("%s holds %q: %w", ballotFile, data, err)
	}
	// An earlier process may have been killed before it had synced the directory.
	return b, loopfs.SyncDir(t, ".")
}

// saveBallot returns once b would survive a loss of power.
func saveBallot(t *loop.Task, b ballot) error {
	return loopfs.ReplaceFile(t, ballotFile, fmt.Appendf(nil, ballotFormat, b.term, b.votedFor), 0o644)
}
