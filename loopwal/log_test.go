package loopwal_test

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopwal"
)

func TestAppendCopiesAndFinishesInOrder(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		log := mustOpen(task)
		var events testutil.Events
		task.Loop().CallSoon(func() {
			record := make([]byte, 1)
			for _, c := range []byte("abc") {
				record[0] = c
				done := log.Append(record)
				done.OnDone(func(_ struct{}, err error) { events.Add("%c %v", c, err) })
				if c == 'b' {
					done.Cancel()
				}
			}
		})
		testutil.Check(t, task.Yield())
		testutil.Check(t, errors.Join(appendAll(task, log, ""), log.Close(task)))
		events.Want(t, "b context canceled", "a <nil>", "c <nil>")
		wantRecords(t, task, "a", "b", "c", "")
	})
}

func TestAppendersShareSyncs(t *testing.T) {
	inWorld(t, func(task *loop.Task, _ *loopsim.World) {
		syncs := 0
		tapDisk(task, func(c *disk.Call) bool {
			if isSync(c) {
				syncs++
			}
			return false
		})
		log := mustOpen(task)
		syncs = 0
		testutil.Check(t, appendAll(task, log, "alone"))
		testutil.Equal(t, syncs, 1)

		syncs = 0
		testutil.Check(t, task.Group(func(g *loop.Group) error {
			for i := range 64 {
				g.Go(func(task *loop.Task) error {
					err := task.Sleep(time.Duration(i) * time.Microsecond) // all but the first come during a sync
					for range 20 {
						err = errors.Join(err, appendAll(task, log, "x"))
					}
					return err
				})
			}
			return nil
		}))
		testutil.Equal(t, syncs, 21)
	})
}

func TestAppendAllocatesLittle(t *testing.T) {
	inWorld(t, func(task *loop.Task, _ *loopsim.World) {
		log, record := mustOpen(task), make([]byte, 100)
		testutil.Check(t, appendAll(task, log, slices.Repeat([]string{string(record)}, 200)...))
		testutil.Equal(t, testing.AllocsPerRun(100, func() { log.Append(record) }), 2) // the future, and what settles it
	})
}

// wantFailed checks that every call fails with cause, and closes log.
func wantFailed(t *testing.T, task *loop.Task, log *loopwal.Log, cause error) {
	t.Helper()
	testutil.ErrorIs(t, appendAll(task, log, "late"), cause)
	testutil.ErrorIs(t, rewrite(task, log, "late"), cause)
	testutil.ErrorIs(t, log.Close(task), cause)
}

func TestRecordLimit(t *testing.T) {
	onRealDisk(t, func(task *loop.Task) {
		tooLarge := make([]byte, loopwal.MaxRecord+1)
		want := []string{"a", string(tooLarge[:testutil.Scaled(loopwal.MaxRecord, 3<<20)])}
		log := mustOpen(task)
		log.Append([]byte("a"))
		earlier := log.Append([]byte(want[1]))
		err := await(task, log.Append(tooLarge))
		testutil.Contains(t, err, "67108865 bytes", "64 MiB")
		wantFailed(t, task, log, err)
		testutil.Check(t, await(task, earlier))

		log = mustOpen(task)
		err = log.Rewrite(task, slices.Values([][]byte{nil, tooLarge}))
		testutil.Contains(t, err, "64 MiB")
		wantFailed(t, task, log, err)
		wantRecords(t, task, want...)
	})
}

func TestRefusedAppendsFinishInOrder(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		var events testutil.Events
		add := func(log *loopwal.Log, name string, size int) {
			log.Append(make([]byte, size)).OnDone(func(_ struct{}, err error) { events.Add("%s %v", name, err == nil) })
		}
		log := mustOpen(task)
		add(log, "first", 1)
		add(log, "too large", loopwal.MaxRecord+1)
		add(log, "after that", 1)
		testutil.Contains(t, log.Close(task), "64 MiB")

		log = mustOpen(task)
		add(log, "before Close", 1)
		task.Loop().CallSoon(func() { add(log, "during Close", 1) })
		testutil.Check(t, errors.Join(log.Close(task), task.Yield()))
		events.Want(t, "first true", "too large false", "after that false", "before Close true", "during Close false")
	})
}

func TestBacklogLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("needs 256 MiB")
	}
	inWorld(t, func(task *loop.Task, _ *loopsim.World) {
		log, record := mustOpen(task), make([]byte, 1<<20)
		testutil.Check(t, await(task, log.Append(record))) // what is durable no longer counts
		var last *loop.Future[struct{}]
		for range 256 {
			last = log.Append(record)
		}
		refused := log.Append(nil)
		testutil.ErrorIs(t, await(task, refused), loop.ErrBacklog)
		testutil.Equal(t, last.Ready(), true)
		testutil.Check(t, await(task, last))
		wantFailed(t, task, log, loop.ErrBacklog)
	})
}

func TestRewriteKeepsItsPlace(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		log, large := mustOpen(task), strings.Repeat("x", 700<<10)
		earlier := log.Append([]byte("replaced"))
		task.Loop().CallSoon(func() { log.Append([]byte("meanwhile")) })
		testutil.Check(t, log.Rewrite(task, func(yield func([]byte) bool) {
			buffer := []byte(large)
			log.Append([]byte("from within"))
			yield(buffer)
			testutil.Check(t, task.Sleep(time.Second))
			buffer[0] = 'y'
			yield(buffer)
		}))
		testutil.Equal(t, earlier.Ready(), true)
		testutil.Check(t, errors.Join(await(task, earlier), log.Close(task)))
		wantRecords(t, task, large, "y"+large[1:], "from within", "meanwhile")
	})
}

func TestRewriteThatPanicsFailsTheLog(t *testing.T) {
	inWorld(t, func(task *loop.Task, _ *loopsim.World) {
		log := mustOpen(task)
		log.Append([]byte("kept"))
		testutil.Panics(t, "oops", func() {
			_ = log.Rewrite(task, func(yield func([]byte) bool) {
				yield([]byte("half"))
				panic("oops")
			})
		})
		testutil.Contains(t, appendAll(task, log, "late"), "panic")
		testutil.Contains(t, log.Close(task), "panic")
		wantRecords(t, task, "kept")
	})
}

func TestCancellation(t *testing.T) {
	inWorld(t, func(task *loop.Task, _ *loopsim.World) {
		cancelled(task, func() { testutil.ErrorIs(t, testutil.Second(replayed(task)), context.Canceled) })
		log := mustOpen(task)
		testutil.Check(t, task.Timeout(time.Nanosecond, func() error { return rewrite(task, log, "begun") }))
		cancelled(task, func() {
			testutil.ErrorIs(t, rewrite(task, log, "not begun"), context.Canceled)
			log.Append([]byte("last"))
			testutil.Check(t, log.Close(task))
		})
		wantFailed(t, task, log, fs.ErrClosed)
		wantRecords(t, task, "begun", "last")
	})
}

func TestClosingLoopFinishesAppends(t *testing.T) {
	t.Chdir(t.TempDir())
	var log *loopwal.Log
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		log = mustOpen(task)
		return nil
	}))
	testutil.Equal(t, log.Append([]byte("too late")).Ready(), true)

	l := testutil.Must(loop.New())
	testutil.Check(t, l.RunTask(t.Context(), func(task *loop.Task) error {
		log = mustOpen(task)
		return nil
	}))
	log.Append([]byte("before"))
	l.OnClose(func() error {
		log.Append([]byte("during"))
		return nil
	})
	testutil.Check(t, l.Close())
	testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
		wantRecords(t, task, "before", "during")
		testutil.Panics(t, "another loop", func() { _ = log.Close(task) })
		return nil
	}))
}
