package main

import (
	"bytes"
	"log/slog"
	"math"
	"math/rand/v2"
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

// withRecords returns a log with more records, each with an entry of the given size, and their offsets.
func withRecords(log []byte, count, size int) (data []byte, offsets []int) {
	w := &wal{id: 1, state: &raftpb.HardState{Term: new(uint64(1)), Commit: new(uint64(1))}}
	first, _, _ := parseFrame(log[len(walMagic):]) // the caller's log is intact
	data, w.fileID = slices.Clone(log), first.To
	for i := range uint64(count) {
		entry := &raftpb.Entry{Index: new(4 + i), Term: w.state.Term, Data: bytes.Repeat([]byte("x"), size)}
		offsets = append(offsets, len(data))
		data = testutil.Must(appendFrame(data, w.record(nil, []*raftpb.Entry{entry})))
	}
	return data, offsets
}

func TestRecoveryRefusesALogThatIsZeroedFromInsideAnEarlierRecord(t *testing.T) {
	withLog(t, func(task *loop.Task, data []byte, _ int) {
		data, offsets := withRecords(data, 100, 40)
		for start := offsets[53] + lengthSize; start < offsets[54]; start++ {
			zeroed := slices.Concat(data[:start], make([]byte, len(data)-start))
			testutil.Contains(t, testutil.Second(recoverFrom(task, zeroed, 1, clusterSize)), "is damaged")
			testutil.Equal(t, bytes.Equal(testutil.Must(loopfs.ReadFile(task, "data/log")), zeroed), true)
		}
	})
}

func TestRecoveryDropsALastRecordThatHasLostAnySector(t *testing.T) {
	withLog(t, func(task *loop.Task, data []byte, _ int) {
		for padding := 200; padding < 200+sectorSize; padding++ { // so that it begins at every place in a sector
			synced, _ := withRecords(data, 1, padding)
			whole, _ := withRecords(synced, 1, 700)
			for sector := len(synced) / sectorSize * sectorSize; sector < len(whole); sector += sectorSize {
				torn := slices.Clone(whole)
				clear(torn[max(sector, len(synced)):min(sector+sectorSize, len(torn))])
				testutil.Check(t, testutil.Second(recoverFrom(task, torn, 1, clusterSize)))
				if sector <= len(synced) { // stale bytes may pass for a short length
					copy(torn[len(synced):sector+sectorSize], []byte{0, 0, 0, 1})
					testutil.Check(t, testutil.Second(recoverFrom(task, torn, 1, clusterSize)))
				}
			}
		}
	})
}

func TestRecoveryDropsATailThatHoldsAnEarlierFilesRecords(t *testing.T) {
	withLog(t, func(task *loop.Task, old []byte, _ int) {
		testutil.Must(recoverFrom(task, old, 1, clusterSize))
		rewritten := testutil.Must(loopfs.ReadFile(task, "data/log"))
		longer, _ := withRecords(old, 3, 40)
		for start := len(old); start < len(longer); start++ {
			testutil.Equal(t, testutil.Must(recoverFrom(task, slices.Concat(rewritten, longer[start:]), 1, clusterSize)), 3)
		}
	})
}

func TestRecoveryDropsARandomTail(t *testing.T) {
	tail := make([]byte, 10<<20)
	testutil.Must(rand.NewChaCha8([32]byte{}).Read(tail))
	withLog(t, func(task *loop.Task, data []byte, _ int) {
		testutil.Equal(t, testutil.Must(recoverFrom(task, slices.Concat(data, tail), 1, clusterSize)), 3)
	})
}

func TestRecoveryDoesNotCheckEveryNearMiss(t *testing.T) {
	nearMiss := []byte{0, 1, 0, 0, 1, 2, 3, 4, fromTag, 1, termTag}
	testutil.Equal(t, (&wal{id: 1}).containsRecord(bytes.Repeat(nearMiss, 100_000)), true)
}

func TestRecoveryRefusesATailThatIsLongerThanAnyRecord(t *testing.T) {
	withLog(t, func(_ *loop.Task, data []byte, _ int) {
		zeroed := slices.Concat(data, make([]byte, maxRecordSize+1))
		_, err := (&wal{id: 1, memory: raft.NewMemoryStorage()}).replay(zeroed)
		testutil.Contains(t, err, "is damaged")
	})
}
