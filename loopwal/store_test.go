package loopwal_test

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopwal"
)

func TestLockAndFiles(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		testutil.Check(t, loopfs.WriteFile(task, "log.tmp", []byte("left over"), 0o644))
		log := mustOpen(task)
		testutil.ErrorIs(t, testutil.Second(replayed(task)), loopfs.ErrLocked)
		testutil.Check(t, rewrite(task, log, "a"))
		testutil.ErrorIs(t, testutil.Second(replayed(task)), loopfs.ErrLocked)
		testutil.Check(t, errors.Join(appendAll(task, log, "b"), log.Close(task)))
		testutil.Equal(t, int64(len(readLog(task))), log.Size())
		var files testutil.Events
		for _, entry := range testutil.Must(loopfs.ReadDir(task, ".")) {
			files.Add("%s %v", entry.Name(), testutil.Must(entry.Info()).Mode())
		}
		files.Want(t, "log -rw-------", "log.lock -rw-------")
	})
}

func TestBadNames(t *testing.T) {
	onRealDisk(t, func(task *loop.Task) {
		testutil.Check(t, errors.Join(os.Symlink("cycle", "cycle"), os.Mkdir("dir", 0o700)))
		for name, want := range map[string]error{"": fs.ErrInvalid, "dir/": fs.ErrInvalid, "dir": syscall.EISDIR, "missing/log": fs.ErrNotExist, "cycle": syscall.ELOOP} {
			testutil.ErrorIs(t, testutil.Second(loopwal.Open(task, name, ignore)), want)
		}
	})
}

func TestSymbolicLinkIsFollowed(t *testing.T) {
	onRealDisk(t, func(task *loop.Task) {
		testutil.Check(t, errors.Join(os.Mkdir("dir", 0o700), os.Symlink("dir/link", "link"), os.Symlink("../log", "dir/link")))
		log := testutil.Must(loopwal.Open(task, "link", ignore))
		testutil.ErrorIs(t, testutil.Second(replayed(task)), loopfs.ErrLocked)
		testutil.Check(t, errors.Join(rewrite(task, log, "a"), appendAll(task, log, "b"), log.Close(task)))
		testutil.Equal(t, testutil.Must(os.Readlink("link")), "dir/link")
		wantRecords(t, task, "a", "b")
	})
}

func TestRewriteAfterChdirLosesNothing(t *testing.T) {
	onRealDisk(t, func(task *loop.Task) {
		log, home := mustOpen(task), testutil.Must(os.Getwd())
		testutil.Check(t, appendAll(task, log, "a"))
		t.Chdir(t.TempDir())
		testutil.ErrorIs(t, rewrite(task, log, "astray"), fs.ErrNotExist)
		wantFailed(t, task, log, fs.ErrNotExist)
		t.Chdir(home)
		wantRecords(t, task, "a")
	})
}

func TestReplayMayWaitFailAndPanic(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		makeSmallLog(t, task)
		refused := errors.New("refused")
		_, err := loopwal.Open(task, "log", func([]byte) error {
			testutil.Check(t, task.Sleep(time.Second))
			return refused
		})
		testutil.Equal(t, err, refused)
		testutil.Panics(t, "oops", func() { _, _ = loopwal.Open(task, "log", func([]byte) error { panic("oops") }) })
		testutil.Panics(t, "loopwal: Open", func() { _, _ = loopwal.Open(task, "log", nil) })
		wantRecords(t, task, smallLog...)
	})
}

func TestOpenNeedsNoFreeSpace(t *testing.T) {
	inWorld(t, func(task *loop.Task, w *loopsim.World) {
		unclosed, _ := makeSmallLog(t, task)
		writeLog(t, task, unclosed)
		w.SetDiskSize("client", 1)
		wantRecords(t, task, smallLog...)
	})
}

func TestPaddingNeedNotFit(t *testing.T) {
	inWorld(t, func(task *loop.Task, w *loopsim.World) {
		w.SetDiskSize("client", 100_000)
		log, record := mustOpen(task), strings.Repeat("x", 100)
		var kept []string
		for appendAll(task, log, record) == nil {
			kept = append(kept, record)
		}
		testutil.ErrorIs(t, log.Close(task), syscall.ENOSPC)
		testutil.Equal(t, len(kept), (100_000-loopwal.HeaderSize)/(loopwal.HeadSize+len(record)))
		wantRecords(t, task, kept...)
	})
}

func TestFewSyncsGrowTheFile(t *testing.T) {
	inWorld(t, func(task *loop.Task, _ *loopsim.World) {
		log, sizes := mustOpen(task), map[int64]bool{}
		for range 2000 {
			testutil.Check(t, appendAll(task, log, strings.Repeat("x", 128)))
			sizes[testutil.Must(loopfs.Stat(task, "log")).Size()] = true
		}
		if len(sizes) > 20 {
			t.Errorf("the file grew %d times", len(sizes))
		}
	})
}

func TestEachFileCallFailsInTurn(t *testing.T) {
	steps := [][]string{nil, {"a"}, {"a", "b"}, {"c"}, {"c", "d"}}
	for failing, calls := 1, 1; failing <= calls; failing++ {
		inWorld(t, func(task *loop.Task, _ *loopsim.World) {
			calls = 0
			armed := true
			tapDisk(task, func(c *disk.Call) bool {
				if !armed || c.Op == disk.Close {
					return false
				}
				calls++
				if calls == failing {
					c.Fail(syscall.EIO)
				}
				return calls == failing
			})
			done := 0
			session := func(calls ...func(*loopwal.Log) error) error {
				log, err := loopwal.Open(task, "log", ignore)
				if err != nil {
					return err
				}
				for _, call := range calls {
					if next := call(log); err != nil {
						testutil.ErrorIs(t, next, syscall.EIO)
					} else {
						err = next
						if err == nil {
							done++
						}
					}
				}
				closeErr := log.Close(task)
				testutil.Equal(t, err != nil && closeErr == nil, false)
				return closeErr
			}
			add := func(record string) func(*loopwal.Log) error {
				return func(log *loopwal.Log) error { return appendAll(task, log, record) }
			}
			err := session(add("a"))
			if err == nil {
				err = session(add("b"), func(log *loopwal.Log) error { return rewrite(task, log, "c") }, add("d"))
			}
			if err != nil {
				testutil.ErrorIs(t, err, syscall.EIO)
			}
			armed = false
			got, err := replayed(task)
			if err != nil || !slices.Equal(got, steps[done]) && !slices.Equal(got, steps[min(done+1, len(steps)-1)]) {
				t.Errorf("call %d failed after %d steps: replayed %q, %v", failing, done, got, err)
			}
		})
	}
}
