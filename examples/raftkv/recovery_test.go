package main

import (
	"log/slog"
	"math"
	"os"
	"reflect"
	"slices"
	"testing"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// withLog calls test with the bytes of node 1's log, which ends with entries 2 and 3
// in a record each, and with the offset of the last record.
func withLog(t *testing.T, test func(task *loop.Task, data []byte, lastRecord int)) {
	testutil.Check(t, loopsim.New(1).Run(func(task *loop.Task, _ *loopnet.Network) error {
		w := testutil.Must(openWAL(task, "data", 1, clusterSize, slog.New(slog.DiscardHandler)))
		for _, index := range []uint64{2, 3} {
			entry := &raftpb.Entry{Index: &index, Term: new(uint64(1)), Data: []byte("entry")}
			testutil.Check(t, w.save(task, raft.Ready{Entries: []*raftpb.Entry{entry}, MustSync: true}))
		}
		w.close()
		data := testutil.Must(loopfs.ReadFile(task, "data/log"))
		test(task, data, len(data)-len(w.buf))
		return nil
	}))
}

// recoverFrom opens a log that holds data, and returns its last index.
func recoverFrom(task *loop.Task, data []byte, id uint64, nodes int) (uint64, error) {
	if err := loopfs.WriteFile(task, "data/log", data, 0o600); err != nil {
		return 0, err
	}
	w, err := openWAL(task, "data", id, nodes, slog.New(slog.DiscardHandler))
	if err != nil {
		return 0, err
	}
	defer w.close()
	return w.memory.LastIndex()
}

func TestRecoveryDropsOnlyATornLastRecord(t *testing.T) {
	withLog(t, func(task *loop.Task, data []byte, lastRecord int) {
		testutil.Equal(t, testutil.Must(recoverFrom(task, data, 1, clusterSize)), 3)
		for end := lastRecord; end < len(data); end++ {
			zeroed := slices.Concat(data[:end], make([]byte, len(data)-end))
			testutil.Equal(t, testutil.Must(recoverFrom(task, data[:end], 1, clusterSize)), 2)
			testutil.Equal(t, testutil.Must(recoverFrom(task, zeroed, 1, clusterSize)), 2)
		}
	})
}

func TestRecoveryRefusesOtherDamageAndLeavesTheFile(t *testing.T) {
	withLog(t, func(task *loop.Task, data []byte, lastRecord int) {
		for i := range lastRecord {
			damaged := slices.Clone(data)
			damaged[i] ^= 1
			if _, err := recoverFrom(task, damaged, 1, clusterSize); err == nil {
				t.Errorf("damage at byte %d was not noticed", i)
			}
			testutil.Equal(t, string(testutil.Must(loopfs.ReadFile(task, "data/log"))), string(damaged))
		}
	})
}

func TestRecoveryRefusesAnotherNodesLog(t *testing.T) {
	withLog(t, func(task *loop.Task, data []byte, _ int) {
		testutil.Contains(t, testutil.Second(recoverFrom(task, data, 2, clusterSize)), "belongs to node 1")
		testutil.Contains(t, testutil.Second(recoverFrom(task, data, 1, 5)), "cluster of 3 nodes")
	})
}

func TestRecoveryRemovesTemporaryFiles(t *testing.T) {
	withLog(t, func(task *loop.Task, data []byte, _ int) {
		testutil.Check(t, loopfs.WriteFile(task, "data/.replace-7.tmp", data, 0o600))
		testutil.Must(recoverFrom(task, data, 1, clusterSize))
		testutil.ErrorIs(t, testutil.Second(loopfs.Stat(task, "data/.replace-7.tmp")), os.ErrNotExist)
	})
}

// The daemon of commit 737dda5 wrote testdata/log1, as a cluster of one node. It has a
// snapshot at index 7 and four entries after that. It must never be written again.
func TestLogOfVersion1OpensWhole(t *testing.T) {
	data := testutil.Must(os.ReadFile("testdata/log1"))
	testutil.Check(t, loopsim.New(1).Run(func(task *loop.Task, _ *loopnet.Network) error {
		testutil.Check(t, loopfs.MkdirAll(task, "data", 0o700))
		testutil.Check(t, loopfs.WriteFile(task, "data/log", data, 0o600))
		for range 2 { // the second time, from the file that recovery has written
			n := newNode(config{id: 1, peers: []string{"node1:7000"}, dir: "data", log: slog.New(slog.DiscardHandler)})
			if err := n.restore(task); err != nil {
				return err
			}
			n.wal.close()
			testutil.Equal(t, n.status, status{Term: 2, Vote: 1, Applied: 7})
			testutil.Equal(t, n.wal.state.GetCommit(), 10)
			testutil.Equal(t, testutil.Must(n.wal.memory.LastIndex()), 11)
			for _, entry := range testutil.Must(n.wal.memory.Entries(8, 12, math.MaxUint64)) {
				testutil.Check(t, n.apply(entry))
			}
			want := &store{
				Values: map[string]string{"greeting": "hello, world", "list": "ab", "naïve": "\"quoted\"\n"},
				Size:   41,
				Sessions: map[uint64]session{
					3: {Seq: 1, Response: response{Code: codeOK}, LastUsed: 6},
					8: {Seq: 1, Response: response{Code: codeOK}, LastUsed: 9},
				},
			}
			if !reflect.DeepEqual(n.store, want) {
				t.Errorf("the store is %+v, want %+v", n.store, want)
			}
		}
		return nil
	}))
}
