package main

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"sync"

	"github.com/tidwall/wal"
	"go.etcd.io/bbolt"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopwal"
)

const manyAppenders = 64

var logTable = &table{
	title: "The durable log",
	note: "Records have 128 bytes, and the files are in the temporary directory (`TMPDIR`). An appender waits until its record " +
		"is durable before it appends the next. bbolt's `MaxBatchSize` is the number of appenders, so that no batch waits for its timer. " +
		"A replay opens a log of a million records that the kernel has cached, and reads each; tidwall/wal has `NoCopy`.",
	columns: comparisonColumns,
}

func logBenchmarks() []benchmark {
	const mutex, bolt, plain, tidwall = "a write and a sync under a mutex", "bbolt's Batch", "a write and a sync", "tidwall/wal"
	const many = "a durable append, with 64 appenders"
	lone := duel("wal-lone",
		comparison{work: "a durable append, with one appender", peer: plain, unit: nanoseconds, target: []goal{ratioAtMost(1.2)}},
		func(w *worker) { appendToLog(w, 1, size(w.job, 4000, 10)) },
		func(w *worker) { appendUnderMutex(w, 1, size(w.job, 4000, 10)) })
	replay := duel("wal-replay",
		comparison{work: "replaying a record", peer: tidwall, unit: nanoseconds, speedup: true, target: []goal{ratioAtLeast(2)}},
		replayLog, replayTidwall)
	lone.table, replay.table = logTable, logTable
	return []benchmark{{
		name:  "wal-many",
		table: logTable,
		sides: []side{
			{name: ourSide, ours: true, work: func(w *worker) { appendToLog(w, manyAppenders, size(w.job, 2000, 2)) }},
			{name: mutex, work: func(w *worker) { appendUnderMutex(w, manyAppenders, size(w.job, 100, 2)) }},
			{name: bolt, work: func(w *worker) { appendToBolt(w, size(w.job, 500, 2)) }},
		},
		rows: []row{
			comparison{work: many, peer: mutex, unit: nanoseconds, speedup: true, target: []goal{ratioAtLeast(20)}},
			comparison{work: many, peer: bolt, unit: nanoseconds, speedup: true, target: []goal{ratioAtLeast(2)}},
		},
	}, lone, replay}
}

func logName(w *worker) string { return filepath.Join(w.TempDir(), "log") }

// countRecords opens the log, and checks how many records it has.
func countRecords(w *worker, t *loop.Task, name string, want int) *loopwal.Log {
	count := 0
	log := testutil.Must(loopwal.Open(t, name, func([]byte) error { count++; return nil }))
	w.expect("records", count, want)
	return log
}

func appendToLog(w *worker, appenders, each int) {
	w.onLoop(func(t *loop.Task, _ *loop.Loop) {
		name, record := logName(w), make([]byte, recordSize)
		log := countRecords(w, t, name, 0)
		took := timeEach(appenders*each, func() {
			w.check(t.Group(func(g *loop.Group) error {
				for range appenders {
					g.Go(func(t *loop.Task) (err error) {
						for i := 0; i < each && err == nil; i++ {
							_, err = log.Append(record).Await(t)
						}
						return err
					})
				}
				return nil
			}))
		})
		w.check(log.Close(t))
		w.check(countRecords(w, t, name, appenders*each).Close(t))
		w.send(sample{cost: took})
	})
}

// timeGoroutines returns the time of one call of add, when several goroutines each make some.
func timeGoroutines(w *worker, appenders, each int, add func() error) float64 {
	return timeEach(appenders*each, func() {
		var all sync.WaitGroup
		for range appenders {
			all.Go(func() {
				for range each {
					if err := add(); err != nil {
						w.Error(err)
						return
					}
				}
			})
		}
		all.Wait()
	})
}

func appendUnderMutex(w *worker, appenders, each int) {
	f, record := testutil.Must(os.OpenFile(logName(w), appendFlag, 0o600)), make([]byte, recordSize)
	var mu sync.Mutex
	took := timeGoroutines(w, appenders, each, func() error {
		mu.Lock()
		defer mu.Unlock()
		if _, err := f.Write(record); err != nil {
			return err
		}
		return f.Sync()
	})
	w.expect("bytes appended", int(testutil.Must(f.Stat()).Size()), appenders*each*recordSize)
	w.check(f.Close())
	w.send(sample{cost: took})
}

func appendToBolt(w *worker, each int) {
	db, bucket, record := testutil.Must(bbolt.Open(logName(w), 0o600, nil)), []byte("log"), make([]byte, recordSize)
	db.MaxBatchSize = manyAppenders
	w.check(db.Update(func(tx *bbolt.Tx) error { return testutil.Second(tx.CreateBucket(bucket)) }))
	took := timeGoroutines(w, manyAppenders, each, func() error {
		return db.Batch(func(tx *bbolt.Tx) error {
			b := tx.Bucket(bucket)
			b.FillPercent = 1 // the keys only grow
			return b.Put(binary.BigEndian.AppendUint64(nil, testutil.Must(b.NextSequence())), record)
		})
	})
	w.check(db.View(func(tx *bbolt.Tx) error {
		w.expect("records", tx.Bucket(bucket).Stats().KeyN, manyAppenders*each)
		return nil
	}))
	w.check(db.Close())
	w.send(sample{cost: took})
}

func recordsToReplay(w *worker) int { return size(w.job, 1_000_000, 1000) }

func numberedRecord(n int) []byte {
	record := make([]byte, recordSize)
	binary.LittleEndian.PutUint32(record, uint32(n))
	return record
}

func expectNumber(w *worker, record []byte, n int) {
	w.expect("the record's number", int(binary.LittleEndian.Uint32(record)), n)
}

func replayLog(w *worker) {
	w.onLoop(func(t *loop.Task, _ *loop.Loop) {
		name, records, seen := logName(w), recordsToReplay(w), 0
		log := countRecords(w, t, name, 0)
		for n := range records {
			log.Append(numberedRecord(n))
		}
		w.check(log.Close(t))
		took := timeEach(records, func() {
			log = testutil.Must(loopwal.Open(t, name, func(record []byte) error {
				expectNumber(w, record, seen)
				seen++
				return nil
			}))
		})
		w.expect("records", seen, records)
		w.check(log.Close(t))
		w.send(sample{cost: took})
	})
}

func replayTidwall(w *worker) {
	name, records, options := logName(w), recordsToReplay(w), *wal.DefaultOptions
	options.NoCopy = true
	log := testutil.Must(wal.Open(name, &options))
	var all wal.Batch
	for n := range records {
		all.Write(uint64(n+1), numberedRecord(n))
	}
	w.check(log.WriteBatch(&all))
	w.check(log.Close())
	took := timeEach(records, func() {
		log = testutil.Must(wal.Open(name, &options))
		for n := range records {
			expectNumber(w, testutil.Must(log.Read(uint64(n+1))), n)
		}
	})
	w.check(log.Close())
	w.send(sample{cost: took})
}
