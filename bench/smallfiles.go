package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
)

// fileCalls are the functions of package os, or those of loopfs for one task.
type fileCalls struct {
	open     func(name string, flag int) (io.ReadWriteCloser, error)
	readFile func(name string) ([]byte, error)
	stat     func(name string) (fs.FileInfo, error)
}

var osCalls = fileCalls{
	open:     func(name string, flag int) (io.ReadWriteCloser, error) { return os.OpenFile(name, flag, 0o600) },
	readFile: os.ReadFile,
	stat:     os.Stat,
}

func loopfsCalls(t *loop.Task) fileCalls {
	return fileCalls{
		open:     func(name string, flag int) (io.ReadWriteCloser, error) { return loopfs.OpenFile(t, name, flag, 0o600) },
		readFile: func(name string) ([]byte, error) { return loopfs.ReadFile(t, name) },
		stat:     func(name string) (fs.FileInfo, error) { return loopfs.Stat(t, name) },
	}
}

// smallFileBenchmarks are the calls that are so short that a hand-off to a helper would be most of their cost.
func smallFileBenchmarks() []benchmark {
	beside := func(name, work string, measure func(*worker, fileCalls) float64, target ...goal) benchmark {
		b := duel(name, comparison{work: "CPU per " + work, peer: "package os", unit: nanoseconds, target: target},
			func(w *worker) {
				w.onLoop(func(t *loop.Task, _ *loop.Loop) { w.send(sample{cost: measure(w, loopfsCalls(t))}) })
			},
			func(w *worker) { w.send(sample{cost: measure(w, osCalls)}) })
		b.table = filesTable
		return b
	}
	return []benchmark{
		beside("file-scan", "4 KiB of a cached 16 MiB file, read in order through bufio", scanFile, ratioAtMost(1.7)),
		beside("file-whole", "ReadFile of a cached 1 KiB", readWholeFiles(1<<10, 30_000), ratioAtMost(0.9)),
		beside("file-whole-large", "ReadFile of a cached 128 KiB", readWholeFiles(128<<10, 3000)),
		beside("file-stat", "Stat", statFiles, ratioAtMost(2.7)),
		beside("file-write", "append, with no Sync", appendRecords),
	}
}

func scanFile(w *worker, calls fileCalls) float64 {
	records, passes := size(w.job, 16<<20, 64<<10)/recordSize, size(w.job, 20, 1)
	name, content := filepath.Join(w.TempDir(), "records"), make([]byte, records*recordSize)
	for i := range records {
		binary.LittleEndian.PutUint32(content[i*recordSize:], uint32(i))
	}
	w.check(os.WriteFile(name, content, 0o600))
	record := make([]byte, recordSize)
	return w.cpuEach(passes*len(content)/blockSize, func() {
		for range passes {
			f := testutil.Must(calls.open(name, os.O_RDONLY))
			r, seen := bufio.NewReader(f), 0
			for _, err := io.ReadFull(r, record); err != io.EOF; _, err = io.ReadFull(r, record) {
				w.check(err)
				w.expect("the record's number", int(binary.LittleEndian.Uint32(record)), seen)
				seen++
			}
			w.expect("records", seen, records)
			w.check(f.Close())
		}
	})
}

// writeFiles makes a directory of files, each of which repeats the byte that is its index.
func writeFiles(w *worker, length int) (names []string) {
	dir := w.TempDir()
	for i := range 64 {
		names = append(names, filepath.Join(dir, strconv.Itoa(i)))
		w.check(os.WriteFile(names[i], bytes.Repeat([]byte{byte(i)}, length), 0o600))
	}
	return names
}

func readWholeFiles(length, count int) func(*worker, fileCalls) float64 {
	return func(w *worker, calls fileCalls) float64 {
		names, reads := writeFiles(w, length), size(w.job, count, 100)
		return w.cpuEach(reads, func() {
			for i := range reads {
				data := testutil.Must(calls.readFile(names[i%len(names)]))
				w.expect("bytes read", len(data), length)
				w.expect("the last byte", int(data[length-1]), i%len(names))
			}
		})
	}
}

func statFiles(w *worker, calls fileCalls) float64 {
	names, count := writeFiles(w, recordSize), size(w.job, 50_000, 100)
	return w.cpuEach(count, func() {
		for i := range count {
			w.expect("the size", int(testutil.Must(calls.stat(names[i%len(names)])).Size()), recordSize)
		}
	})
}

func appendRecords(w *worker, calls fileCalls) float64 {
	name, record, count := filepath.Join(w.TempDir(), "log"), make([]byte, recordSize), size(w.job, 50_000, 100)
	f := testutil.Must(calls.open(name, appendFlag))
	each := w.cpuEach(count, func() {
		for range count {
			w.check(testutil.Second(f.Write(record)))
		}
	})
	w.check(f.Close())
	w.expect("bytes appended", int(testutil.Must(os.Stat(name)).Size()), count*recordSize)
	return each
}
