package main

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

const (
	tickInterval   = 20 * time.Millisecond
	heartbeatTicks = 3
	electionTicks  = 10

	maxInbox           = 4096 // messages that wait for the Raft task; more are dropped
	maxAppendSize      = 256 << 10
	maxInflightAppends = 64
	maxUncommittedSize = 16 << 20

	// compactionSize is how many bytes of applied entries make a compaction due, unless the snapshot is larger.
	compactionSize = 8 << 20
)

// A node is one replica. Only the task that calls run drives Raft and writes the log.
// The others reach it through inbox, which fills while that task waits for the disk.
type node struct {
	config
	raft  *raft.RawNode
	wal   *wal
	store *store
	links map[uint64]*link // by peer
	inbox *loopsync.Chan[*raftpb.Message]

	appliedSize int // of the entries applied since the snapshot

	status   status
	advanced loopsync.Event          // pulses after each Ready
	waiting  map[uint64]func(result) // the requests in progress, by ID
}

// A status is what a node knows of its cluster.
type status struct {
	Term    uint64 `json:"term"`
	Vote    uint64 `json:"vote"`    // whom it has voted for in this term, or 0
	Leader  uint64 `json:"leader"`  // 0 if none is known
	Applied uint64 `json:"applied"` // the index of the last entry that the store reflects
}

func newNode(cfg config) *node {
	return &node{
		config:  cfg,
		links:   map[uint64]*link{},
		inbox:   loopsync.NewChan[*raftpb.Message](maxInbox),
		waiting: map[uint64]func(result){},
	}
}

// restore recovers the node's state from its log. Entries after the snapshot are
// applied again as Raft reports them committed.
func (n *node) restore(t *loop.Task) (err error) {
	n.wal, err = openWAL(t, n.dir, n.id, len(n.peers), n.log)
	if err != nil {
		return err
	}
	if err := n.loadSnapshot(n.wal.snapshot); err != nil {
		return err
	}
	n.status.Term, n.status.Vote = n.wal.state.GetTerm(), n.wal.state.GetVote()
	n.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        n.id,
		Storage:                   n.wal.memory,
		Applied:                   n.status.Applied,
		HeartbeatTick:             heartbeatTicks,
		ElectionTick:              electionTicks,
		CheckQuorum:               true,
		PreVote:                   true,
		ReadOnlyOption:            raft.ReadOnlySafe,
		MaxSizePerMsg:             maxAppendSize,
		MaxInflightMsgs:           maxInflightAppends,
		MaxUncommittedEntriesSize: maxUncommittedSize,
		Logger:                    &raft.DefaultLogger{Logger: slog.NewLogLogger(n.log.Handler(), slog.LevelInfo)},
	})
	return err
}

// run feeds Raft with ticks and messages, and does what it asks for.
func (n *node) run(t *loop.Task) error {
	ticks := t.Loop().Interval(tickInterval)
	ticks.SetMissedTickBehavior(loop.Skip) // a burst of ticks after a pause would start a needless election
	for {
		if _, err := t.Select(ticks, n.inbox); err != nil {
			return err
		}
		if ticks.Ready() {
			if _, err := ticks.Tick(t); err != nil {
				return err
			}
			n.raft.Tick()
		}
		// Taking all that has arrived lets one sync cover many proposals.
		for m, err := n.inbox.TryRecv(); err == nil; m, err = n.inbox.TryRecv() {
			_ = n.raft.Step(m) // a message that Raft refuses is as good as lost, and its sender tries again
		}
		for n.raft.HasReady() {
			if err := n.handleReady(t, n.raft.Ready()); err != nil {
				return err
			}
		}
	}
}

func (n *node) handleReady(t *loop.Task, rd raft.Ready) error {
	// The messages are promises about the log, so they wait until it is durable.
	if err := n.wal.save(t, rd); err != nil {
		return err
	}
	n.send(rd.Messages)

	if !raft.IsEmptySnap(rd.Snapshot) {
		if err := n.loadSnapshot(rd.Snapshot); err != nil {
			return err
		}
	}
	for _, entry := range rd.CommittedEntries {
		if err := n.apply(entry); err != nil {
			return err
		}
	}
	for _, read := range rd.ReadStates {
		n.confirmRead(read)
	}
	if rd.SoftState != nil {
		n.status.Leader = rd.Lead
	}
	n.status.Term, n.status.Vote = n.wal.state.GetTerm(), n.wal.state.GetVote()
	n.advanced.Set()
	n.advanced.Clear()
	n.raft.Advance(rd)
	return n.compactIfDue(t)
}

func (n *node) apply(entry *raftpb.Entry) error {
	n.status.Applied = entry.GetIndex()
	n.appliedSize += len(entry.GetData())
	if len(entry.GetData()) == 0 { // a new leader's first entry
		return nil
	}
	var p proposal
	if err := json.Unmarshal(entry.GetData(), &p); err != nil {
		return fmt.Errorf("entry %d: %w", entry.GetIndex(), err)
	}
	n.finish(p.ID, result{response: n.store.apply(entry.GetIndex(), p.request)})
	return nil
}

func (n *node) loadSnapshot(snapshot *raftpb.Snapshot) (err error) {
	n.status.Applied = snapshot.GetMetadata().GetIndex()
	n.appliedSize = 0
	n.store, err = decodeStore(snapshot.GetData())
	return err
}

func (n *node) compactIfDue(t *loop.Task) error {
	entries := n.status.Applied - n.wal.snapshot.GetMetadata().GetIndex()
	if entries < n.snapshotEvery && n.appliedSize < max(compactionSize, len(n.wal.snapshot.GetData())) {
		return nil
	}
	n.appliedSize = 0
	data, err := json.Marshal(n.store)
	if err != nil {
		return err
	}
	return n.wal.compact(t, n.status.Applied, data)
}
