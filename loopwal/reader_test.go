package loopwal_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopwal"
)

// The small log has a rewritten record, one from an earlier Open, and then two syncs of two records each.
var smallLog = []string{"rewritten", "replayed", "", "second of a sync", "last sync\x00\xff", "end"}

const (
	sealedRecords  = 2
	beforeLastSync = 4
)

func makeSmallLog(t *testing.T, task *loop.Task) (unclosed, closed []byte) {
	log := mustOpen(task)
	testutil.Check(t, errors.Join(rewrite(task, log, smallLog[0]), appendAll(task, log, smallLog[1])))
	abandon(t, task, log)
	log = mustOpen(task)
	testutil.Check(t, errors.Join(appendAll(task, log, smallLog[2:4]...), appendAll(task, log, smallLog[4:]...)))
	unclosed = readLog(task)[:log.Size()+30]
	testutil.Check(t, log.Close(task))
	return unclosed, readLog(task)
}

// recordAt returns the index and the offset of the small log's frame that has the byte at offset.
func recordAt(offset int) (index, start int) {
	start = loopwal.HeaderSize
	for ; index < len(smallLog) && start+loopwal.HeadSize+len(smallLog[index]) <= offset; index++ {
		start += loopwal.HeadSize + len(smallLog[index])
	}
	return index, start
}

func wantCorrupt(t *testing.T, task *loop.Task, file []byte, offset int) {
	t.Helper()
	writeLog(t, task, file)
	_, err := replayed(task)
	testutil.ErrorIs(t, err, loopwal.ErrCorrupt)
	testutil.Contains(t, err, fmt.Sprintf("log, at offset %d:", offset))
	testutil.Equal(t, bytes.Equal(readLog(task), file), true)
}

func allocatedBy(fn func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestEachByteFlipped(t *testing.T) {
	inWorld(t, func(task *loop.Task, _ *loopsim.World) {
		unclosed, closed := makeSmallLog(t, task)
		flipEach := func(intact []byte, protected int) {
			for offset := range intact {
				for _, bits := range []byte{1, 2, 0x80, 0xff} {
					file := slices.Clone(intact)
					file[offset] ^= bits
					writeLog(t, task, file)
					switch index, start := recordAt(offset); {
					case offset < len("loopwal 1\n"):
						wantCorrupt(t, task, file, 0)
					case offset < loopwal.HeaderSize:
						wantRecords(t, task, smallLog...)
					case index < protected:
						wantCorrupt(t, task, file, start)
					default:
						wantRecords(t, task, smallLog[:index]...)
					}
				}
			}
		}
		flipEach(closed, len(smallLog))
		flipEach(unclosed, beforeLastSync)
	})
}

func TestCutAtEachLength(t *testing.T) {
	inWorld(t, func(task *loop.Task, _ *loopsim.World) {
		unclosed, closed := makeSmallLog(t, task)
		cutEach := func(intact []byte, protected int) {
			for length := range intact {
				switch index, start := recordAt(length); {
				case length < loopwal.HeaderSize:
					wantCorrupt(t, task, intact[:length], 0)
				case index < protected:
					wantCorrupt(t, task, intact[:length], start)
				default:
					writeLog(t, task, intact[:length])
					wantRecords(t, task, smallLog[:index]...)
				}
			}
		}
		cutEach(closed, len(smallLog))
		cutEach(unclosed, sealedRecords)
	})
}

func TestAnyRecordOfALaterSyncExposesDamage(t *testing.T) {
	inWorld(t, func(task *loop.Task, _ *loopsim.World) {
		file, closed := makeSmallLog(t, task)
		_, last := recordAt(len(closed) - 1)
		_, from := recordAt(last - 2*loopwal.HeadSize)
		clear(file[from:last])
		wantCorrupt(t, task, file, from)
	})
}

func TestDamageIsFoundAcrossReads(t *testing.T) {
	inWorld(t, func(task *loop.Task, _ *loopsim.World) {
		for size := 256<<10 - 130; size < 256<<10; size += testutil.Scaled(1, 7) {
			log := mustOpen(task)
			testutil.Check(t, errors.Join(rewrite(task, log), appendAll(task, log, strings.Repeat("x", size)), appendAll(task, log, "")))
			file := abandon(t, task, log)
			damaged := slices.Clone(file)
			damaged[loopwal.HeaderSize+4]++
			wantCorrupt(t, task, damaged, loopwal.HeaderSize)
			writeLog(t, task, file)
		}
	})
}

func TestStaleBlocksAreNotRecords(t *testing.T) {
	inWorld(t, func(task *loop.Task, _ *loopsim.World) {
		const frame = loopwal.HeadSize + 1
		const second, third = loopwal.HeaderSize + frame, loopwal.HeaderSize + 2*frame
		log := mustOpen(task)
		testutil.Check(t, appendAll(task, log, "a", "b", "c"))
		old := abandon(t, task, log)
		writeLog(t, task, slices.Concat(old[:second], make([]byte, frame), old[third:]))

		log = mustOpen(task) // drops b and c
		testutil.Check(t, appendAll(task, log, "B"))
		writeLog(t, task, slices.Concat(abandon(t, task, log)[:third], old[third:]))
		wantRecords(t, task, "a", "B")

		log = mustOpen(task)
		testutil.Check(t, rewrite(task, log, "A"))
		rewritten := abandon(t, task, log)
		wantCorrupt(t, task, slices.Concat(rewritten[:loopwal.HeaderSize], old[loopwal.HeaderSize:]), loopwal.HeaderSize)
		writeLog(t, task, slices.Concat(rewritten, old[second:]))
		wantRecords(t, task, "A")

		writeLog(t, task, slices.Concat(old[:third], old[second:third])) // a frame in the wrong place
		wantRecords(t, task, "a", "b")
	})
}

func TestDroppedRecordThatComesBackIsDamage(t *testing.T) {
	inWorld(t, func(task *loop.Task, _ *loopsim.World) {
		const frame = loopwal.HeadSize + 1
		const second, third = loopwal.HeaderSize + frame, loopwal.HeaderSize + 2*frame
		log := mustOpen(task)
		testutil.Check(t, appendAll(task, log, "a", "b"))
		old := abandon(t, task, log)
		writeLog(t, task, old[:second])

		log = mustOpen(task) // drops b
		testutil.Check(t, errors.Join(appendAll(task, log, "B", "C"), log.Close(task)))
		file := readLog(task)
		copy(file[second:third], old[second:])
		wantCorrupt(t, task, file, len(file))
	})
}

func TestFirstBlockThatGoesBackInTimeIsDamage(t *testing.T) {
	inWorld(t, func(task *loop.Task, _ *loopsim.World) {
		log := mustOpen(task)
		testutil.Check(t, appendAll(task, log, "a"))
		old, end := abandon(t, task, log), int(log.Size())
		log = mustOpen(task)
		testutil.Check(t, errors.Join(appendAll(task, log, strings.Repeat("b", 600), "c"), log.Close(task)))
		file := readLog(task)
		wantCorrupt(t, task, slices.Concat(old[:loopwal.HeaderSize], file[loopwal.HeaderSize:]), end)
		wantCorrupt(t, task, slices.Concat(old[:512], file[512:]), end)
	})
}

func TestMemoryOfOpen(t *testing.T) {
	onRealDisk(t, func(task *loop.Task) {
		records := slices.Repeat([]string{strings.Repeat("x", 4000)}, testutil.Scaled(20_000, 9000))
		log := mustOpen(task)
		testutil.Check(t, appendAll(task, log, records...)) // one sync, all of which Open must write back
		file := abandon(t, task, log)
		open := func(wantCount int, wantErr error) {
			count := 0
			allocated := allocatedBy(func() {
				log, err := loopwal.Open(task, "log", func([]byte) error { count++; return nil })
				if err == nil {
					err = log.Close(task)
				}
				testutil.ErrorIs(t, err, wantErr)
			})
			testutil.Equal(t, count, wantCount)
			if allocated > 16<<20 {
				t.Errorf("Open allocated %d bytes", allocated)
			}
		}
		open(len(records), nil)
		open(len(records), nil)
		copy(file, readLog(task)[:loopwal.HeaderSize])
		file[loopwal.HeaderSize+11] = 2 // the first record claims 32 MiB
		writeLog(t, task, file)
		open(0, loopwal.ErrCorrupt)
	})
}

func TestVersion1Opens(t *testing.T) {
	file := testutil.Must(os.ReadFile("testdata/log1"))
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		writeLog(t, task, file)
		log := mustOpen(task)
		testutil.Check(t, errors.Join(appendAll(task, log, "new"), log.Close(task)))
		wantRecords(t, task, append(slices.Clone(smallLog), "new")...)
	})
}

// FuzzOpen checks that any file is either refused and left alone, or becomes a log that keeps what it replayed.
func FuzzOpen(f *testing.F) {
	file := testutil.Must(os.ReadFile("testdata/log1"))
	for _, seed := range [][]byte{file, nil, file[:loopwal.HeaderSize], file[:len(file)/2], slices.Concat(file, file), bytes.ToUpper(file)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		inWorld(t, func(task *loop.Task, _ *loopsim.World) {
			writeLog(t, task, file)
			records, err := replayed(task)
			if len(records) > len(smallLog) || !slices.Equal(records, smallLog[:len(records)]) {
				t.Fatalf("replayed %q, which nobody appended", records)
			}
			if err != nil {
				testutil.ErrorIs(t, err, loopwal.ErrCorrupt)
				testutil.Equal(t, bytes.Equal(readLog(task), file), true)
				return
			}
			log := mustOpen(task)
			testutil.Check(t, errors.Join(appendAll(task, log, "new"), log.Close(task)))
			wantRecords(t, task, append(records, "new")...)
		})
	})
}
