package loopwal_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopwal"
)

// A digest stands for a sequence of records. Its snapshot is a record that stands for the same.
type digest struct{ Count, Sum uint32 }

const snapshotMark = 0xff

func (d digest) snapshot() []byte {
	return testutil.Must(binary.Append([]byte{snapshotMark}, binary.BigEndian, d))
}

func (d *digest) apply(record []byte) error {
	if len(record) > 0 && record[0] == snapshotMark {
		return testutil.Second(binary.Decode(record[1:], binary.BigEndian, d))
	}
	d.Count, d.Sum = d.Count+1, crc32.Update(d.Sum+1, crc32.IEEETable, record)
	return nil
}

// A stormDaemon appends, rewrites and reopens a log, and remembers across its deaths what the log has promised.
type stormDaemon struct {
	world    *loopsim.World
	history  []digest // after each record that may be in the log, from none on
	promised uint32   // the records that were acknowledged or replayed
	sealed   int64    // the bytes that may never pass for a torn tail
	opens    int
}

func (d *stormDaemon) run(t *loop.Task) error {
	for {
		log, err := d.open(t)
		if err != nil {
			return err
		}
		if err := errors.Join(d.use(t, log), log.Close(t)); err != nil {
			return err
		}
		d.sealed = log.Size()
	}
}

func (d *stormDaemon) open(t *loop.Task) (*loopwal.Log, error) {
	if file, err := fs.ReadFile(d.world.Disk("server"), "log"); err == nil && len(file) >= loopwal.HeaderSize && loopwal.Sealed(file) < d.sealed {
		return nil, fmt.Errorf("%d bytes are sealed, want %d", loopwal.Sealed(file), d.sealed)
	}
	var got digest
	log, err := loopwal.Open(t, "log", func(record []byte) error {
		defer clear(record)
		return got.apply(record)
	})
	if err != nil {
		return nil, err
	}
	if got.Count < d.promised || int(got.Count) >= len(d.history) || got != d.history[got.Count] {
		return nil, fmt.Errorf("replayed %v, of %d records promised and %d appended", got, d.promised, len(d.history)-1)
	}
	d.world.Sometimes("a record is kept that was not acknowledged", got.Count > d.promised)
	d.world.Sometimes("a sync is kept in part", got.Count > d.promised && int(got.Count) < len(d.history)-1)
	d.history, d.promised, d.sealed = d.history[:got.Count+1], got.Count, log.Size()
	d.opens++
	return log, nil
}

func (d *stormDaemon) use(t *loop.Task, log *loopwal.Log) error {
	random := d.world.Rand()
	return t.Group(func(g *loop.Group) error {
		for range random.IntN(12) {
			if random.IntN(6) == 0 {
				g.Go(func(t *loop.Task) error {
					state := d.history[len(d.history)-1]
					d.sealed = 0
					return d.promise(state, log.Rewrite(t, slices.Values([][]byte{state.snapshot()})))
				})
			}
			for range random.IntN(4) {
				record := slices.Repeat([]byte{byte(random.IntN(snapshotMark))}, random.IntN(1<<random.IntN(14)))
				state := d.history[len(d.history)-1]
				_ = state.apply(record)
				d.history = append(d.history, state)
				done := log.Append(record)
				g.Go(func(t *loop.Task) error { return d.promise(state, await(t, done)) })
			}
			if err := t.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond); err != nil {
				return err
			}
		}
		return nil
	})
}

func (d *stormDaemon) promise(state digest, err error) error {
	if err == nil {
		d.promised = max(d.promised, state.Count)
	}
	return err
}

// storm returns the first promise that the log breaks. Beside the storm's own faults,
// some syncs are met by a kill or a crash, so that those come in quick succession too.
func storm(w *loopsim.World, tap func(*disk.Call) bool) error {
	d := &stormDaemon{world: w, history: []digest{{}}}
	syncs := 0
	w.Host("server", func(t *loop.Task, _ *loopnet.Network) error {
		tapDisk(t, func(c *disk.Call) bool {
			if isSync(c) {
				syncs++
			}
			return tap(c)
		})
		return d.run(t)
	})
	return w.Run(func(t *loop.Task, _ *loopnet.Network) error {
		for range 8 {
			for until := syncs + 1 + w.Rand().IntN(8); syncs < until; {
				if err := t.Sleep(time.Millisecond); err != nil {
					return err
				}
			}
			if w.Rand().IntN(2) == 0 {
				w.Kill("server")
			}
			w.Restart("server")
		}
		if err := w.Storm(t, time.Second, loopsim.Kills|loopsim.Crashes|loopsim.DiskErrors|loopsim.Delays|loopsim.Stalls); err != nil {
			return err
		}
		w.Restart("server") // so that the last records are checked too
		for opens := d.opens; d.opens == opens; {
			if err := t.Sleep(10 * time.Millisecond); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestStormsLoseNothingAcknowledged(t *testing.T) {
	loopsim.Explore(t, testutil.Scaled(1000, 30), func(t *testing.T, w *loopsim.World) {
		testutil.Check(t, storm(w, func(*disk.Call) bool { return false }))
	})
}

// callPath names the package's functions that are on the stack.
func callPath() string {
	var pcs [64]uintptr
	var path []string
	frames := runtime.CallersFrames(pcs[:runtime.Callers(0, pcs[:])])
	for f, more := frames.Next(); more; f, more = frames.Next() {
		if _, name, ours := strings.Cut(f.Function, "/loopwal."); ours && !strings.Contains(name, ".func") {
			path = append(path, name[strings.LastIndex(name, ".")+1:])
		}
	}
	slices.Reverse(path)
	return strings.Join(path, ".")
}

func TestEverySyncIsNeeded(t *testing.T) {
	paths := map[string]bool{}
	for seed := range uint64(5) {
		testutil.Check(t, storm(loopsim.New(seed), func(c *disk.Call) bool {
			if isSync(c) {
				paths[callPath()] = true
			}
			return false
		}))
	}
	testutil.Equal(t, len(paths), 9) // 2 to create, 3 to recover, 1 to append, 2 to rewrite and 1 to close
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		t.Run(path, func(t *testing.T) {
			for seed := range uint64(1000) {
				if err := storm(loopsim.New(seed), func(c *disk.Call) bool { return isSync(c) && callPath() == path }); err != nil {
					t.Logf("seed %d: %.150v", seed, err)
					return
				}
			}
			t.Error("no seed fails without this sync")
		})
	}
}

func TestFullDisk(t *testing.T) {
	loopsim.Explore(t, testutil.Scaled(100, 10), func(t *testing.T, w *loopsim.World) {
		d := &stormDaemon{world: w, history: []digest{{}}}
		var openErr, useErr error
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			var log *loopwal.Log
			log, openErr = d.open(task)
			if openErr == nil {
				for useErr = nil; useErr == nil; {
					useErr = d.use(task, log)
				}
			}
			return nil
		})
		w.SetDiskSize("server", 4096+w.Rand().Int64N(8192))
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
			for round := range 4 {
				testutil.Check(t, task.Sleep(time.Hour))
				testutil.Check(t, openErr)
				testutil.ErrorIs(t, useErr, syscall.ENOSPC)
				testutil.Equal(t, d.opens, round+1)
				if w.Rand().IntN(2) == 0 {
					w.Kill("server")
				}
				w.Restart("server")
			}
			return nil
		}))
	})
}
