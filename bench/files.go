package main

import (
	"encoding/binary"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

const (
	recordSize = 128
	blockSize  = 4 << 10
	appendFlag = os.O_RDWR | os.O_CREATE | os.O_APPEND
)

var filesTable = &table{
	title: "Files",
	note: "One task, or one goroutine, uses a file in the temporary directory (`TMPDIR`). An append is 128 bytes. " +
		"Reads are scattered over 16 MiB that the kernel has cached.",
	columns: comparisonColumns,
}

// A benchFile is what *os.File and *loopfs.File have in common.
type benchFile interface {
	io.Writer
	io.ReaderAt
	Sync() error
	Truncate(size int64) error
	Stat() (fs.FileInfo, error)
}

func fileBenchmarks() []benchmark {
	const peer, small, large = "package os", "an empty file", "256 MiB"
	onRealDisk := func(name string, c comparison, work func(*worker, benchFile)) benchmark {
		b := duel(name, c, func(w *worker) {
			w.onLoop(func(t *loop.Task, _ *loop.Loop) {
				work(w, testutil.Must(loopfs.OpenFile(t, filepath.Join(w.TempDir(), name), appendFlag, 0o600)))
			})
		}, func(w *worker) {
			f := testutil.Must(os.OpenFile(filepath.Join(w.TempDir(), name), appendFlag, 0o600))
			work(w, f)
			w.check(f.Close())
		})
		b.table = filesTable
		return b
	}
	simulated := func(name string, fileSize int, work func(*worker, benchFile, int)) side {
		return side{name: name, ours: true, work: func(w *worker) { onSimulatedFile(w, fileSize, work) }}
	}
	underTwo := []goal{atMost(float64(2*time.Microsecond), nanoseconds)}
	return []benchmark{
		onRealDisk("file-append", comparison{work: "an append and a Sync", peer: peer, unit: nanoseconds, target: []goal{ratioAtMost(1.15)}},
			func(w *worker, f benchFile) { appendAndSync(w, f, size(w.job, 4000, 10)) }),
		onRealDisk("file-read", comparison{work: "CPU per cached 4 KiB ReadAt", peer: peer, unit: nanoseconds, target: []goal{ratioAtMost(2)}},
			readCachedBlocks),
		{
			name:  "sim-file",
			table: filesTable,
			sides: []side{simulated(small, 0, appendAndSync), simulated(large, 256<<20, appendAndSync)},
			rows: []row{
				comparison{work: "a simulated append and Sync, to " + small, ours: small, unit: nanoseconds, target: underTwo},
				comparison{work: "the same, to " + large, ours: large, peer: small, unit: nanoseconds, target: underTwo},
			},
		},
		{
			name:  "sim-truncate",
			table: filesTable,
			sides: []side{simulated(small, 0, appendAndTruncate), simulated(large, 256<<20, appendAndTruncate)},
			rows: []row{
				comparison{work: "a simulated append and a Truncate that undoes it, on " + small, ours: small, unit: nanoseconds},
				comparison{work: "the same, on " + large, ours: large, peer: small, unit: nanoseconds, target: []goal{ratioAtMost(2)}},
			},
		},
	}
}

func appendAndSync(w *worker, f benchFile, appends int) {
	record, before := make([]byte, recordSize), testutil.Must(f.Stat()).Size()
	each := timeEach(appends, func() {
		for range appends {
			w.check(testutil.Second(f.Write(record)))
			w.check(f.Sync())
		}
	})
	w.expect("bytes appended", int(testutil.Must(f.Stat()).Size()-before), appends*recordSize)
	w.send(sample{cost: each})
}

func appendAndTruncate(w *worker, f benchFile, appends int) {
	record, before := make([]byte, recordSize), testutil.Must(f.Stat()).Size()
	each := timeEach(appends, func() {
		for range appends {
			w.check(testutil.Second(f.Write(record)))
			w.check(f.Truncate(before))
		}
	})
	w.expect("bytes left", int(testutil.Must(f.Stat()).Size()), int(before))
	w.send(sample{cost: each})
}

// writeBlocks appends blocks that each begin with their own number.
func writeBlocks(w *worker, f benchFile, blocks int) {
	block := make([]byte, blockSize)
	for i := range blocks {
		binary.LittleEndian.PutUint32(block, uint32(i))
		w.check(testutil.Second(f.Write(block)))
	}
	w.check(f.Sync())
}

func readCachedBlocks(w *worker, f benchFile) {
	const stride = 1021 // a prime, so that every block is read
	blocks, reads := size(w.job, 4096, 16), size(w.job, 300_000, 100)
	writeBlocks(w, f, blocks)
	block := make([]byte, blockSize)
	var share float64
	each := timeEach(reads, func() {
		share = w.cpuShareOf(func() {
			for i := range reads {
				number := i * stride % blocks
				w.check(testutil.Second(f.ReadAt(block, int64(number)*blockSize)))
				w.expect("the block's number", int(binary.LittleEndian.Uint32(block)), number)
			}
		})
	})
	w.send(sample{cost: each * share})
}

func onSimulatedFile(w *worker, fileSize int, work func(w *worker, f benchFile, count int)) {
	w.check(loopsim.New(1).Run(func(t *loop.Task, _ *loopnet.Network) error {
		f := testutil.Must(loopfs.OpenFile(t, "log", appendFlag, 0o600))
		writeBlocks(w, f, size(w.job, fileSize, fileSize>>10)/blockSize)
		work(w, f, size(w.job, 200_000, 100))
		return nil
	}))
}
